#include <weft/index_map.h>

#include <algorithm>

namespace weft {
namespace {

// Neither name is an identifier, so no symbol of a program can clash with it.
std::string axisName(std::size_t k) { return "#" + std::to_string(k); }
std::string operandName(std::size_t k) { return "?" + std::to_string(k); }

} // namespace

std::optional<Boundary> parseBoundary(std::string_view name) {
  const auto* found = std::ranges::find(boundaryNames, name);
  if (found == boundaryNames.end())
    return std::nullopt;
  return static_cast<Boundary>(found - boundaryNames.begin());
}

Size IndexMap::axis(int k) { return Size::symbol(axisName(k)); }
Size IndexMap::operand(int k) { return Size::symbol(operandName(k)); }

Shape IndexMap::axes(std::size_t rank) {
  Shape position;
  for (std::size_t k = 0; k < rank; ++k)
    position.push_back(Size::symbol(axisName(k)));
  return position;
}

Size::Substitution IndexMap::at(const Shape& position, const Shape& operands) {
  Size::Substitution values;
  for (std::size_t k = 0; k < position.size(); ++k)
    values[axisName(k)] = position[k];
  for (std::size_t k = 0; k < operands.size(); ++k)
    values[operandName(k)] = operands[k];
  return values;
}

Size linearise(const Shape& position, const Shape& shape) {
  Size offset;
  for (std::size_t k = 0; k < shape.size(); ++k)
    offset = offset * shape[k] + position[k];
  return offset;
}

Shape delinearise(const Size& offset, const Shape& shape) {
  Shape position(shape.size());
  Size rest = offset;
  for (std::size_t k = shape.size(); k-- > 0;) {
    position[k] = k == 0 ? rest : mod(rest, shape[k]);
    rest = floorDiv(rest, shape[k]);
  }
  return position;
}

} // namespace weft
