#include "runtime/profiler.h"

#ifdef WEFT_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

namespace weft::runtime {

#ifdef WEFT_NVTX
ProfilerRange::ProfilerRange(const std::string& name) {
  // NVTX fills in its function pointers on first use, with plain stores.
  [[maybe_unused]] static const bool started = (nvtxInitialize(nullptr), true);
  nvtxRangePushA(name.c_str());
}
ProfilerRange::~ProfilerRange() { nvtxRangePop(); }
#else
ProfilerRange::ProfilerRange(const std::string& /*name*/) {}
ProfilerRange::~ProfilerRange() = default;
#endif

} // namespace weft::runtime
