#pragma once

#include <weft/weft.h>

#include <nlohmann/json.hpp>

namespace weft::cli {

using Json = nlohmann::ordered_json;

/// The command line. Each command reads the fields that it has flags for.
struct Options {
  std::string program, plan;
  /// What the program's file holds.
  std::string text;
  std::string device, target, stage = "fused", action = "info";
  std::vector<std::string> inputs, outputs, expects, scalars, sizes, layouts;
  /// Those of the program's first line, which count for the tensors that the command line leaves out.
  std::vector<std::string> savedInputs, savedExpects;
  std::uint64_t seed = 0;
  std::optional<double> rtol, atol;
  double seconds = 0.5;
  bool check = false, dot = false;
};

/// What a command found, as text for people and as JSON.
struct Outcome {
  std::string text;
  Json json = Json::object();
  int status = 0;
};

Outcome run(const Options& options);
Outcome bench(const Options& options);
Outcome compile(const Options& options);
Outcome dump(const Options& options);
Outcome explain(const Options& options);
Outcome cache(const Options& options);
Outcome info(const Options& options);

/// The program, which must not be a plan.
inline Function functionOf(const Options& options) { return Function(Program::parse(options.text, options.program)); }

/// `--target`, or else the GPU's if there is one.
Target chooseTarget(const Options& options);

} // namespace weft::cli
