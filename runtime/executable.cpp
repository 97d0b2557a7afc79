#include "runtime/executable.h"

#include "ir/evaluate.h"
#include "ir/fail.h"
#include "runtime/overlap.h"

#include <algorithm>
#include <utility>

namespace weft::runtime {
namespace {

using boost::container::small_vector;

std::int64_t aligned(std::int64_t bytes) {
  return (bytes + scratchAlignment - 1) / scratchAlignment * scratchAlignment;
}

const Parameter& parameterOf(const Signature& signature, std::size_t buffer) {
  return buffer < signature.arguments.size() ? signature.arguments[buffer]
                                             : signature.results[buffer - signature.arguments.size()];
}

} // namespace

std::vector<std::string> Call::symbolsOf(const Binder& binder) {
  const Signature& signature = binder.signature();
  std::vector<std::string> symbols = binder.symbols();
  for (std::size_t buffer = 0; buffer < signature.arguments.size() + signature.results.size(); ++buffer)
    for (std::size_t axis = 0; axis < parameterOf(signature, buffer).shape.size(); ++axis)
      symbols.push_back(Layout::strideSymbol(buffer, axis));
  return symbols;
}

Call::Call(const Binder& binder, std::span<const Argument> arguments, std::optional<std::span<const Buffer>> results,
           Device otherwise)
    : arguments_(arguments), values_(binder.bindOrFail(arguments)), device_(otherwise) {
  const Signature& signature = binder.signature();
  for (const Argument& argument : arguments)
    buffers_.push_back(std::get_if<Buffer>(&argument));
  if (results) {
    binder.checkResults(*results, values_);
    for (const Buffer& result : *results)
      buffers_.push_back(&result);
  }
  values_.resize(binder.symbols().size());

  const Parameter* first = nullptr;
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    const Buffer* buffer = buffers_[i];
    layouts_.push_back(buffer ? Layout::of(*buffer) : Layout());
    if (!buffer)
      continue;
    const Parameter& parameter = parameterOf(signature, i);
    if (!first)
      std::tie(first, device_) = std::pair(&parameter, buffer->device);
    if (buffer->device != device_)
      fail("{}: {} is on {} but {} is on {}", signature.name, first->name, device_, parameter.name, buffer->device);
    if (device_.isCuda() && reinterpret_cast<std::uintptr_t>(buffer->data) & (bytesOf(buffer->dtype) - 1))
      fail("{}: {} does not start on a multiple of its element size", signature.name, parameter.name);
    if (results && !buffer->data && buffer->count() > 0)
      fail("{}: {} has no data", signature.name, parameter.name);
    values_.insert(values_.end(), buffer->strides.begin(), buffer->strides.begin() + buffer->rank);
  }
  if (results)
    checkWrites(signature);
  else
    for (const Parameter& result : signature.results) {
      layouts_.push_back(Layout::dense(result.shape.size(), device_.isCuda()));
      values_.resize(values_.size() + result.shape.size());
    }
}

SymbolValues Call::example(const Binder& binder) const {
  SymbolValues named;
  for (const std::string& symbol : symbolsOf(binder))
    named.emplace(symbol, values_[named.size()]);
  return named;
}

bool Call::suits(const Variant& variant) const {
  if (!variant.isGeneral)
    return std::ranges::equal(layouts(), variant.layouts);
  for (std::size_t i = 0; i < buffers_.size(); ++i)
    if (buffers_[i] && layouts_[i] != Layout::dense(buffers_[i]->rank, device_.isCuda()))
      return true;
  return false;
}

