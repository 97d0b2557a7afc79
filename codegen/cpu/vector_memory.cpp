#include "codegen/cpu/vector_memory.h"

#include "codegen/cpu/cpu_kernel.h"
#include "codegen/cpu/map_schedule.h"

namespace weft::codegen::cpu {
namespace {

namespace LLVM = mlir::LLVM;

// NumPy aligns a complex number only to its parts, and may not align an array at all.
constexpr unsigned anyAlignment = 1;
constexpr std::int64_t maxInterleave = 4;

int partsOf(const Run& run) { return isComplex(run.dtype) ? 2 : 1; }

/// A run's offsets as `first + lane * step`.
struct Stride {
  Size first, step;
};

std::optional<Stride> strideOf(const Indices& indices, const Run& run) {
  auto [step, first] = run.base.split(Size::symbol(laneSymbol));
  return indices.isVector(step) || indices.isVector(first) ? std::nullopt : std::optional(Stride{first, step});
}

bool isMasked(const Indices& indices, const Run& run) {
  return llvm::any_of(run.provided, [&](const Size& condition) { return indices.isVector(condition); });
}

/// One mask lane for each part of each element, in memory order.
Val memoryMask(Val mask, int parts, bool reversed) {
  int count = mask.lanes() * parts;
  return pickLanes(
      mask, mask, llvm::map_to_vector(llvm::seq(count), [&](int i) { return (reversed ? count - 1 - i : i) / parts; }));
}

/// LLVM cuts a masked load that is wider than a register in two, and may load a half whole if it can tell that none of
/// its lanes is set. So it is kept from telling.
Val hidden(Val mask) {
  Kernel& k = mask.kernel();
  mlir::Type bits = k.builder().getIntegerType(mask.lanes());
  Val word(k, k.create<LLVM::ZExtOp>(k.typeOf(DType::U64), k.create<LLVM::BitcastOp>(bits, mask.value())), DType::U64);
  mlir::Value same = k.create<LLVM::TruncOp>(bits, k.opaque(word).value());
  return {k, k.create<LLVM::BitcastOp>(mask.value().getType(), same), DType::Bool};
}

/// Loads `lanes` consecutive parts, or one scalar for 0, where the run's conditions hold.
Val loadSpan(Indices& indices, const Run& run, const Size& offset, int lanes, bool reversed = false) {
  Kernel& k = indices.kernel();
  DType part = realType(run.dtype);
  mlir::Type type = k.typeOf(part, lanes);
  mlir::Value address = indices.address(run.buffer, run.dtype, offset);
  bool invariant = !indices.space().buffers.at(run.buffer).written;
  auto plain = [&] {
    return Vals{{k, k.create<LLVM::LoadOp>(type, address, anyAlignment, false, false, invariant), part}};
  };
  auto zeros = [&] { return Vals{k.constant(Scalar::fromBits(part, 0), lanes)}; };
  if (run.provided.empty())
    return plain()[0];
  Val mask = indices.holds(run.provided);
  if (!mask.lanes() || lanes <= partsOf(run))
    return k.choose(any(mask), plain, zeros)[0];
  auto masked = [&] {
    bool isCut = lanes * bytesOf(part) > static_cast<CpuKernel&>(k).vectorBytes();
    mlir::Value lanesToLoad = memoryMask(isCut ? hidden(mask) : mask, partsOf(run), reversed).value();
    return Vals{{k, k.create<LLVM::MaskedLoadOp>(type, address, lanesToLoad, zeros()[0].value(), anyAlignment), part}};
  };
  // Before AVX-512, narrow elements are masked one by one, so the usual cases of all and none get branches.
  return bytesOf(part) >= 4 ? masked()[0]
                            : k.choose(any(~mask), [&] { return k.choose(any(mask), masked, zeros); }, plain)[0];
}

Element eachPart(const Run& run, llvm::function_ref<Val(int)> make) {
  return {make(0), partsOf(run) == 2 ? make(1) : Val()};
}

mlir::Value addressesOf(Indices indices, int buffer, DType dtype, const Size& offset, int lanes) {
  Kernel& k = indices.kernel();
  return k.advance(k.buffer(buffer), dtype, indices(offset).splat(lanes));
}

mlir::Value partAddresses(Indices& indices, const Run& run, std::int64_t offset, int part, int lanes) {
  Kernel& k = indices.kernel();
  mlir::Value addresses = addressesOf(indices, run.buffer, run.dtype, run.base + offset, lanes);
  return part ? k.advance(addresses, realType(run.dtype), k.constant(part, lanes)) : addresses;
}

/// The value in the first lane that a mask has set.
Val firstActive(Val value, Val mask) {
  if (!value.lanes())
    return value;
  Kernel& k = value.kernel();
  mlir::Type bits = k.builder().getIntegerType(mask.lanes());
  mlir::Value lane = k.create<LLVM::CountTrailingZerosOp>(bits, k.create<LLVM::BitcastOp>(bits, mask.value()), true);
  return {k, k.create<LLVM::ExtractElementOp>(value.value(), lane), value.dtype()};
}

/// Each round interleaves the two halves of the rows; after log2(n) rounds, rows have become columns.
Vals transpose(Vals rows) {
  int n = static_cast<int>(rows.size());
  for (int round = 1; round < n; round *= 2) {
    Vals next;
    for (int row = 0; row < n; ++row) {
      auto lanes = llvm::map_to_vector(llvm::seq(n), [&](int i) { return row % 2 * n / 2 + i / 2 + i % 2 * n; });
      next.push_back(pickLanes(rows[row / 2], rows[row / 2 + n / 2], lanes));
    }
    rows = next;
  }
  return rows;
}

} // namespace

/// Where a run holds as many neighbouring offsets as there are lanes, each lane's share of them is one vector.
bool VectorMemory::loadTransposed(Indices& indices, Run& run, std::int64_t offset) const {
  std::int64_t first = offset - (offset - run.elements.begin()->first) % lanes_;
  auto present = [&](int row) { return run.elements.contains(first + row); };
  if (!llvm::all_of(llvm::seq(lanes_), present))
    return false;
  int parts = partsOf(run);
  Vals spans;
  for (int lane = 0; lane < lanes_; ++lane)
    spans.push_back(loadSpan(indices, run, run.base.substitute({{laneSymbol, lane}}) + first, lanes_ * parts));
  for (int part = 0; part < parts; ++part) {
    Vals rows = transpose(llvm::map_to_vector<4>(spans, [&](Val span) { return slice(span, part, lanes_, parts); }));
    for (int row = 0; row < lanes_; ++row)
      (part ? run.elements[first + row].im : run.elements[first + row].re) = rows[row];
  }
  return true;
}

void VectorMemory::load(Indices& indices, Run& run, std::int64_t offset) {
  Kernel& k = indices.kernel();
  int parts = partsOf(run);
  std::optional<Stride> stride = strideOf(indices, run);
  bool masked = isMasked(indices, run);
  Element& result = run.elements[offset];
  if (stride && stride->step == 0) {
    Val data = loadSpan(indices, run, stride->first + offset, parts == 2 ? 2 : 0);
    result = eachPart(run, [&](int part) { return data[part]; });
  } else if (stride && stride->step.isConstant() && std::abs(stride->step.constant()) <= (masked ? 1 : maxInterleave)) {
    int step = static_cast<int>(stride->step.constant()), reach = (lanes_ - 1) * std::abs(step),
        start = step < 0 ? reach : 0;
    Val data = loadSpan(indices, run, stride->first + offset - start, (reach + 1) * parts, step < 0);
    result = eachPart(run, [&](int part) { return slice(data, start * parts + part, lanes_, step * parts); });
  } else if (!stride || masked || !loadTransposed(indices, run, offset)) {
    DType dtype = realType(run.dtype);
    mlir::Value mask = indices.holds(run.provided).splat(lanes_).value(),
                zeros = k.constant(Scalar::fromBits(dtype, 0), lanes_).value();
    result = eachPart(run, [&](int part) {
      mlir::Value addresses = partAddresses(indices, run, offset, part, lanes_);
      return Val(k, k.create<LLVM::masked_gather>(zeros.getType(), addresses, mask, zeros, anyAlignment), dtype);
    });
  }
}

Val VectorMemory::combine(Indices& indices, const Access& access, ScalarOp op, Val value) {
  Kernel& k = indices.kernel();
  bool atomic = contended_ && access.buffer >= 0;
  Run run{access.buffer, access.dtype, access.offset, access.provided};
  if (std::optional<Stride> stride = strideOf(indices, run); !atomic && stride && stride->step == 1) {
    load(indices, run, 0);
    Val old = std::exchange(run.elements[0].re, emitReal(op, run.elements[0].re, value));
    store(indices, run);
    return old;
  }
  if (!spare_)
    spare_ = k.addLocal(sizeof(std::uint64_t));
  Val offsets = indices(access.offset), mask = indices.holds(access.provided);
  Vals olds;
  for (int lane = 0; lane < lanes_; ++lane) {
    mlir::Value address = k.create<LLVM::SelectOp>(
        mask[lane].value(), k.advance(k.buffer(access.buffer), access.dtype, offsets[lane]), k.buffer(*spare_));
    olds.push_back(atomic ? k.atomic(op, value[lane], address) : k.load(access.dtype, address));
    if (!atomic)
      k.store(emitReal(op, olds.back(), value[lane]), address);
  }
  return k.pack(olds);
}

void VectorMemory::store(Indices& indices, const Run& run) {
  Kernel& k = indices.kernel();
  int parts = partsOf(run);
  std::optional<Stride> stride = strideOf(indices, run);
  Val mask = indices.holds(run.provided).splat(lanes_);
  for (const auto& [offset, element] : run.elements) {
    if (!indices.isVector(run.base)) {
      // One place is written from one lane at most.
      k.when(any(mask), [&] {
        mlir::Value address = Indices(indices).address(run.buffer, run.dtype, run.base + offset);
        Vals values;
        for (int part = 0; part < parts; ++part)
          values.push_back(firstActive(element.part(part), mask));
        k.create<LLVM::StoreOp>((parts == 1 ? values[0] : k.pack(values)).value(), address, anyAlignment);
      });
      continue;
    }
    if (!stride || (stride->step != 1 && stride->step != -1)) {
      for (int part = 0; part < parts; ++part)
        k.create<LLVM::masked_scatter>(element.part(part).splat(lanes_).value(),
                                       partAddresses(indices, run, offset, part, lanes_), mask.value(), anyAlignment);
      continue;
    }
    bool reversed = stride->step == -1;
    auto order = llvm::map_to_vector(llvm::seq(lanes_ * parts), [&](int i) {
      return (reversed ? lanes_ - 1 - i / parts : i / parts) + i % parts * lanes_;
    });
    mlir::Value data = pickLanes(element.re.splat(lanes_), element.part(parts - 1).splat(lanes_), order).value();
    mlir::Value address = indices.address(run.buffer, run.dtype, stride->first + offset - (reversed ? lanes_ - 1 : 0));
    auto plain = [&] { k.create<LLVM::StoreOp>(data, address, anyAlignment); };
    if (run.provided.empty())
      plain();
    else
      k.when(
          any(~mask),
          [&] {
            k.create<LLVM::MaskedStoreOp>(data, address, memoryMask(mask, parts, reversed).value(), anyAlignment);
          },
          plain);
  }
}

} // namespace weft::codegen::cpu
