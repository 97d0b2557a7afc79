// Text that parses is compiled too, for a CPU or a GPU.

#include <weft/function.h>

#include "tests/fuzz/fuzz.h"

namespace weft {

void fuzzing::fuzz(std::string_view bytes) {
  Program program = Program::parse(bytes);
  try {
    require(Program::parse(program.text()).text() == program.text(), "the canonical text is its own canonical text");
  } catch (const Error& error) {
    require(false, error.what());
  }

  const Signature& signature = program.signature();
  Size::Substitution sizes(signature.exampleSizes.begin(), signature.exampleSizes.end());
  for (const std::string& symbol : signature.symbols())
    sizes.emplace(symbol, Signature::defaultSize);
  std::vector<Argument> arguments;
  for (const Parameter& parameter : signature.arguments) {
    std::vector<std::int64_t> shape;
    for (const Size& size : parameter.shape)
      shape.push_back(size.substitute(sizes).constant());
    if (parameter.isScalar)
      arguments.emplace_back(parameter.example.value_or(Scalar(1)));
    else
      arguments.emplace_back(Buffer::dense(nullptr, parameter.dtype, shape));
  }
  Function(program).dump(arguments, parseTarget(bytes.size() % 2 ? "cpu" : "sm_90"), {Stage::Fused});
}

} // namespace weft
