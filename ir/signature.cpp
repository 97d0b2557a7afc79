#include <weft/signature.h>

#include <set>

namespace weft {

std::string toString(const Parameter& parameter) {
  return std::string(toString(parameter.dtype)) + (parameter.isScalar ? "" : toString(parameter.shape));
}

std::vector<Parameter> Signature::buffers() const {
  std::vector<Parameter> all = arguments;
  all.append_range(results);
  return all;
}

std::vector<std::string> Signature::symbols() const {
  std::set<std::string> names;
  for (const Parameter& argument : arguments) {
    if (argument.isSymbol())
      names.insert(argument.name);
    for (const Size& size : argument.shape)
      if (auto symbol = size.asSymbol())
        names.insert(*symbol);
  }
  return {names.begin(), names.end()};
}

} // namespace weft
