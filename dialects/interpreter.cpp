#include "dialects/interpreter.h"

#include "dialects/module.h"
#include "dialects/syntax.h"
#include "ir/evaluate.h"

#include <llvm/ADT/TypeSwitch.h>

namespace weft::dialect {
namespace {

/// A row-major tensor, or a scalar as a tensor of rank 0.
class Data {
public:
  Data() = default;
  Data(DType dtype, std::vector<std::int64_t> shape) : dtype_(dtype), shape_(std::move(shape)) {
    bytes_.resize(Buffer::dense(nullptr, dtype, shape_).bytes());
  }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  std::int64_t count() const { return std::ssize(bytes_) / bytesOf(dtype_); }
  Scalar get(std::int64_t index) const { return Scalar::load(dtype_, &bytes_[index * bytesOf(dtype_)]); }
  void set(std::int64_t index, const Scalar& value) { value.cast(dtype_).store(&bytes_[index * bytesOf(dtype_)]); }
  void load(const Buffer& buffer) {
    for (std::int64_t i = 0, end = count(); i < end; ++i)
      set(i, buffer.at(i));
  }

private:
  DType dtype_ = DType::Bool;
  std::vector<std::int64_t> shape_;
  std::vector<char> bytes_;
};

std::int64_t applyBoundary(Boundary boundary, std::int64_t c, std::int64_t n) {
  switch (boundary) {
  case Boundary::Edge: return std::clamp<std::int64_t>(c, 0, n - 1);
  case Boundary::Repeat: return floorRemainder(c, n);
  default: c = floorRemainder(c, 2 * n - 2); return c < n ? c : 2 * n - 2 - c;
  }
}

/// The order of sorts and searches: NaN is largest, and zeros are equal.
bool precedes(const Scalar& a, const Scalar& b) {
  if (isFloat(a.dtype()))
    return a.real() < b.real() || (std::isnan(b.real()) && !std::isnan(a.real()));
  return isSigned(a.dtype()) ? a.integer() < b.integer() : a.bits() < b.bits();
}

/// The offsets of the positions along the axes that are not listed, and of those along the listed ones.
std::array<std::vector<std::int64_t>, 2> splitOffsets(const Data& data, const std::vector<int>& axes) {
  std::array<std::vector<std::int64_t>, 2> offsets{{{0}, {0}}};
  std::int64_t stride = data.count();
  for (auto [axis, size] : llvm::enumerate(data.shape())) {
    stride /= std::max<std::int64_t>(size, 1);
    std::vector<std::int64_t>& list = offsets[llvm::is_contained(axes, static_cast<int>(axis)) ? 1 : 0];
    for (std::int64_t outer : std::exchange(list, {}))
      for (std::int64_t i = 0; i < size; ++i)
        list.push_back(outer + i * stride);
  }
  return offsets;
}

/// A scalar body as steps over an array of scalars, which keeps `weft run --check` bearable.
struct Body {
  struct Step {
    ScalarOp op;
    DType dtype;
    llvm::SmallVector<std::size_t, 3> operands;
    std::size_t result;
  };
  /// The block's arguments come first.
  std::vector<Scalar> scalars;
  std::vector<Step> steps;
  llvm::SmallVector<std::size_t> yielded;

  void run() {
    for (const Step& step : steps) {
      std::array<Scalar, 3> operands;
      llvm::transform(step.operands, operands.begin(), [&](std::size_t k) { return scalars[k]; });
      scalars[step.result] = evaluate(step.op, std::span(operands).first(step.operands.size()), step.dtype);
    }
  }

  using State = llvm::SmallVector<Scalar, 2>;
  State combine(const State& earlier, const State& later) {
    for (std::size_t k = 0; k < earlier.size(); ++k)
      std::tie(scalars[2 * k], scalars[2 * k + 1]) = std::pair(earlier[k], later[k]);
    run();
    return llvm::map_to_vector<2>(yielded, [&](std::size_t k) { return scalars[k]; });
  }
};

/// The combination of a growing sequence. It pairs runs of equal length, so rounding error grows only logarithmically.
class RunningFold {
public:
  explicit RunningFold(Body& combiner) : combiner_(combiner) {}

