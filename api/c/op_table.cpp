// Matches operands to an op's parameters.

#include "api/c/ops.h"

#include <llvm/ADT/StringExtras.h>

namespace weft::c {
namespace {

Value parseDefault(llvm::StringRef text) {
  if (text == "none" || text.empty())
    return {};
  if (text == "true" || text == "false")
    return {Tensor(text == "true")};
  if (std::int64_t integer = 0; !text.getAsInteger(10, integer))
    return {Tensor(integer)};
  if (double real = 0; !text.getAsDouble(real))
    return {Tensor(real)};
  return {text.trim('"').str()};
}

} // namespace

void OpTable::addOp(std::string_view declaration, std::size_t arity, std::function<Value(const Value::List&)> body) {
  auto [name, list] = llvm::StringRef(declaration).drop_back().split('(');
  Op op{std::string(declaration), {}, 0, std::move(body)};
  for (llvm::StringRef parameter : llvm::split(list, ", ")) {
    op.parameters.push_back({parseDefault(parameter.split('=').second).held, parameter.split('=').first.str()});
    op.required += parameter.contains('=') ? 0 : 1;
  }
  if (op.parameters.size() != arity || !ops_.emplace(name, std::move(op)).second)
    bug("the C API declares {} wrongly", declaration);
}

Value OpTable::apply(std::string_view name, const Value::List& operands) const {
  auto found = ops_.find(name);
  if (found == ops_.end())
    fail("there is no op named '{}'; weft_ops() lists them", name);
  const Op& op = found->second;
  Value::List values = op.parameters;
  std::vector<bool> given(values.size());
  for (auto [position, operand] : llvm::enumerate(operands)) {
    std::size_t slot =
        operand.name.empty() ? position : std::ranges::find(values, operand.name, &Value::name) - values.begin();
    if (slot >= values.size() || given[slot])
      fail("{} has no place for {}", op.declaration,
           operand.name.empty() ? fmt::format("operand {}", position + 1) : operand.name);
    values[slot].held = operand.held;
    given[slot] = true;
  }
  for (std::size_t slot = 0; slot < op.required; ++slot)
    if (!given[slot])
      fail("{} needs {}", op.declaration, values[slot].name);
  return op.body(values);
}

std::string OpTable::describe() const {
  std::string text;
  for (const auto& [name, op] : ops_)
    text += op.declaration + "\n";
  return text;
}

} // namespace weft::c