void Call::checkWrites(const Signature& signature) const {
  struct Span {
    Extent extent;
    std::size_t buffer;
    bool written;
  };
  small_vector<Span, 16> spans;
  auto name = [&](const Span& span) { return parameterOf(signature, span.buffer).name; };
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    if (!buffers_[i])
      continue;
    const Span& span = spans.emplace_back(
        Span{extentOf(*buffers_[i]), i, i >= signature.arguments.size() || signature.arguments[i].written});
    if (span.written && buffers_[i]->readOnly)
      fail("{}: writes to {}, which is read-only", signature.name, name(span));
    if (span.written && mayOverlapItself(*buffers_[i]))
      fail("{}: writes to {}, whose elements overlap in memory (strides [{}])", signature.name, name(span),
           fmt::join(std::span(buffers_[i]->strides).first(buffers_[i]->rank), ", "));
  }
  std::ranges::sort(spans, {}, [](const Span& span) { return span.extent.begin; });
  for (auto a = spans.begin(); a != spans.end(); ++a)
    for (auto b = a + 1; b != spans.end() && b->extent.begin < a->extent.begin + a->extent.bytes; ++b)
      if ((a->written || b->written) && mayOverlap(*buffers_[a->buffer], *buffers_[b->buffer]))
        fail("{}: writes to {}, which overlaps {} in memory; pass the array once and slice it inside the program, or "
             "pass a copy",
             signature.name, name(a->written ? *a : *b), name(a->written ? *b : *a));
}

Executable::Executable(Variant variant, const Binder& binder, Device device, Queue queue)
    : variant_(std::move(variant)), device_(device), engine_(&engineFor(device)), formulas_(Call::symbolsOf(binder)) {
  for (const Condition& guard : variant_.guards)
    guards_.push_back(formulas_.add(guard.value));
  for (const Size& bytes : variant_.scratchBytes)
    scratchBytes_.push_back(formulas_.add(bytes));
  workspaceBytes_ = formulas_.add(workspaceFor(variant_.scratchBytes));
  for (const HostScalar& line : variant_.scalars)
    scalarSizes_.push_back(formulas_.add(line.size));
  for (const Launch& launch : variant_.launches) {
    Step& step =
        steps_.emplace_back(formulas_.add(launch.blocks), formulas_.add(launch.threads), formulas_.add(launch.work));
    for (const KernelArgument& argument : launch.arguments)
      step.arguments.push_back(formulas_.add(argument.size));
    for (const TensorMap& map : launch.tensorMaps)
      step.tensorMaps.push_back({formulas_.add(map.length), formulas_.add(map.count), formulas_.add(map.stride)});
  }
  if (!variant_.launches.empty())
    code_ = engine_->load(variant_, queue);
  variant_.image = {};
  if (device.isCuda() && steps_.size() >= Replays::fewestLaunches)
    replays_ = std::make_unique<Replays>();
}

bool Executable::match(const Call& call, Slots& slots) const {
  if (call.device() != device_ || !call.suits(variant_))
    return false;
  slots = call.symbolValues();
  std::size_t done = slots.size();
  slots.resize(formulas_.slotCount(), boost::container::default_init);
  bool exact = true;
  auto fillUpTo = [&](std::size_t end) {
    if (end > done)
      exact &= formulas_.evaluate(slots.data(), std::exchange(done, end), end);
  };
  for (std::size_t i = 0; i < guards_.size(); ++i) {
    fillUpTo(guards_[i] + 1);
    if (!variant_.guards[i].passes(slots[guards_[i]]))
      return false;
  }
  fillUpTo(slots.size());
  if (!exact)
    fail("a size or an offset in this call does not fit in 64 bits");
  return true;
}

int Executable::run(const Call& call, const Slots& slots, std::span<const std::uint32_t> faultCodes, void* workspace,
                    Queue queue) const {
  engine_->raiseFault(queue);
  // A graph belongs to one context, and the caller may destroy any but the primary one.
  if (!replays_ || queue.context || engine_->isCapturing(queue))
    return launch(call, slots, faultCodes, workspace, queue, {});
  std::shared_ptr<const Recording> recording = replays_->find(keyOf(call, faultCodes, workspace), [&] {
    return cudaEngine(device_.ordinal).record([&](Queue own) { launch(call, slots, faultCodes, workspace, own, {}); });
  });
  if (!recording)
    return launch(call, slots, faultCodes, workspace, queue, {});
  recording->replay(queue.stream);
  ++counters().replays;
  return static_cast<int>(std::ranges::count_if(steps_, [&](const Step& step) { return slots[step.blocks] > 0; }));
}