  const Body::State& append(Body::State state) {
    for (std::int64_t pairs = count_++; pairs % 2 == 1; pairs /= 2)
      state = combiner_.combine(runs_.pop_back_val().own, state);
    runs_.push_back({state, runs_.empty() ? state : combiner_.combine(runs_.back().withEarlier, state)});
    return runs_.back().withEarlier;
  }

private:
  struct Run {
    Body::State own, withEarlier;
  };
  Body& combiner_;
  llvm::SmallVector<Run, 0> runs_;
  std::int64_t count_ = 0;
};

class Interpreter {
public:
  Interpreter(SymbolValues sizes, KernelWatcher watcher) : sizes_(std::move(sizes)), watcher_(std::move(watcher)) {}

  void run(ProgramOp program, std::span<const Argument> arguments, std::span<const Buffer> results) {
    for (auto [value, argument] : llvm::zip(program.body().getArguments(), arguments))
      if (const auto* buffer = std::get_if<Buffer>(&argument))
        define(value).load(*buffer);
      else
        define(value).set(0, std::get<Scalar>(argument));
    run(program.body());
    for (auto [value, buffer] : llvm::zip(program.yielded(), results))
      store(value, buffer);
    for (AssignOp assign : program.body().getOps<AssignOp>())
      store(assign.getValue(),
            std::get<Buffer>(arguments[llvm::cast<mlir::BlockArgument>(assign.getTarget()).getArgNumber()]));
  }

private:
  Data& at(mlir::Value value) { return values_.at(value.getAsOpaquePointer()); }

  Data& define(mlir::Value value) {
    std::vector<std::int64_t> shape;
    for (const Size& size : isTensor(value) ? shapeOf(value) : Shape())
      shape.push_back(evaluate(size, sizes_));
    return values_[value.getAsOpaquePointer()] =
               Data(isTensor(value) ? computeType(dtypeOf(value)) : dtypeOf(value), shape);
  }

  void store(mlir::Value value, Buffer buffer) {
    const Data& data = at(value);
    std::ranges::copy(data.shape(), buffer.sizes.begin());
    for (std::int64_t i = 0; i < data.count(); ++i)
      data.get(i).cast(buffer.dtype).store(buffer.address(i));
  }

  void run(mlir::Block& block) {
    llvm::DenseMap<mlir::Value, std::ptrdiff_t> usesLeft;
    for (mlir::Operation& op : block.without_terminator()) {
      if (llvm::isa<AssignOp>(op))
        continue;
      llvm::TypeSwitch<mlir::Operation*>(&op)
          .Case<KernelOp, MapOp, IotaOp, ReduceOp, ScanOp, ContractOp, SortOp, SearchOp, ExpandOp, GroupOp, CountOp,
                CheckOp>([&](auto typed) { run(typed); })
          .Case([&](EmptyOp empty) { define(empty); })
          .Case<UpdateOp, ScatterOp>([&](auto) { write(*Indexing::of(&op)); })
          .Case<ViewOp, GatherOp>([&](auto) { read(*Indexing::of(&op)); })
          .Default([&](mlir::Operation*) { runScalar(&op); });
      for (mlir::Value operand : llvm::make_filter_range(op.getOperands(), isTensor))
        if (--usesLeft.try_emplace(operand, operand.getNumUses()).first->second == 0)
          values_.erase(operand.getAsOpaquePointer());
    }
  }

  void runScalar(mlir::Operation* op) {
    mlir::Value result = op->getResult(0);
    llvm::SmallVector<Scalar> operands;
    for (mlir::Value operand : op->getOperands())
      operands.push_back(at(operand).get(0));
    if (auto row = scalarOpOf(op))
      define(result).set(0, evaluate(*row, operands, dtypeOf(result)));
    else if (auto size = llvm::dyn_cast<SizeOp>(op))
      define(result).set(0, evaluate(size.getValue().getValue(), sizes_));
    else
      define(result).set(0, *constantOf(result));
  }

