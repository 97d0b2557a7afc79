// The `weft` command: how outcomes and errors become output and an exit status.

#include "tools/flags.h"

#include <csignal>
#include <iostream>
#include <unistd.h>

namespace weft::cli {
namespace {

Outcome failure(Error::Kind kind, const std::string& message) {
  return {"weft: " + message + "\n", {{"error", message}}, static_cast<int>(kind)};
}

Outcome execute(int count, char** words) {
  try {
    return obey(count, words);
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

/// The descriptor that an outcome goes to, and its text there.
std::pair<int, std::string> render(const Outcome& outcome, bool asJson) {
  if (!asJson)
    return {outcome.status > 1 ? STDERR_FILENO : STDOUT_FILENO, outcome.text};
  Json json{{"ok", outcome.status == 0}, {"status", outcome.status}};
  json.update(outcome.json);
  return {STDOUT_FILENO, json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'};
}

/// A program may break its own promises, and then its kernels go outside its tensors.
void reportBadAccesses(bool asJson) {
  static const auto report = render(
      failure(Error::Kind::Internal,
              "stopped by a bad memory access. If the program has `unchecked` views, `weft run --check` tests them; "
              "otherwise this is a bug in Weft, which this command repeats"),
      asJson);
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) {
    std::ignore = ::write(report.first, report.second.data(), report.second.size());
    ::_exit(static_cast<int>(Error::Kind::Internal));
  };
  for (int signal : {SIGSEGV, SIGBUS})
    ::sigaction(signal, &action, nullptr);
}

} // namespace
} // namespace weft::cli

int main(int count, char** words) { // NOLINT(bugprone-exception-escape): only running out of memory while printing can.
  using namespace weft::cli;
  bool asJson = std::find(words, words + count, std::string_view("--json")) != words + count;
  reportBadAccesses(asJson);
  Outcome outcome = execute(count, words);
  auto [descriptor, text] = render(outcome, asJson);
  (descriptor == STDERR_FILENO ? std::cerr : std::cout) << text;
  if (std::cout.flush())
    return outcome.status;
  std::cerr << "weft: cannot write to standard output\n";
  return static_cast<int>(weft::Error::Kind::BadInput);
}
