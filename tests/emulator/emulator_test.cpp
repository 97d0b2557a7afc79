// The emulator is only worth having if it models a GPU's hazards and reports the kernels that fall for them.

#include "runtime/cuda_api.h"
#include "tests/catch.h"

#include <cstring>
#include <functional>
#include <numeric>
#include <regex>
#include <set>

using namespace weft::runtime::cu;

extern "C" {
#define WEFT_DECLARE(member, name, ...) Status name(__VA_ARGS__);
WEFT_CUDA_FUNCTIONS(WEFT_DECLARE)
}

namespace {

/// Runs a kernel body that sees `%data`, `%t` (the thread), `%b` (the block) and `%slot` (its own element of `%data`).
std::vector<int> run(const std::string& body, unsigned blocks, unsigned threads) {
  std::string text = R"(
    @tile = addrspace(3) global [256 x i32] undef
    define ptx_kernel void @k(ptr addrspace(1) %data) {
      %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
      %b = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
      %width = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
      %first = mul i32 %b, %width
      %id = add i32 %first, %t
      %slot = getelementptr i32, ptr addrspace(1) %data, i32 %id
  )" + body + "\nret void\n}";
  text = std::regex_replace(text, std::regex("\n"), "\n//llvm ");
  auto check = [](Status status) {
    const char* problem = nullptr;
    cuGetErrorString(status, &problem);
    if (status != success)
      throw std::runtime_error(problem);
  };
  Handle context = nullptr, module = nullptr, kernel = nullptr;
  void* data = nullptr;
  std::vector<int> result(blocks * threads);
  check(cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
        cuLibraryLoadData(&module, text.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0) ||
        cuLibraryGetKernel(&kernel, module, "k") ||
        cuMemAllocFromPoolAsync(&data, 4 * result.size(), nullptr, nullptr));
  std::memset(data, 0, 4 * result.size());
  LaunchConfig config{{blocks, 1, 1}, {threads, 1, 1}, 0, nullptr, nullptr, 0};
  void* parameter = static_cast<void*>(&data);
  check(cuLaunchKernelEx(&config, kernel, &parameter, nullptr) ||
        cuMemcpyAsync(result.data(), data, 4 * result.size(), nullptr));
  return result;
}

std::vector<int> tabulate(int count, const std::function<int(int)>& value) {
  std::vector<int> values(count);
  std::ranges::iota(values, 0);
  std::ranges::transform(values, values.begin(), value);
  return values;
}

std::string reverseInBlock(const std::string& barrier) {
  return R"(
    %mine = getelementptr i32, ptr addrspace(3) @tile, i32 %t
    store i32 %id, ptr addrspace(3) %mine
  )" + barrier +
         R"(
    %opposite = sub i32 63, %t
    %theirs = getelementptr i32, ptr addrspace(3) @tile, i32 %opposite
    %value = load i32, ptr addrspace(3) %theirs
    store i32 %value, ptr addrspace(1) %slot)";
}

} // namespace

TEST_CASE("each block has its own shared memory, and a missing barrier shows") {
  std::vector<int> wanted = tabulate(6 * 64, [](int id) { return id ^ 63; });
  CHECK(run(reverseInBlock("call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)"), 6, 64) == wanted);
  CHECK(run(reverseInBlock(""), 6, 64) != wanted);
}

TEST_CASE("shuffles and votes") {
  auto each = [](const std::string& call) {
    return run("%v = " + call + "\nstore i32 %v, ptr addrspace(1) %slot", 1, 64);
  };
  auto shuffle = [&](const std::string& mode, int offset, int clamp) {
    return each("call i32 @llvm.nvvm.shfl.sync." + mode + ".i32(i32 -1, i32 %t, i32 " + std::to_string(offset) +
                ", i32 " + std::to_string(clamp) + ")");
  };
  CHECK(shuffle("bfly", 5, 31) == tabulate(64, [](int t) { return t ^ 5; }));
  CHECK(shuffle("up", 3, 0) == tabulate(64, [](int t) { return t % 32 < 3 ? t : t - 3; }));
  CHECK(shuffle("down", 2, 24 << 8 | 31) == tabulate(64, [](int t) { return t % 8 < 6 ? t + 2 : t; }));
  CHECK(shuffle("idx", 7, 31) == tabulate(64, [](int t) { return t / 32 * 32 + 7; }));
  CHECK(each("add i32 0, 0\n%p = icmp ult i32 %t, 35\n%w = call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, i1 %p)\n"
             "store i32 %w, ptr addrspace(1) %slot\nret void\nnever:") ==
        tabulate(64, [](int t) { return t < 32 ? -1 : 7; }));
}

TEST_CASE("atomics interleave across blocks in no fixed order") {
  std::vector<int> tickets = run(R"(
    %ticket = atomicrmw add ptr addrspace(1) %data, i32 1 monotonic
    %counter = icmp eq i32 %id, 0
    br i1 %counter, label %done, label %keep
    keep:
    store i32 %ticket, ptr addrspace(1) %slot
    br label %done
    done:)",
                                 8, 32);
  CHECK(tickets[0] == 256);
  CHECK_FALSE(std::is_sorted(tickets.begin() + 1, tickets.end()));
  CHECK(std::set(tickets.begin(), tickets.end()).size() == 256);
}

TEST_CASE("bad kernels are reported") {
  CHECK_THROWS_WITH(
      run("%next = getelementptr i32, ptr addrspace(1) %slot, i32 1\nstore i32 0, ptr addrspace(1) %next", 1, 5),
      WEFT_CONTAINS("out-of-bounds"));
  CHECK_THROWS_WITH(run("%v = load i32, ptr addrspace(1) %slot, align 8", 1, 4), WEFT_CONTAINS("misaligned"));
  CHECK_THROWS_WITH(run("call void @llvm.nvvm.barrier.cta.sync.aligned.count(i32 1, i32 64)", 1, 32),
                    WEFT_CONTAINS("waiting"));
  CHECK_THROWS_WITH(run("%v = call i32 @llvm.nvvm.read.ptx.sreg.smid()", 1, 1), WEFT_CONTAINS("does not model"));
}
