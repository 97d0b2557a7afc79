#include "tools/loaded.h"

#include <weft/files.h>

namespace weft::cli {
namespace {

std::variant<Function, Prepared> load(const std::string& path) {
  std::string bytes = readFile(path, Prepared::maxBytes);
  if (Prepared::isPlan(bytes))
    return Prepared::decode(bytes, path);
  return Function(Program::parse(bytes, path));
}

} // namespace

Loaded::Loaded(const Options& options) : held_(load(options.program)) {
  if (!options.device.empty())
    device_ = Device::parse(options.device);
  else if (function())
    device_ = defaultDevice();
  else if (std::get<Prepared>(held_).target().isCuda())
    device_ = Device::cuda();
  describe(device_);
}

const Callable& Loaded::callable() const {
  return *std::visit([](const Callable& held) { return &held; }, held_);
}

} // namespace weft::cli