  void run(KernelOp kernel) {
    run(kernel.body());
    for (auto [result, value] : llvm::zip(kernel.getResults(), kernel.yielded()))
      values_[result.getAsOpaquePointer()] = at(value);
    if (!watcher_)
      return;
    std::vector<Array> shown;
    for (mlir::Value result : kernel.getResults())
      store(result, shown.emplace_back(Array::zeros(dtypeOf(result), at(result).shape())));
    watcher_(shown);
    for (auto [result, array] : llvm::zip(kernel.getResults(), shown))
      at(result).load(array);
  }

  Body compile(mlir::Block& block) {
    Body body;
    llvm::DenseMap<mlir::Value, std::size_t> slots;
    auto slot = [&](mlir::Value value) {
      auto [entry, added] = slots.try_emplace(value, body.scalars.size());
      if (added)
        body.scalars.push_back(values_.contains(value.getAsOpaquePointer()) ? at(value).get(0) : Scalar());
      return entry->second;
    };
    llvm::for_each(block.getArguments(), slot);
    for (mlir::Operation& op : block.without_terminator())
      if (auto row = scalarOpOf(&op))
        body.steps.push_back(
            {*row, dtypeOf(op.getResult(0)), llvm::map_to_vector<3>(op.getOperands(), slot), slot(op.getResult(0))});
      else
        runScalar(&op);
    body.yielded = llvm::map_to_vector(block.back().getOperands(), slot);
    return body;
  }

  auto inputsOf(mlir::Operation* op) {
    return llvm::map_to_vector(op->getOperands(), [&](mlir::Value input) { return &at(input); });
  }
  auto outputsOf(mlir::Operation* op) {
    return llvm::map_to_vector(op->getResults(), [&](mlir::Value result) { return &define(result); });
  }

  void run(MapOp map) {
    Body body = compile(map.body());
    llvm::SmallVector<Data*> inputs = inputsOf(map), outputs = outputsOf(map);
    for (std::int64_t i = 0; i < outputs[0]->count(); ++i) {
      for (auto [k, input] : llvm::enumerate(inputs))
        body.scalars[k] = input->get(i);
      body.run();
      for (auto [output, k] : llvm::zip(outputs, body.yielded))
        output->set(i, body.scalars[k]);
    }
  }

  static Body::State stateAt(llvm::ArrayRef<Data*> tensors, std::int64_t index) {
    return llvm::map_to_vector<2>(tensors, [&](Data* tensor) { return tensor->get(index); });
  }
  static void setState(llvm::ArrayRef<Data*> tensors, std::int64_t index, llvm::ArrayRef<Scalar> state) {
    for (auto [tensor, value] : llvm::zip(tensors, state))
      tensor->set(index, value);
  }

  std::vector<std::int64_t> checkedOffsets(mlir::Operation* op, std::int64_t entries, mlir::Value tensor = {}) {
    const Data& data = at(tensor ? tensor : offsetsOf(op));
    std::vector<std::int64_t> offsets(data.count());
    for (auto [i, offset] : llvm::enumerate(offsets))
      offset = data.get(static_cast<std::int64_t>(i)).integer();
    if (offsets.empty() || offsets[0] != 0 || offsets.back() != entries || !std::ranges::is_sorted(offsets))
      fail("{}{}", badOffsets(op), suffix(op->getLoc()));
    return offsets;
  }

  void run(ReduceOp reduce) {
    const Fold& fold = *foldOf(reduce);
    Body combiner = compile(reduce.body());
    llvm::SmallVector<Data*> inputs = inputsOf(reduce), outputs = outputsOf(reduce);
    auto [rows, along] = splitOffsets(*inputs[0], fold.axes);
    auto [resultRows, segments] = splitOffsets(*outputs[0], fold.ragged ? fold.axes : std::vector<int>());
    std::vector<std::int64_t> ends =
        fold.ragged ? checkedOffsets(reduce, std::ssize(along)) : std::vector{0L, std::ssize(along)};
    for (auto [row, resultRow] : llvm::zip(rows, resultRows))
      for (auto [s, segment] : llvm::enumerate(segments)) {
        setState(outputs, resultRow + segment, fold.identity);
        RunningFold running(combiner);
        for (std::int64_t i = ends[s]; i < ends[s + 1]; ++i)
          setState(outputs, resultRow + segment,
                   running.append(stateAt(llvm::ArrayRef(inputs).take_front(outputs.size()), row + along[i])));
      }
  }

