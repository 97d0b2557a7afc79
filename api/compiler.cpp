#include "api/compiler.h"

#include <weft/files.h>

#include "api/reproducer.h"
#include "ir/fail.h"

#include <algorithm>

namespace weft::api {
namespace {

bool isOn(const char* variable) {
  const char* value = std::getenv(variable);
  return value && *value == '1';
}

} // namespace

codegen::Request requestFor(const Program& program, const Target& target) {
  return {.text = program.textWithLocations(),
          .target = target,
          .embedLlvm = isOn("WEFT_EMBED_LLVM"),
          .lineTables = isOn("WEFT_LINE_TABLES")};
}

std::string cacheKey(const Program& program, const codegen::Request& request) {
  const Target& target = request.target;
  return fingerprint(fmt::format(
      "{} {} {} {} {} {} {} {}", fingerprint(request.lineTables ? request.text : program.text()), buildId(), target.sm,
      target.cudaVersion, target.processor, target.features, request.embedLlvm, request.lineTables));
}

void dumpIfAsked(codegen::Request request, const Signature& signature, const std::string& key) {
  const char* folder = std::getenv("WEFT_DUMP_DIR");
  if (!folder || !*folder)
    return;
  static constexpr std::array extensions{"mlir", "mlir", "mlir", "mlir", "ll", "ptx", "s"};
  request.dumps = stagesOf(request.target);
  codegen::Compiled compiled = inspect(request);
  std::string stem = signature.name.substr(0, 64);
  std::ranges::replace_if(stem, [](unsigned char c) { return !std::isalnum(c); }, '_');
  std::error_code reportedByWrite;
  std::filesystem::create_directories(folder, reportedByWrite);
  std::string variant = fingerprint(key + compiled.dumps[Stage::Kernel]).substr(0, 8);
  for (const auto& [stage, text] : compiled.dumps)
    writeFile(std::filesystem::path(folder) / fmt::format("{}-{}.{}-{}.{}", stem, variant, static_cast<int>(stage),
                                                          stage, extensions[static_cast<int>(stage)]),
              {stage <= Stage::Fused ? flagsLine(signature, request) : "", text});
}

} // namespace weft::api
