#include "api/reproducer.h"

#include <weft/files.h>
#include <weft/npy.h>

#include "api/jit_state.h"
#include "ir/fail.h"

#include <llvm/Support/FileSystem.h>

namespace weft {
namespace {

/// As `--scalar` takes it.
std::string spell(const Scalar& value) {
  if (isComplex(value.dtype()))
    return fmt::format("{},{}", value.complex().real(), value.complex().imag());
  return isFloat(value.dtype()) ? fmt::format("{}", value.real()) : toString(value);
}

/// Returns nothing if there is nowhere to write. A failure that repeats keeps its first file.
std::string saveTemporarily(const std::string& text) {
  static ForkSafeMutex mutex;
  static auto* saved = new std::map<std::string, std::string>;
  std::scoped_lock lock(mutex);
  std::string& path = (*saved)[fingerprint(text)];
  llvm::SmallString<64> fresh;
  if (!path.empty() || llvm::sys::fs::createTemporaryFile("weft-reproducer", "mlir", fresh))
    return path;
  try {
    writeFile(fresh.c_str(), {text}, Sharing::OwnerOnly);
    path = fresh.str();
  } catch (const Error&) {
    std::remove(fresh.c_str());
  }
  return path;
}

} // namespace

std::string api::flagsLine(const Signature& signature, const codegen::Request& request, std::string_view others) {
  bool isCuda = request.target.isCuda();
  std::string line = fmt::format("// weft: --device {} --target {}", isCuda ? "cuda" : "cpu",
                                 isCuda || levelOf(request.target) ? toString(request.target) : "cpu");
  for (const std::string& symbol : signature.symbols())
    line += fmt::format(" --size {}={}", symbol, request.example.at(symbol));
  std::vector<Parameter> buffers = signature.buffers();
  for (const auto& [index, layout, buffer] : llvm::enumerate(request.layouts, buffers)) {
    if (buffer.isScalar || layout == Layout::dense(buffer.shape.size(), isCuda))
      continue;
    std::vector<std::int64_t> strides;
    for (const Size& stride : layout.symbolicStrides(buffer.shape, index))
      strides.push_back(evaluate(stride, request.example));
    // A result's name may be any text, or an argument's too.
    std::size_t arguments = signature.arguments.size();
    line += fmt::format(" --layout {}={}{}", index < arguments ? buffer.name : std::to_string(index - arguments),
                        fmt::join(strides, ","), isCuda && !layout.aligned ? "+1" : "");
  }
  return fmt::format("{}{}\n", line, others);
}

Error api::withReproducer(const Error& error, const Signature& signature, const codegen::Request& request) {
  std::string path = saveTemporarily(flagsLine(signature, request).append(request.text));
  return path.empty() ? error : Error(error.kind(), fmt::format("{}\nTo repeat it: weft run {}", error.what(), path));
}

std::filesystem::path Function::saveCall(const std::filesystem::path& folder, std::span<const Argument> arguments,
                                         std::span<const Buffer> results) const {
  Device device = runtime::Call(state().binder, arguments, std::nullopt, {}).device();
  codegen::Request request = api::jitOf(state()).pretend(arguments, results, targetOf(device));
  runtime::engineFor(device).waitForContext(nullptr);
  std::error_code reportedByWrite;
  std::filesystem::create_directories(folder, reportedByWrite);
  std::string flags;
  for (auto [argument, parameter] : llvm::zip(arguments, signature().arguments))
    if (const auto* buffer = std::get_if<Buffer>(&argument)) {
      writeNpy(folder / (parameter.name + ".npy"), copyTo(*buffer, Device::cpu()));
      flags += fmt::format(" --input {0}={0}.npy", parameter.name);
    } else if (!parameter.isSymbol()) {
      flags += fmt::format(" --scalar {}={}", parameter.name, spell(std::get<Scalar>(argument).cast(parameter.dtype)));
    }
  writeFile(folder / "program.mlir", {api::flagsLine(signature(), request, flags), request.text});
  return folder / "program.mlir";
}

} // namespace weft
