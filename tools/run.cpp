#include "ir/fail.h"
#include "tools/check.h"
#include "tools/loaded.h"
#include "tools/settings.h"

namespace weft::cli {
namespace {

std::vector<Parameter> outputParameters(const Signature& signature) {
  std::vector<Parameter> outputs = signature.results;
  std::ranges::copy_if(signature.arguments, std::back_inserter(outputs), &Parameter::written);
  return outputs;
}

std::string preview(const Buffer& buffer) {
  constexpr std::int64_t shown = 6;
  std::vector<std::string> values;
  for (std::int64_t i = 0; i < std::min(buffer.count(), shown); ++i)
    values.push_back(isFloat(buffer.dtype) ? fmt::format("{:.5g}", buffer.at(i).real()) : toString(buffer.at(i)));
  return fmt::format("{}{}", fmt::join(values, ", "), buffer.count() > shown ? ", ..." : "");
}

/// Returns whether they match.
bool report(Outcome& outcome, const Options& options, const std::string& name, const Buffer& actual,
            const Buffer& expected, const std::string& source) {
  Comparison comparison = compare(actual, expected, toleranceOf(options, actual.dtype));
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
  return static_cast<bool>(comparison);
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
  expectedFiles.merge(matchFiles(options.savedExpects, names, "--expect"));
  // Read before anything is written: an output may replace the very file that it is compared with.
  std::map<std::size_t, Array> expected;
  for (const auto& [index, file] : expectedFiles)
    expected[index] = readNpy(file, parameters[index].dtype);
  Device device = loaded.device();
  Inputs given(function, options, true);
  if (options.check && !loaded.function())
    fail("--check needs the program, which a plan does not hold; compare with --expect instead");
  auto reference =
      options.check ? std::optional(Outputs::interpreted(loaded.function()->program(), given)) : std::nullopt;
  Outputs outputs = Outputs::of(function, device.isCuda() || options.check ? given.copiedTo(device) : given, device);

  Outcome outcome{fmt::format("{} on {}\n", signature.name, device),
                  {{"program", signature.name},
                   {"device", toString(device)},
                   {"compiles", stats().compiles},
                   {"disk_hits", stats().diskHits},
                   {"outputs", Json::array()},
                   {"checks", Json::array()}}};
  bool isRight = true;
  for (std::size_t i = 0; i < outputs.buffers.size(); ++i) {
    const Buffer& output = outputs.buffers[i];
    outcome.text +=
        fmt::format("{}: {}[{}] = {}\n", names[i], output.dtype, fmt::join(output.shape(), ", "), preview(output));
    outcome.json["outputs"].push_back({{"name", names[i]},
                                       {"dtype", toString(output.dtype)},
                                       {"shape", std::vector(output.shape().begin(), output.shape().end())}});
    if (files.contains(i))
      writeNpy(files[i], output);
    if (expected.contains(i))
      report(outcome, options, names[i], output, expected[i], expectedFiles[i]);
    if (reference)
      isRight &= report(outcome, options, names[i], output, reference->buffers[i], "the interpreter");
  }
  if (!isRight)
    findCause(outcome, options, *loaded.function(), given, device, *reference);
  return outcome;
}

} // namespace weft::cli
