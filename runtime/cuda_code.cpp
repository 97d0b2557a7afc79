#include "runtime/cuda_code.h"

#include "ir/fail.h"
#include "runtime/cuda_context.h"
#include "runtime/cuda_graph.h"

#include <boost/container/small_vector.hpp>

#include <bit>

namespace weft::runtime {
namespace {

using cu::check;
using cu::driver;
using cu::Handle;

/// Two operands for each of a stream's two first products, one for its last, and a bias.
constexpr int mostTensorMaps = 6;

cu::TensorMap encode(const Code::Tiling& tiling) {
  std::array<std::uint64_t, 3> sizes{static_cast<std::uint64_t>(tiling.length),
                                     static_cast<std::uint64_t>(tiling.count), 1U << 31};
  std::array<std::uint64_t, 2> strides{2 * static_cast<std::uint64_t>(tiling.stride), 16};
  std::array<unsigned, 3> box{64, static_cast<unsigned>(tiling.lines), 1}, steps{1, 1, 1};
  cu::TensorMap map;
  check(driver().encodeTensorMap(&map, cu::elementsOfTwoBytes, sizes.size(), std::bit_cast<void*>(tiling.address),
                                 sizes.data(), strides.data(), box.data(), steps.data(), 0, cu::swizzleOf128Bytes,
                                 cu::promoteTo256Bytes, 0),
        "describing a tensor to the copy engine");
  return map;
}

class Library {
public:
  explicit Library(const char* bytes) {
    check(driver().loadLibrary(&handle_, bytes, nullptr, nullptr, 0, nullptr, nullptr, 0), "loading a kernel");
  }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  /// The driver lets running kernels finish first.
  ~Library() {
    if (cu::OutsideCapture outside; !isCaptured_)
      driver().unloadLibrary(handle_);
  }

  Handle handle() const { return handle_; }
  /// A graph may be replayed at any time, so code that has gone into one stays for good.
  void keepIfCaptured(Stream stream) const {
    if (!isCaptured_ && cu::isCapturing(stream) && !isRecording())
      isCaptured_ = true;
  }

private:
  Handle handle_ = nullptr;
  mutable std::atomic<bool> isCaptured_ = false;
};

class CudaCode final : public Code {
public:
  CudaCode(const GpuFacts& gpu, const Variant& variant, const Image& image)
      : ordinal_(gpu.ordinal), overlaps_(overlapsLaunches(gpu.target)) {
    for (const Launch& launch : variant.launches) {
      std::uint64_t start = image.entries.contains(launch.kernel) ? image.entries.at(launch.kernel) : 0;
      const Library& library = libraries_.try_emplace(start, &image.bytes.at(start)).first->second;
      Entry& entry = entries_.emplace_back(&library, nullptr, static_cast<int>(launch.sharedBytes));
      if (int group = launch.persistentGroup)
        entry.mostBlocks = std::max(gpu.multiprocessors / group, 1) * group;
      for (std::size_t k = 0; k < launch.arguments.size(); ++k)
        if (launch.arguments[k].kind == KernelArgument::Kind::TensorMap)
          entry.tensorMaps.push_back(k);
      check(driver().findKernel(&entry.kernel, library.handle(), launch.kernel.c_str()), "finding a kernel");
      // The driver would otherwise put off loading, and its errors, until the first launch.
      Handle function = nullptr;
      check(driver().loadKernel(&function, entry.kernel), "loading a kernel");
      if (entry.sharedBytes)
        check(driver().setKernelAttribute(cu::functionSharedLimit, entry.sharedBytes, entry.kernel, ordinal_),
              "asking for shared memory");
    }
  }

  void launch(std::size_t index, const Extents& extents, std::span<std::uint64_t> words, Queue queue) const override {
    const Entry& entry = entries_[index];
    std::int64_t blocks = std::min(extents.blocks, entry.mostBlocks);
    if (blocks > INT32_MAX)
      fail("a kernel would need {} blocks; a GPU takes {}", blocks, INT32_MAX);
    cu::Current current(ordinal_, queue.context);
    entry.library->keepIfCaptured(queue.stream);
    boost::container::small_vector<void*, 64> addresses;
    for (std::uint64_t& word : words)
      addresses.push_back(&word);
    std::array<cu::TensorMap, mostTensorMaps> maps;
    for (std::size_t k = 0; std::size_t argument : entry.tensorMaps)
      addresses[argument] = &(maps.at(k++) = encode(*std::bit_cast<const Tiling*>(words[argument])));
    cu::LaunchAttribute overlap{cu::LaunchAttribute::overlapWithPrevious, {1}};
    cu::LaunchConfig config{{static_cast<unsigned>(blocks), 1, 1},
                            {static_cast<unsigned>(extents.threads), 1, 1},
                            static_cast<unsigned>(entry.sharedBytes),
                            queue.stream,
                            &overlap,
                            overlaps_ ? 1U : 0U};
    check(driver().launch(&config, entry.kernel, addresses.data(), nullptr), "launching a kernel");
  }

private:
  struct Entry {
    const Library* library;
    Handle kernel;
    int sharedBytes;
    std::int64_t mostBlocks = INT64_MAX;
    /// Their positions among the arguments.
    std::vector<std::size_t> tensorMaps = {};
  };

  int ordinal_;
  bool overlaps_;
  std::map<std::uint64_t, Library> libraries_;
  std::vector<Entry> entries_;
};

} // namespace

std::unique_ptr<Code> loadCudaCode(const GpuFacts& gpu, const Variant& variant, Context context) {
  cu::Current current(gpu.ordinal, context);
  cu::OutsideCapture outside;
  try {
    return std::make_unique<CudaCode>(gpu, variant, variant.image);
  } catch (const Error&) {
    if (variant.image.source.empty())
      throw;
  }
  return std::make_unique<CudaCode>(gpu, variant, Image{variant.image.source});
}

} // namespace weft::runtime
