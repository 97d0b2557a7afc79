#include "runtime/executable.h"

#include "ir/evaluate.h"
#include "ir/fail.h"

#include <algorithm>
#include <utility>

namespace weft::runtime {
namespace {

using boost::container::small_vector;

std::int64_t aligned(std::int64_t bytes) {
  return (bytes + scratchAlignment - 1) / scratchAlignment * scratchAlignment;
}

} // namespace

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