  void run(ScanOp scan) {
    Body combiner = compile(scan.body());
    llvm::SmallVector<Data*> inputs = inputsOf(scan), outputs = outputsOf(scan);
    auto [rows, along] = splitOffsets(*inputs[0], foldOf(scan)->axes);
    if (foldOf(scan)->reverse)
      std::ranges::reverse(along);
    for (std::int64_t row : rows) {
      RunningFold running(combiner);
      for (std::int64_t offset : along)
        setState(outputs, row + offset, running.append(stateAt(inputs, row + offset)));
    }
  }

  /// An element rounded to its tensor's dtype, as it is wherever the tensor must be stored.
  Scalar stored(mlir::Value tensor, std::int64_t index) { return at(tensor).get(index).cast(dtypeOf(tensor)); }

  /// Sums in the widest type of its kind.
  template <class Number> void multiply(ContractOp contract, Number (*number)(const Scalar&)) {
    Data& result = define(contract);
    auto numbersOf = [&](mlir::Value tensor) {
      std::vector<Number> numbers(at(tensor).count());
      for (std::int64_t i = 0; i < std::ssize(numbers); ++i)
        numbers[i] = number(stored(tensor, i));
      return numbers;
    };
    std::vector<Number> left = numbersOf(contract.getLhs()), right = numbersOf(contract.getRhs());
    std::int64_t rows = result.shape().end()[-2], columns = result.shape().back(),
                 depth = at(contract.getLhs()).shape().back();
    for (std::int64_t row = 0; row * columns < result.count(); ++row) {
      std::vector<Number> sums(columns);
      for (std::int64_t k = 0; k < depth; ++k)
        for (std::int64_t column = 0; column < columns; ++column)
          sums[column] += left[row * depth + k] * right[(row / rows * depth + k) * columns + column];
      for (std::int64_t column = 0; column < columns; ++column)
        result.set(row * columns + column, sums[column]);
    }
  }

  void run(ContractOp contract) {
    if (isComplex(dtypeOf(contract)))
      multiply(contract, +[](const Scalar& x) { return std::complex(x.part(0).real(), x.part(1).real()); });
    else if (isFloat(dtypeOf(contract)))
      multiply(contract, +[](const Scalar& x) { return x.real(); });
    else
      multiply(contract, +[](const Scalar& x) { return static_cast<std::uint64_t>(x.integer()); });
  }

  void run(SortOp sort) {
    llvm::SmallVector<Data*> outputs = outputsOf(sort);
    auto [rows, along] = splitOffsets(*outputs[0], foldOf(sort)->axes);
    for (std::int64_t row : rows) {
      std::vector<std::pair<Scalar, std::int64_t>> order;
      for (std::int64_t offset : along)
        order.emplace_back(stored(sort.getOperand(0), row + offset), row + offset);
      std::ranges::stable_sort(order, [descends = foldOf(sort)->reverse](const auto& a, const auto& b) {
        return descends ? precedes(b.first, a.first) : precedes(a.first, b.first);
      });
      for (auto [offset, source] : llvm::zip(along, order))
        for (auto [input, output] : llvm::zip(sort.getOperands(), outputs))
          output->set(row + offset, stored(input, source.second));
    }
  }

  /// The element of a tensor that has only the leading axes of `whole`.
  static std::int64_t leading(std::int64_t index, std::int64_t count, const Data& whole) {
    return index / (whole.count() / count);
  }