Replays::Key Executable::keyOf(const Call& call, std::span<const std::uint32_t> faultCodes, void* workspace) const {
  Replays::Key key(std::from_range, call.symbolValues());
  for (std::size_t buffer = 0; buffer < call.layouts().size(); ++buffer)
    key.push_back(reinterpret_cast<std::uintptr_t>(call.data(buffer)));
  for (const HostScalar& line : variant_.scalars)
    if (line.source == HostScalar::Source::Argument) {
      Scalar value = call.scalar(line.operands[0]).cast(line.dtype);
      key.insert(key.end(), {value.bits(0), value.bits(1)});
    }
  key.append_range(faultCodes);
  key.insert(key.end(),
             {reinterpret_cast<std::uintptr_t>(workspace), reinterpret_cast<std::uintptr_t>(engine_->faultFlag())});
  return key;
}

small_vector<std::uint64_t, 16> Executable::scratchIn(void* workspace, const Slots& slots) const {
  small_vector<std::uint64_t, 16> scratch;
  std::int64_t next = aligned(reinterpret_cast<std::intptr_t>(workspace));
  for (int slot : scratchBytes_)
    scratch.push_back(std::exchange(next, next + aligned(slots[slot])));
  return scratch;
}

int Executable::launch(const Call& call, const Slots& slots, std::span<const std::uint32_t> faultCodes, void* workspace,
                       Queue queue, Range range) const {
  small_vector<std::uint64_t, 16> scratch = scratchIn(workspace, slots);
  small_vector<Scalar, 16> scalars;
  for (const HostScalar& line : variant_.scalars) {
    std::array<Scalar, 3> operands;
    switch (line.source) {
    case HostScalar::Source::Argument: scalars.push_back(call.scalar(line.operands[0]).cast(line.dtype)); break;
    case HostScalar::Source::Size: scalars.emplace_back(slots[scalarSizes_[scalars.size()]]); break;
    case HostScalar::Source::Constant: scalars.push_back(line.constant); break;
    case HostScalar::Source::Op:
      std::ranges::transform(line.operands, operands.begin(), [&](int earlier) { return scalars[earlier]; });
      scalars.push_back(evaluate(line.op, std::span(operands).first(line.operands.size()), line.dtype));
    }
  }

  auto addressOf = [&, given = call.layouts().size()](std::size_t buffer) -> std::uint64_t {
    return buffer < given ? reinterpret_cast<std::uintptr_t>(call.data(buffer)) : scratch[buffer - given];
  };
  small_vector<Code::Tiling, 4> tilings;
  auto wordFor = [&](const KernelArgument& argument, std::int64_t size) -> std::uint64_t {
    using Kind = KernelArgument::Kind;
    std::size_t index = argument.index;
    switch (argument.kind) {
    case Kind::Buffer: return addressOf(index);
    case Kind::TensorMap: return reinterpret_cast<std::uintptr_t>(&tilings[index]);
    case Kind::Size: return size;
    case Kind::Multiplier: return Reciprocal(size).multiplier;
    case Kind::Shift: return Reciprocal(size).shift;
    case Kind::ScalarLow: return scalars[index].bits(0);
    case Kind::ScalarHigh: return scalars[index].bits(1);
    case Kind::FaultFlag: return reinterpret_cast<std::uintptr_t>(engine_->faultFlag());
    case Kind::FaultCode: break;
    }
    return faultCodes[index];
  };
  int launched = 0;
  small_vector<std::uint64_t, 64> words;
  for (std::size_t i = range.first; i < std::min(range.end, steps_.size()); ++i) {
    const Step& step = steps_[i];
    if (slots[step.blocks] <= 0)
      continue;
    words.clear();
    tilings.clear();
    for (const TensorMap& map : variant_.launches[i].tensorMaps) {
      auto [length, count, stride] = step.tensorMaps[tilings.size()];
      tilings.push_back({addressOf(map.buffer), slots[length], slots[count], slots[stride], map.lines});
    }
    for (const KernelArgument& argument : variant_.launches[i].arguments)
      words.push_back(wordFor(argument, slots[step.arguments[words.size()]]));
    code_->launch(i, {slots[step.blocks], slots[step.threads], slots[step.work]}, {words.data(), words.size()}, queue);
    ++launched;
    if (!device_.isCuda())
      engine_->raiseFault(queue);
  }
  return launched;
}

} // namespace weft::runtime
