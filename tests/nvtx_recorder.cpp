// Stands in for a profiler: with NVTX_INJECTION64_PATH naming this library, each range is printed.

#include <nvtx3/nvToolsExt.h>

#include <cstdio>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t findTable) {
  NvtxFunctionTable slots = nullptr;
  unsigned count = 0;
  static_cast<const NvtxExportTableCallbacks*>(findTable(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &slots, &count);
  *slots[NVTX_CBID_CORE_RangePushA] =
      reinterpret_cast<NvtxFunctionPointer>(+[](const char* name) { return std::printf("push %s\n", name); });
  *slots[NVTX_CBID_CORE_RangePop] = reinterpret_cast<NvtxFunctionPointer>(+[] { return std::puts("pop"); });
  return 1;
}