  void run(SearchOp search) {
    Data& result = define(search);
    std::int64_t length = at(search.getSorted()).shape().back();
    for (std::int64_t i = 0; i < result.count() && length > 0; ++i) {
      std::int64_t row = leading(i, at(search.getSorted()).count() / length, result) * length, low = 0, high = length;
      for (auto [end, given] : llvm::zip(std::array{&low, &high}, search.getRange()))
        *end = std::clamp<std::int64_t>(at(given).get(i).integer(), 0, length);
      for (Scalar key = stored(search.getKeys(), i); low < high;) {
        std::int64_t middle = (low + high) / 2;
        Scalar element = stored(search.getSorted(), row + middle);
        bool passed = search.getRight() ? !precedes(key, element) : precedes(element, key);
        std::tie(low, high) = passed ? std::pair(middle + 1, high) : std::pair(low, middle);
      }
      result.set(i, low);
    }
  }

  void run(ExpandOp expand) {
    llvm::SmallVector<Data*> outputs = outputsOf(expand);
    std::vector<std::int64_t> offsets = checkedOffsets(expand, outputs[0]->count());
    for (std::int64_t segment = 0; segment + 1 < std::ssize(offsets); ++segment)
      for (std::int64_t i = offsets[segment]; i < offsets[segment + 1]; ++i)
        setState(outputs, i, {segment, i - offsets[segment]});
  }

  void run(GroupOp group) {
    llvm::SmallVector<Data*> inputs = inputsOf(group), outputs = outputsOf(group);
    Body combiner = group.getCombiner().empty() ? Body() : compile(group.getCombiner().front());
    std::vector<std::int64_t> ends = checkedOffsets(group, inputs[0]->count()), starts;
    if (group.starts())
      starts = checkedOffsets(group, outputs[0]->count(), group.starts());
    for (std::int64_t s = 0; s + 1 < std::ssize(ends); ++s) {
      std::map<std::int64_t, Body::State> found;
      for (std::int64_t i = ends[s]; i < ends[s + 1]; ++i) {
        Body::State own = stateAt(llvm::ArrayRef(inputs).slice(1, outputs.size() - 1), i);
        if (auto [entry, added] = found.emplace(inputs[0]->get(i).integer(), own); !added)
          entry->second = combiner.combine(entry->second, own);
      }
      if (std::ssize(found) > evaluate(group.getValue().getValue(), sizes_) ||
          (!found.empty() && found.begin()->first < 0) ||
          (group.starts() && std::ssize(found) != starts[s + 1] - starts[s]))
        fail("{}{}", badOffsets(group), suffix(group.getLoc()));
      if (!group.starts()) {
        outputs[0]->set(s, std::ssize(found));
        continue;
      }
      for (std::int64_t place = starts[s]; const auto& [key, state] : found) {
        outputs[0]->set(place, key);
        setState(llvm::ArrayRef(outputs).drop_front(), place++, state);
      }
    }
  }

  void run(CountOp count) {
    sizes_[count.getSymbol().str()] = std::max<std::int64_t>(
        std::min(at(count.getTotal()).get(0).integer(), evaluate(count.getValue().getValue(), sizes_)), 0);
  }

  void run(CheckOp check) {
    const Data& condition = at(check.getCondition());
    for (std::int64_t i = 0; i < condition.count(); ++i)
      if (!condition.get(i).bits())
        fail("{}{}", check.getMessage().str(), suffix(check.getLoc()));
    define(check) = at(check.getSource());
  }

