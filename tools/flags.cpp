#include "tools/flags.h"

#include <weft/files.h>

#include "ir/fail.h"

#include <CLI/CLI.hpp>

namespace weft::cli {
namespace {

using Command = Outcome (*)(const Options&);

void addRepeated(CLI::App* command, const std::string& flag, std::vector<std::string>& values, const std::string& form,
                 const std::string& help) {
  command->add_option(flag, values, help)->type_name(form)->allow_extra_args(false);
}

void addArguments(CLI::App* command, Options& options) {
  addRepeated(command, "--input", options.inputs, "[NAME=]FILE",
              "A .npy file for a tensor argument; others are random");
  addRepeated(command, "--scalar", options.scalars, "NAME=V", "The value of a scalar argument");
  addRepeated(command, "--size", options.sizes, "NAME=N", "The value of a size symbol");
  addRepeated(command, "--layout", options.layouts, "NAME=STRIDE,...[+OFFSET]",
              "How a tensor lies in memory, in elements; otherwise it is dense and aligned");
}

void addTarget(CLI::App* command, Options& options) {
  command->add_option("--target", options.target,
                      "cpu, a level such as x86-64-v3, or a GPU architecture such as sm_90; no GPU is needed");
}

void addDevice(CLI::App* command, Options& options) {
  command->add_option("--device", options.device, "cpu, cuda or cuda:N; by default the GPU if there is one");
  command->add_option("--seed", options.seed, "Seeds the random inputs");
}

void addChecks(CLI::App* command, Options& options) {
  addRepeated(command, "--expect", options.expects, "[NAME=]FILE", "Compare an output with a .npy file");
  command->add_flag("--check", options.check,
                    "Compare with the reference interpreter, and find the kernel that differs");
  command->add_option("--rtol", options.rtol, "Relative tolerance; the default depends on the dtype")
      ->check(CLI::NonNegativeNumber);
  command->add_option("--atol", options.atol, "Absolute tolerance")->check(CLI::NonNegativeNumber);
}

void define(CLI::App& app, Options& options, Command& chosen) {
  app.require_subcommand(1);
  app.set_version_flag("--version", std::string(version()));
  app.footer("Exit status: 0 fine, 1 mismatch, 2 bad input, 3 device missing or failed, 4 a bug in Weft.");
  auto add = [&](const char* name, Command function, const char* help) {
    CLI::App* command = app.add_subcommand(name, help)->callback([&chosen, function] { chosen = function; });
    command->add_flag("--json")->description("Print JSON, for failures too");
    return command;
  };
  auto addProgram = [&](const char* name, Command function, const char* help, bool runs) {
    CLI::App* command = add(name, function, help);
    command
        ->add_option("program", options.program, runs ? "A program as MLIR text, or a plan" : "A program as MLIR text")
        ->required();
    addArguments(command, options);
    (runs ? addDevice : addTarget)(command, options);
    return command;
  };

  CLI::App* running = addProgram("run", run, "Run a program", true);
  addRepeated(running, "--output", options.outputs, "[NAME=]FILE",
              "Write a result, or an argument that was written to, as .npy");
  addChecks(running, options);

  std::vector<std::string> stages(stageNames.begin(), stageNames.end());
  stages.emplace_back("all");
  addProgram("dump", dump, "Print a stage of compilation", false)
      ->add_option("--stage", options.stage)
      ->capture_default_str()
      ->check(CLI::IsMember(stages));
  addProgram("explain", explain, "List the kernels, and why fusion stopped where it did", false)
      ->add_flag("--dot", options.dot, "Print the fusion graph for Graphviz");
  addProgram("bench", bench, "Time a program and each of its kernels", true)
      ->add_option("--seconds", options.seconds, "About how long to measure")
      ->capture_default_str()
      ->check(CLI::Range(0.0, 3600.0));
  CLI::App* compiling = add("compile", compile, "Write a plan: all the code that a range of sizes needs");
  compiling->add_option("program", options.program, "A program as MLIR text")->required();
  compiling->add_option("-o,--output", options.plan, "The plan file")->required();
  addRepeated(compiling, "--size", options.sizes, "NAME=LOW..HIGH", "The range of a size symbol, or its one value");
  addTarget(compiling, options);
  add("cache", cache, "Show or clear the kernel cache")
      ->add_option("action", options.action)
      ->capture_default_str()
      ->check(CLI::IsMember({"info", "clear"}));
  add("info", info, "Show the version and the devices");
}

/// Those of a first line such as `// weft: --size n=5`. None of them writes a file.
Options flagsIn(std::string_view text, const std::string& file) {
  constexpr std::string_view start = "// weft: ";
  Options own;
  text = withoutByteOrderMark(text);
  text = text.substr(0, text.find_first_of("\r\n"));
  if (!text.starts_with(std::string(start) + "--"))
    return own;
  CLI::App line;
  line.set_help_flag();
  for (auto add : {addArguments, addTarget, addDevice, addChecks})
    add(&line, own);
  try {
    line.parse(std::string(text.substr(start.size())));
  } catch (const std::exception& error) {
    fail("{}:1: {}", file, error.what());
  }
  for (auto* files : {&own.inputs, &own.expects})
    for (std::string& entry : *files) {
      std::size_t path = entry.find('=') + 1;
      // Where the folder's name has an equals sign, the dot shows that what stands before it is no tensor's.
      entry = entry.substr(0, path) + ("." / std::filesystem::path(file).parent_path() / entry.substr(path)).string();
    }
  return own;
}

} // namespace

Outcome obey(int count, char** words) {
  CLI::App app("Compiles and runs tensor programs.", "weft");
  Options options;
  Command chosen = nullptr;
  define(app, options, chosen);
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    return {text.str(), {{"text", text.str()}}};
  } catch (const CLI::ParseError& error) {
    fail("{}; see weft --help", error.what());
  }
  if (chosen == cache || chosen == info)
    return chosen(options);

  std::string text =
      readFile(options.program, chosen == run || chosen == bench ? Prepared::maxBytes : Program::maxBytes);
  // The command line is read again over the program's own flags. Of two settings for one name, the later counts.
  const Options own = flagsIn(text, options.program);
  options = own;
  options.inputs.swap(options.savedInputs);
  options.expects.swap(options.savedExpects);
  app.parse(count, words);
  for (auto settings : {&Options::scalars, &Options::sizes, &Options::layouts})
    (options.*settings).insert_range((options.*settings).begin(), own.*settings);
  options.text = std::move(text);
  return chosen(options);
}

} // namespace weft::cli
