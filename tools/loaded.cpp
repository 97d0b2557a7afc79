#include "tools/loaded.h"

namespace weft::cli {
namespace {

std::variant<Function, Prepared> load(const Options& options) {
  if (Prepared::isPlan(options.text))
    return Prepared::decode(options.text, options.program);
  return functionOf(options);
}

} // namespace

Loaded::Loaded(const Options& options) : held_(load(options)) {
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