  /// Calls `visit` with the row-major number of each position of `domain` and the values of `sizes` there.
  void forEachPosition(const Data& domain, mlir::ValueRange indices, const Shape& sizes,
                       llvm::function_ref<void(std::int64_t, llvm::ArrayRef<std::int64_t>)> visit) {
    std::size_t rank = domain.shape().size();
    std::vector<std::string> symbols;
    for (const Size& axis : IndexMap::axes(rank))
      symbols.push_back(toString(axis));
    for (std::size_t k = 0; k < indices.size(); ++k)
      symbols.push_back(toString(IndexMap::operand(static_cast<int>(k))));
    std::vector<std::int64_t> slots(symbols.size()), values(sizes.size());
    for (const auto& [name, value] : sizes_) {
      symbols.push_back(name);
      slots.push_back(value);
    }
    Formulas formulas(symbols);
    auto outputs = llvm::map_to_vector(sizes, [&](const Size& size) { return formulas.add(size); });
    slots.resize(formulas.slotCount());
    for (std::int64_t i = 0; i < domain.count(); ++i) {
      for (auto [k, index] : llvm::enumerate(indices)) {
        Scalar value = at(index).get(leading(i, at(index).count(), domain));
        slots[rank + k] = value.dtype() == DType::U64 && value.integer() < 0 ? INT64_MAX : value.integer();
      }
      formulas.evaluate(slots.data());
      llvm::transform(outputs, values.begin(), [&](int slot) { return slots[slot]; });
      visit(i, values);
      for (std::size_t axis : llvm::reverse(llvm::seq(rank))) {
        if (++slots[axis] < domain.shape()[axis])
          break;
        slots[axis] = 0;
      }
    }
  }

  /// The element of the target that the coordinates select, or nothing if the rule is to fill or drop.
  static std::optional<std::int64_t> locate(const Indexing& indexing, const Data& target,
                                            llvm::ArrayRef<std::int64_t> coordinates) {
    Boundary boundary = indexing.map.boundary;
    std::int64_t offset = 0;
    for (auto [c, n] : llvm::zip(coordinates, target.shape())) {
      bool inside = c >= 0 && c < n;
      if (!inside && boundary == Boundary::Constant)
        return std::nullopt;
      if (!inside && (n == 0 || boundary == Boundary::Checked || boundary == Boundary::Unchecked))
        fail("{}: index {} is out of range for an axis of {} elements{}", indexing.op->getName().stripDialect().str(),
             c, n, suffix(indexing.op->getLoc()));
      offset = offset * n + (inside ? c : applyBoundary(boundary, c, n));
    }
    return offset;
  }

  void run(IotaOp iota) {
    Data& result = define(iota);
    forEachPosition(result, {}, {iota.getValue().getValue()},
                    [&](std::int64_t i, llvm::ArrayRef<std::int64_t> values) { result.set(i, values[0]); });
  }

  void read(const Indexing& indexing) {
    const Data& source = at(indexing.target);
    Data& result = define(indexing.op->getResult(0));
    forEachPosition(result, indexing.indices, indexing.map.coordinates,
                    [&](std::int64_t i, llvm::ArrayRef<std::int64_t> values) {
                      std::optional<std::int64_t> offset = locate(indexing, source, values);
                      result.set(i, offset ? source.get(*offset) : indexing.map.fill);
                    });
  }

  void write(const Indexing& indexing) {
    mlir::Operation* op = indexing.op;
    Data& result = define(op->getResult(0)) = at(indexing.target);
    const Data& value = at(op->getOperand(1));
    std::optional<Body> combiner;
    if (op->getNumRegions() && !op->getRegion(0).empty())
      combiner = compile(op->getRegion(0).front());
    std::vector<std::int64_t> written;
    Shape sizes = indexing.map.coordinates;
    llvm::append_range(sizes, indexing.map.provided);
    forEachPosition(value, indexing.indices, sizes, [&](std::int64_t i, llvm::ArrayRef<std::int64_t> values) {
      if (llvm::any_of(values.drop_front(result.shape().size()), [](std::int64_t proviso) { return proviso < 0; }))
        return;
      if (std::optional<std::int64_t> offset = locate(indexing, result, values))
        result.set(written.emplace_back(*offset),
                   combiner ? combiner->combine({result.get(*offset)}, {value.get(i)})[0] : value.get(i));
    });
    for (std::int64_t offset : written)
      result.set(offset, stored(op->getResult(0), offset));
  }

  SymbolValues sizes_;
  KernelWatcher watcher_;
  std::unordered_map<const void*, Data> values_;
};

} // namespace

void interpret(ProgramOp program, const SymbolValues& sizes, std::span<const Argument> arguments,
               std::span<const Buffer> results, const KernelWatcher& watcher) {
  Interpreter(sizes, watcher).run(program, arguments, results);
}

} // namespace weft::dialect
