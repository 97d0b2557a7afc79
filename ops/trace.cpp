#include "ops/trace.h"

#include "dialects/limits.h"

#include <atomic>

namespace weft {
namespace {

thread_local Trace* active = nullptr;
std::atomic<std::uint64_t> traces;

} // namespace

Trace::Trace(std::string name) : builder_(context_.get()), id_(++traces), location_(builder_.getUnknownLoc()) {
  header_.name = std::move(name);
  program_ = dialect::ProgramOp::create(builder_, location_, dialect::HeaderAttr::get(context(), header_));
  builder_.createBlock(&program_->getRegion());
  enter();
}

Trace::~Trace() { leave(); }

void Trace::enter() {
  leave();
  outer_ = std::exchange(active, this);
}

void Trace::leave() {
  for (Trace** link = &active; *link; link = &(*link)->outer_)
    if (*link == this) {
      *link = outer_;
      break;
    }
}

Trace* Trace::currentOrNull() {
  Trace* trace = active;
  while (trace && trace->finished_)
    trace = trace->outer_;
  return trace;
}

Trace& Trace::current() {
  if (Trace* trace = currentOrNull())
    return *trace;
  fail("a traced value was used outside the function that made it; return it from that function instead");
}

void Trace::checkOwner(const Tensor& tensor) const {
  if (tensor.state().owner != 0 && tensor.state().owner != id_)
    refuse("an operand belongs to another trace; pass it as an argument instead");
}

Tensor Trace::wrap(mlir::Value tensor) const {
  auto cell = std::make_shared<ops::Cell>(tensor);
  return Tensor(std::make_shared<Tensor::State>(dialect::dtypeOf(tensor), false, cell, std::vector<ops::Step>(), id_));
}

std::optional<std::int64_t> Trace::example(const Size& size) const {
  Size resolved = resolve(size);
  if (resolved.anySymbol([&](const std::string& name) { return !names_.contains(name); }))
    refuse("the size {} does not belong to this program", size);
  if (resolved.anySymbol([&](const std::string& name) { return withoutExample_.contains(name); }))
    return std::nullopt;
  return guards_.example(resolved);
}

/// Turns `zero == 0` into a definition of one dimension in terms of the others, so that equal shapes have equal types.
bool Trace::solve(const Size& zero) {
  std::map<std::size_t, std::string, std::greater<>> latestFirst;
  zero.forEachAtom([&](const Size::AtomRef& atom) {
    if (auto found = dimensions_.find(atom->name); found != dimensions_.end())
      latestFirst.emplace(found->second, found->first);
  });
  for (const std::string& name : llvm::make_second_range(latestFirst)) {
    auto [coefficient, rest] = zero.split(Size::symbol(name));
    if ((coefficient != 1 && coefficient != -1) || rest.uses(name))
      continue;
    Size::Substitution definition{{name, -rest * coefficient}};
    if (defining_.contains(name))
      for (Size& earlier : llvm::make_second_range(solved_))
        earlier = earlier.uses(name) ? earlier.substitute(definition) : earlier;
    rest.forEachAtom([&](const Size::AtomRef& atom) { defining_.insert(atom->name); });
    solved_.merge(definition);
    return true;
  }
  return false;
}

Size Trace::addCount(mlir::Value total, const Size& bound) {
  std::string name = freshName(fmt::format("k{}", counts_.size()));
  dialect::CountOp::create(builder_, location_, total, name, dialect::SizeAttr::get(context(), bound));
  symbols_.insert(name);
  withoutExample_.insert(name);
  guards_.addCount(name, bound);
  counts_.emplace_back(name, total);
  return Size::symbol(name);
}

mlir::Value Trace::totalOf(const Size& size) const {
  auto found = llvm::find_if(counts_, [&](const auto& count) { return size.asSymbol() == count.first; });
  return found == counts_.end() ? nullptr : found->second;
}

bool Trace::isCertain(const Condition& condition) {
  Condition asked{resolve(condition.value), condition.test};
  if (!usesCount(asked.value))
    return decide(asked, false);
  return facts().proves(asked) || (asked.test == Condition::Test::NonNegative && decide({guards_.least(asked.value)}));
}

bool Trace::decide(const Condition& condition, bool otherwise) {
  Condition asked{resolve(condition.value), condition.test};
  if (usesCount(asked.value)) {
    if (!facts().proves(asked.negated()) && !isCertain(asked))
      refuse("cannot tell whether {}, because that depends on how many elements a mask kept; tensors that must agree "
             "in size need the same mask",
             asked);
    return !facts().proves(asked.negated());
  }
  std::optional<std::int64_t> value = example(asked.value);
  bool answer = value ? asked.passes(*value) : facts().proves(asked) || (otherwise && !facts().proves(asked.negated()));
  Condition known = answer ? asked : asked.negated();
  if (known.test != Condition::Test::Zero || !solve(known.value))
    guards_.assume(known);
  return answer;
}

std::string Trace::describe(const Shape& shape) const {
  Shape shown;
  for (const Size& size : shape)
    shown.push_back(example(size) ? Size(*example(size)) : resolve(size));
  return toString(shown);
}

std::string Trace::describe(const Tensor& tensor) const {
  return tensor.state().cell() ? fmt::format("{}{}", tensor.dtype(), describe(tensor.shape()))
                               : fmt::format("a scalar {}", tensor.dtype());
}

Scope::Scope(std::string_view op, std::optional<std::source_location> location)
    : trace_(Trace::current()), outermost_(trace_.op_.empty()) {
  if (!outermost_)
    return;
  if (++trace_.calls_ > dialect::maxProgramOps)
    fail("{}: a program may have {} ops; call a compiled function in a loop rather than loop inside it", op,
         dialect::maxProgramOps);
  std::pair<std::string, unsigned> place =
      location ? std::pair(location->file_name(), location->line()) : std::pair("", 0U);
  if (trace_.locator_)
    place = trace_.locator_();
  if (!place.first.empty())
    trace_.location_ = mlir::FileLineColLoc::get(trace_.context(), place.first, place.second, 0);
  trace_.location_ = mlir::NameLoc::get(trace_.builder_.getStringAttr(op), trace_.location_);
  trace_.op_ = op;
}

Scope::~Scope() {
  if (!outermost_)
    return;
  trace_.op_ = {};
  trace_.location_ = trace_.builder_.getUnknownLoc();
}

bool decide(const Condition& condition, bool otherwise) { return Trace::current().decide(condition, otherwise); }

std::int64_t specialise(const Size& size) {
  if (size.isConstant())
    return size.constant();
  Trace& trace = Trace::current();
  std::optional<std::int64_t> value = trace.example(size);
  if (trace.usesCount(size))
    trace.refuse("needs the value of {}, which depends on data and is known only on the device", size);
  if (!value)
    trace.refuse("needs the value of {}, but the program has no example sizes", size);
  trace.decide(same(size, *value));
  return *value;
}

std::string describe(const Size& size) {
  Trace* trace = Trace::currentOrNull();
  std::optional<std::int64_t> value = trace ? trace->example(size) : std::nullopt;
  return toString(value ? Size(*value) : size);
}

} // namespace weft
