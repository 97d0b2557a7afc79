#include <weft/files.h>
#include <weft/prepared.h>

#include "formats/plan_file.h"
#include "ir/fail.h"
#include "runtime/variants.h"

namespace weft {
namespace {

struct PreparedState final : Callable::State {
  explicit PreparedState(Plan whole)
      : State(whole.signature, std::make_shared<runtime::Variants>()), plan(std::move(whole)) {}

  Variant supply(const runtime::Call& call) const override {
    const std::string& name = plan.signature.name;
    runtime::engineFor(call.device()).requireTarget(plan.target, name + ": the plan");
    if (const Variant* variant = runtime::choose(plan.variants, binder, call))
      return *variant;
    for (const Plan::Refusal& refusal : plan.refusals)
      if (allHold(refusal.guards, call.example(binder)))
        fail("{}: the plan has no code for these sizes, because the compiler refused ones like them: {}", name,
             refusal.example);
    bug("the plan of {} has no variant for a call within its ranges", name);
  }

  Plan plan;
};

const Plan& planOf(const Callable::State& state) { return static_cast<const PreparedState&>(state).plan; }

} // namespace

static_assert(Prepared::maxBytes == maxPlanBytes);

Prepared::Prepared(Plan plan) : Callable(std::make_shared<PreparedState>(std::move(plan))) {}

Prepared Prepared::load(const std::filesystem::path& path) {
  return decode(readFile(path, maxPlanBytes), path.string());
}

Prepared Prepared::decode(std::string_view bytes, std::string_view fileName) {
  Plan plan = decodePlan(bytes, fileName);
  if (!plan.key.empty())
    fail("{} is an entry of the kernel cache; `weft compile` makes a plan", fileName);
  return Prepared(std::move(plan));
}

bool Prepared::isPlan(std::string_view bytes) { return bytes.starts_with(planMagic); }
void Prepared::save(const std::filesystem::path& path) const { writeFile(path, {encode()}); }
std::string Prepared::encode() const { return encodePlan(planOf(state())); }
const Target& Prepared::target() const { return planOf(state()).target; }
const SizeRanges& Prepared::ranges() const { return planOf(state()).ranges; }
std::int64_t Prepared::largestWorkspace() const { return planOf(state()).largestWorkspace; }
std::size_t Prepared::variantCount() const { return planOf(state()).variants.size(); }

} // namespace weft
