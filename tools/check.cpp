#include "tools/check.h"

#include "ir/fail.h"

namespace weft::cli {

Outputs::Outputs(const Callable& function, Inputs inputs, std::vector<Buffer> results)
    : buffers(std::move(results)), inputs_(std::move(inputs)) {
  function.trim(inputs_.arguments(), buffers);
  const std::vector<Parameter>& parameters = function.signature().arguments;
  for (std::size_t i = 0; i < parameters.size(); ++i)
    if (parameters[i].written)
      buffers.push_back(std::get<Buffer>(inputs_.arguments()[i]));
  for (Buffer& buffer : buffers)
    if (buffer.device.isCuda())
      buffer = copies_.emplace_back(copyTo(buffer, Device::cpu()));
}

Outputs Outputs::of(const Callable& function, Inputs inputs, Device device) {
  std::vector<Buffer> results = inputs.makeResults(function, device);
  function.run(inputs.arguments(), results, {.device = device});
  synchronize(device);
  return {function, std::move(inputs), results};
}

Outputs Outputs::interpreted(const Program& program, const Inputs& inputs) {
  Function function(program);
  Inputs copy = inputs.copiedTo(Device::cpu());
  std::vector<Buffer> results = copy.makeResults(function, Device::cpu());
  program.interpret(copy.arguments(), results);
  return {function, std::move(copy), results};
}

Tolerance toleranceOf(const Options& options, DType dtype) {
  Tolerance usual = Tolerance::of(dtype);
  return {options.rtol.value_or(usual.relative), options.atol.value_or(usual.absolute)};
}

void findCause(Outcome& outcome, const Options& options, const Function& function, const Inputs& inputs, Device device,
               const Outputs& reference) {
  auto tolerance = [&](DType dtype) { return toleranceOf(options, dtype); };
  Inputs copy = inputs.copiedTo(device);
  if (auto found = function.firstDifference(copy.arguments(), copy.makeResults(function, device), tolerance)) {
    const Report::Kernel& kernel = found->kernel;
    outcome.text += fmt::format("the first to differ is {}  differs   {}\n", kernel, found->message);
    outcome.json["cause"] = {{"kernel", kernel.name},
                             {"message", found->message},
                             {"schedule", kernel.schedule},
                             {"locations", kernel.locations}};
    return;
  }
  auto agrees = [&](const Buffer& actual, const Buffer& expected) {
    return static_cast<bool>(compare(actual, expected, tolerance(actual.dtype)));
  };
  for (const auto& [stage, text] :
       function.dump(inputs.arguments(), targetOf(device), {Stage::Simplified, Stage::Fused}))
    if (!std::ranges::equal(Outputs::interpreted(Program::parse(text), inputs).buffers, reference.buffers, agrees)) {
      outcome.text += fmt::format("no kernel differs, but the {} stage does, even in the interpreter\n", stage);
      outcome.json["cause"] = {{"stage", toString(stage)}};
      return;
    }
  outcome.text += "no one kernel or stage differs, so roundings that are each within the tolerance add up\n";
  outcome.json["cause"] = Json::object();
}

} // namespace weft::cli
