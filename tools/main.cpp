// The `weft` command: how outcomes and errors become output and an exit status.

#include "tools/flags.h"

#include <iostream>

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
