#include "codegen/cuda/gpu_memory.h"

#include <numeric>

namespace weft::codegen::cuda {
namespace {

namespace LLVM = mlir::LLVM;

/// Elements `first` to `first + count` of a run, moved by one instruction.
struct Chunk {
  std::int64_t first;
  int count;
};

/// The widest aligned chunk around `offset` that `usable` accepts.
Chunk widestChunk(const Indices& indices, const Run& run, std::int64_t offset, llvm::function_ref<bool(Chunk)> usable) {
  int widest = indices.space().buffers.at(run.buffer).aligned ? Layout::vectorBytes / bytesOf(run.dtype) : 1;
  for (int count = std::gcd(widest, run.base.commonFactor()); count > 1; count /= 2)
    if (Chunk chunk{offset - floorRemainder(offset, count), count}; usable(chunk))
      return chunk;
  return {offset, 1};
}

auto within(auto& byOffset, Chunk chunk) {
  return llvm::make_range(byOffset.lower_bound(chunk.first), byOffset.lower_bound(chunk.first + chunk.count));
}

/// The conditions under which all of a chunk may be touched.
Shape conditionsFor(const Indices& indices, const Run& run, Chunk chunk) {
  Shape conditions = run.provided;
  for (const auto& [offset, mask] : within(run.masks, chunk))
    llvm::append_range(conditions, mask);
  return tidyConditions(conditions, indices.facts());
}

/// Whether a row may begin or end inside the chunk. Its elements then move one by one if they cannot all move.
bool isRagged(const Run& run, Chunk chunk) {
  return !llvm::all_equal(llvm::make_second_range(within(run.masks, chunk)));
}

/// Returns the chunk's parts in memory order: a vector, or one scalar. What may not be loaded is zero.
Val loadChunk(Indices indices, const Run& run, Chunk chunk, GpuKernel* streaming = nullptr) {
  Kernel& k = indices.kernel();
  DType part = realType(run.dtype);
  int parts = isComplex(run.dtype) ? 2 : 1, lanes = chunk.count * parts == 1 ? 0 : chunk.count * parts;
  mlir::Value address = indices.address(run.buffer, run.dtype, run.base + chunk.first);
  auto whole = [&] {
    bool invariant = !indices.space().buffers.at(run.buffer).written;
    if (streaming && invariant && chunk.count * bytesOf(run.dtype) == Layout::vectorBytes &&
        !ElementGraph::usesBound(run.base))
      return Vals{streaming->loadOnce(part, address)};
    return Vals{{k,
                 k.create<LLVM::LoadOp>(k.typeOf(part, lanes), address, chunk.count * bytesOf(run.dtype), false, false,
                                        invariant),
                 part}};
  };
  auto otherwise = [&] {
    if (!isRagged(run, chunk))
      return Vals{k.constant(Scalar::fromBits(part, 0), lanes)};
    Vals pieces(lanes, k.constant(Scalar::fromBits(part, 0)));
    for (const auto& [offset, mask] : within(run.masks, chunk)) {
      Val element = loadChunk(indices, run, {offset, 1});
      for (int i = 0; i < parts; ++i)
        pieces[(offset - chunk.first) * parts + i] = element[i];
    }
    return Vals{k.pack(pieces)};
  };
  Shape conditions = conditionsFor(indices, run, chunk);
  return (conditions.empty() ? whole() : k.choose(indices.holds(conditions), whole, otherwise))[0];
}

void storeChunk(Indices indices, const Run& run, Chunk chunk) {
  Kernel& k = indices.kernel();
  Vals parts;
  for (const auto& [offset, element] : within(run.elements, chunk))
    for (int part = 0; part < element.parts(); ++part)
      parts.push_back(element.part(part));
  mlir::Value address = indices.address(run.buffer, run.dtype, run.base + chunk.first);
  auto whole = [&] {
    k.create<LLVM::StoreOp>((parts.size() == 1 ? parts[0] : k.pack(parts)).value(), address,
                            chunk.count * bytesOf(run.dtype));
  };
  auto otherwise = [&] {
    for (int i = 0; i < chunk.count && isRagged(run, chunk); ++i)
      storeChunk(indices, run, {chunk.first + i, 1});
  };
  Shape conditions = conditionsFor(indices, run, chunk);
  if (conditions.empty())
    whole();
  else
    k.when(indices.holds(conditions), whole, otherwise);
}

/// Emits a run's base here, so that every chunk, each with its own copy of the indices, shares it.
void emitBase(Indices& indices, const Run& run) { indices(run.base); }

} // namespace

void GpuMemory::load(Indices& indices, Run& run, std::int64_t offset) {
  // What lies between two elements that may be loaded is in the buffer too, so a chunk may have gaps.
  bool masked = llvm::any_of(run.masks, [](const auto& entry) { return !entry.second.empty(); });
  Chunk chunk = widestChunk(indices, run, offset, [&](Chunk c) {
    std::int64_t last = c.first + c.count - 1;
    if (masked)
      return run.elements.contains(c.first) && run.elements.contains(last);
    return c.first >= run.elements.begin()->first && last <= run.elements.rbegin()->first &&
           llvm::range_size(within(run.elements, c)) > 1;
  });
  emitBase(indices, run);
  Val data = loadChunk(indices, run, chunk, streaming_);
  for (auto& [position, element] : within(run.elements, chunk)) {
    int lane = static_cast<int>(position - chunk.first) * (isComplex(run.dtype) ? 2 : 1);
    element = {data[lane], isComplex(run.dtype) ? data[lane + 1] : Val()};
  }
}

void GpuMemory::store(Indices& indices, const Run& run) {
  emitBase(indices, run);
  for (auto next = run.elements.begin(); next != run.elements.end();) {
    Chunk chunk = widestChunk(indices, run, next->first, [&](Chunk c) {
      return std::cmp_equal(llvm::range_size(within(run.elements, c)), c.count);
    });
    storeChunk(indices, run, chunk);
    std::advance(next, chunk.count);
  }
}

Val GpuMemory::combine(Indices& indices, const Access& access, ScalarOp op, Val value) {
  mlir::Value address = indices.address(access.buffer, access.dtype, access.offset);
  indices.kernel().when(indices.holds(access.provided), [&] { indices.kernel().atomic(op, value, address); });
  return {};
}

void GpuMemory::prefetch(Indices& indices, const Run& run) {
  if (static_cast<GpuKernel&>(indices.kernel()).sm() < 90)
    return;
  Kernel& k = indices.kernel();
  for (const auto& [offset, element] : run.elements) {
    mlir::Value address = indices.address(run.buffer, run.dtype, run.base + offset);
    k.when(indices.holds(conditionsFor(indices, run, {offset, 1})), [&] {
      k.create<LLVM::CallIntrinsicOp>(k.builder().getStringAttr("llvm.nvvm.prefetch.global.L2"), address);
    });
  }
}

} // namespace weft::codegen::cuda
