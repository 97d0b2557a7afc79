// The `weft` command: its flags, and how outcomes and errors become output and an exit status.

#include "tools/options.h"

#include <CLI/CLI.hpp>

#include <iostream>

namespace weft::cli {
namespace {

using Command = Outcome (*)(const Options&);

void addRepeated(CLI::App* command, const std::string& flag, std::vector<std::string>& values, const std::string& form,
                 const std::string& help) {
  command->add_option(flag, values, help)->type_name(form)->allow_extra_args(false);
}

void define(CLI::App& app, Options& options, Command& chosen) {
  app.require_subcommand(1);
  app.set_version_flag("--version", std::string(version()));
  app.footer("Exit status: 0 fine, 1 mismatch, 2 bad input, 3 device missing or failed, 4 a bug in Weft.");
  auto add = [&](const char* name, Command function, const char* help) {
    CLI::App* command = app.add_subcommand(name, help)->callback([&chosen, function] { chosen = function; });
    command->add_flag("--json", options.json, "Print JSON, for failures too");
    return command;
  };
  auto addTarget = [&](CLI::App* command) {
    command->add_option("--target", options.target,
                        "cpu, a level such as x86-64-v3, or a GPU architecture such as sm_90; no GPU is needed");
  };
  auto addProgram = [&](const char* name, Command function, const char* help, bool runs) {
    CLI::App* command = add(name, function, help);
    command
        ->add_option("program", options.program, runs ? "A program as MLIR text, or a plan" : "A program as MLIR text")
        ->required();
    addRepeated(command, "--input", options.inputs, "[NAME=]FILE",
                "A .npy file for a tensor argument; others are random");
    addRepeated(command, "--scalar", options.scalars, "NAME=V", "The value of a scalar argument");
    addRepeated(command, "--size", options.sizes, "NAME=N", "The value of a size symbol");
    if (runs) {
      command->add_option("--device", options.device, "cpu, cuda or cuda:N; by default the GPU if there is one");
      command->add_option("--seed", options.seed, "Seeds the random inputs");
    } else {
      addTarget(command);
    }
    return command;
  };

  CLI::App* running = addProgram("run", run, "Run a program", true);
  addRepeated(running, "--output", options.outputs, "[NAME=]FILE",
              "Write a result, or an argument that was written to, as .npy");
  addRepeated(running, "--expect", options.expects, "[NAME=]FILE", "Compare one with a .npy file");
  running->add_flag("--check", options.check, "Compare with the reference interpreter");
  running->add_option("--rtol", options.rtol, "Relative tolerance; the default depends on the dtype")
      ->check(CLI::NonNegativeNumber);
  running->add_option("--atol", options.atol, "Absolute tolerance")->check(CLI::NonNegativeNumber);

  std::vector<std::string> stages(stageNames.begin(), stageNames.end());
  stages.emplace_back("all");
  addProgram("dump", dump, "Print a stage of compilation", false)
      ->add_option("--stage", options.stage)
      ->capture_default_str()
      ->check(CLI::IsMember(stages));
  addProgram("explain", explain, "List the kernels, and why fusion stopped where it did", false);
  addProgram("bench", bench, "Time a program", true)
      ->add_option("--seconds", options.seconds, "About how long to measure")
      ->capture_default_str()
      ->check(CLI::Range(0.0, 3600.0));
  CLI::App* compiling = add("compile", compile, "Write a plan: all the code that a range of sizes needs");
  compiling->add_option("program", options.program, "A program as MLIR text")->required();
  compiling->add_option("-o,--output", options.plan, "The plan file")->required();
  addRepeated(compiling, "--size", options.sizes, "NAME=LOW..HIGH", "The range of a size symbol, or its one value");
  addTarget(compiling);
  add("cache", cache, "Show or clear the kernel cache")
      ->add_option("action", options.action)
      ->capture_default_str()
      ->check(CLI::IsMember({"info", "clear"}));
  add("info", info, "Show the version and the devices");
}

Outcome failure(Error::Kind kind, const std::string& message) {
  return {"weft: " + message + "\n", {{"error", message}}, static_cast<int>(kind)};
}

Outcome execute(int count, char** words) {
  CLI::App app("Compiles and runs tensor programs.", "weft");
  Options options;
  Command chosen = nullptr;
  define(app, options, chosen);
  try {
    app.parse(count, words);
    return chosen(options);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    return {text.str(), {{"text", text.str()}}};
  } catch (const CLI::ParseError& error) {
    return failure(Error::Kind::BadInput, std::string(error.what()) + "; see weft --help");
  } catch (const Error& error) {
    return failure(error.kind(), error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    return failure(Error::Kind::BadInput, error.what());
  } catch (const std::bad_alloc&) {
    return failure(Error::Kind::Device, "cpu: out of memory");
  } catch (const std::exception& error) {
    return failure(Error::Kind::Internal, std::string("internal error: ") + error.what());
  }
}

} // namespace
} // namespace weft::cli

int main(int count, char** words) { // NOLINT(bugprone-exception-escape): only running out of memory while printing can.
  using namespace weft::cli;
  Outcome outcome = execute(count, words);
  if (std::find(words, words + count, std::string_view("--json")) != words + count) {
    Json json{{"ok", outcome.status == 0}, {"status", outcome.status}};
    json.update(outcome.json);
    std::cout << json.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
  } else {
    (outcome.status > 1 ? std::cerr : std::cout) << outcome.text;
  }
  if (std::cout.flush())
    return outcome.status;
  std::cerr << "weft: cannot write to standard output\n";
  return static_cast<int>(weft::Error::Kind::BadInput);
}
