#include "ir/fail.h"
#include "tools/inputs.h"
#include "tools/loaded.h"

namespace weft::cli {
namespace {

/// What a run leaves behind: the results, then the arguments that were written to.
std::vector<Array> outputsOf(const Signature& signature, const Inputs& inputs, std::vector<Array> results) {
  for (std::size_t i = 0; i < signature.arguments.size(); ++i)
    if (signature.arguments[i].written)
      results.push_back({std::get<Buffer>(inputs.arguments()[i]), {}});
  for (Array& array : results)
    if (array.device.isCuda() || !array.owner)
      array = copyTo(array, Device::cpu());
  return results;
}

std::vector<Parameter> outputParameters(const Signature& signature) {
  std::vector<Parameter> outputs = signature.results;
  std::ranges::copy_if(signature.arguments, std::back_inserter(outputs), &Parameter::written);
  return outputs;
}

std::vector<Array> interpret(const Function& function, const Inputs& original) {
  Inputs inputs = original.copiedTo(Device::cpu());
  std::vector<Array> results;
  for (const Buffer& result : function.describeResults(inputs.arguments()))
    results.push_back(allocate(result.dtype, result.shape()));
  std::vector<Buffer> buffers(results.begin(), results.end());
  function.program().interpret(inputs.arguments(), buffers);
  function.trim(inputs.arguments(), buffers);
  for (std::size_t i = 0; i < results.size(); ++i)
    results[i].sizes = buffers[i].sizes;
  return outputsOf(function.signature(), inputs, results);
}

std::string preview(const Buffer& buffer) {
  constexpr std::int64_t shown = 6;
  std::vector<std::string> values;
  for (std::int64_t i = 0; i < std::min(buffer.count(), shown); ++i)
    values.push_back(isFloat(buffer.dtype) ? fmt::format("{:.5g}", buffer.at(i).real()) : toString(buffer.at(i)));
  return fmt::format("{}{}", fmt::join(values, ", "), buffer.count() > shown ? ", ..." : "");
}

void report(Outcome& outcome, const Options& options, const std::string& name, const Buffer& actual,
            const Buffer& expected, const std::string& source) {
  Tolerance usual = Tolerance::of(actual.dtype);
  Comparison comparison =
      compare(actual, expected, {options.rtol.value_or(usual.relative), options.atol.value_or(usual.absolute)});
  outcome.json["checks"].push_back({{"output", name},
                                    {"against", source},
                                    {"ok", static_cast<bool>(comparison)},
                                    {"mismatches", comparison.mismatches},
                                    {"largest_error", comparison.largestError},
                                    {"message", comparison.message}});
  if (comparison)
    outcome.text += fmt::format("{} matches {} (largest error {:.3g})\n", name, source, comparison.largestError);
  else
    outcome.text += fmt::format("{} does not match {}: {}\n", name, source, comparison.message);
  outcome.status |= comparison ? 0 : 1;
}

} // namespace

Outcome run(const Options& options) {
  Loaded loaded(options);
  const Callable& function = loaded.callable();
  const Signature& signature = function.signature();
  std::vector<Parameter> parameters = outputParameters(signature);
  std::vector<std::string> names;
  std::ranges::transform(parameters, std::back_inserter(names), &Parameter::name);
  auto files = matchFiles(options.outputs, names, "--output"),
       expectedFiles = matchFiles(options.expects, names, "--expect");
  // Read before anything is written: an output may replace the very file that it is compared with.
  std::map<std::size_t, Array> expected;
  for (const auto& [index, file] : expectedFiles)
    expected[index] = readNpy(file, parameters[index].dtype);
  Device device = loaded.device();
  Inputs given(function, options, true);
  if (options.check && !loaded.function())
    fail("--check needs the program, which a plan does not hold; compare with --expect instead");
  std::vector<Array> reference = options.check ? interpret(*loaded.function(), given) : std::vector<Array>();

  Inputs inputs = device.isCuda() ? given.copiedTo(device) : given;
  std::vector<Array> results = function(inputs.arguments(), {.device = device});
  synchronize(device);
  std::vector<Array> outputs = outputsOf(signature, inputs, results);

  Outcome outcome{fmt::format("{} on {}\n", signature.name, device),
                  {{"program", signature.name},
                   {"device", toString(device)},
                   {"compiles", stats().compiles},
                   {"disk_hits", stats().diskHits},
                   {"outputs", Json::array()},
                   {"checks", Json::array()}}};
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Array& output = outputs[i];
    outcome.text +=
        fmt::format("{}: {}[{}] = {}\n", names[i], output.dtype, fmt::join(output.shape(), ", "), preview(output));
    outcome.json["outputs"].push_back({{"name", names[i]},
                                       {"dtype", toString(output.dtype)},
                                       {"shape", std::vector(output.shape().begin(), output.shape().end())}});
    if (files.contains(i))
      writeNpy(files[i], output);
    if (expected.contains(i))
      report(outcome, options, names[i], output, expected[i], expectedFiles[i]);
    if (options.check)
      report(outcome, options, names[i], output, reference[i], "the interpreter");
  }
  return outcome;
}

} // namespace weft::cli
