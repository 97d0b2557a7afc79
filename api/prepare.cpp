// Finds every variant that a range of sizes needs. Each variant's guards say which calls it serves, so what is left of
// a region of sizes once one of its points has been compiled is a few more regions, each with one guard turned round.

#include <weft/files.h>

#include "api/compiler.h"
#include "api/reproducer.h"
#include "codegen/backend.h"
#include "ir/fail.h"
#include "ir/solver.h"
#include "runtime/cache.h"
#include "runtime/call.h"
#include "runtime/engine.h"
#include "runtime/ptx_compiler.h"
#include "runtime/thread_pool.h"

#include <future>

namespace weft {
namespace {

using Region = std::vector<Condition>;

constexpr std::size_t maxVariants = 2048;
constexpr std::int64_t maxSize = std::int64_t{1} << 48;

/// Fills in the sizes that were left out, and makes all of them requirements.
void setRanges(Plan& plan, const SizeRanges& given) {
  Signature& signature = plan.signature;
  std::vector<std::string> symbols = signature.symbols();
  for (const auto& [name, range] : given) {
    if (!llvm::is_contained(symbols, name))
      fail("{} has no size named {}; it has: {}", signature.name, name, fmt::join(symbols, ", "));
    if (range.low > range.high || range.low < -maxSize || range.high > maxSize)
      fail("{} = {}: a range goes upwards, and stays within {} of zero", name, range, maxSize);
  }
  plan.ranges = given;
  for (const std::string& name : symbols) {
    auto argument =
        llvm::find_if(signature.arguments, [&](const Parameter& p) { return p.isSymbol() && p.name == name; });
    bool isScalar = argument != signature.arguments.end();
    if (!isScalar)
      plan.ranges.emplace(name, signature.exampleSizes.emplace(name, Signature::defaultSize).first->second);
    if (!plan.ranges.contains(name))
      continue;
    auto [low, high] = plan.ranges[name];
    Size size = Size::symbol(name);
    signature.requirements.insert(signature.requirements.begin(), {atLeast(size, low), atLeast(high, size)});
    if (isScalar && argument->example)
      signature.exampleSizes[name] = std::exchange(argument->example, std::nullopt)->integer();
    std::int64_t& example = signature.exampleSizes.emplace(name, isScalar ? 1 : Signature::defaultSize).first->second;
    example = std::clamp(example, low, high);
  }
}

class Coverage {
public:
  Coverage(Plan& plan, codegen::Request request) : plan_(plan), request_(std::move(request)), box_(plan.ranges) {
    for (const std::string& symbol : plan.signature.symbols())
      box_.try_emplace(symbol, INT64_MIN, INT64_MAX);
    whole_ = plan.signature.requirements;
    for (const Parameter& buffer : plan.signature.buffers())
      for (const Size& size : buffer.shape)
        whole_.push_back(atLeast(size, 0));
    if (!findPoint(box_, whole_))
      fail("{}: no sizes in the ranges meet the program's requirements, {}", plan.signature.name,
           fmt::join(whole_, ", "));
  }

  void add(bool general) {
    request_.isGeneral = general;
    request_.layouts.clear();
    bool canBeOdd = false;
    for (const Parameter& buffer : plan_.signature.buffers()) {
      Layout dense = buffer.isScalar ? Layout() : Layout::dense(buffer.shape.size(), request_.target.isCuda());
      request_.layouts.push_back(general ? Layout::general(buffer.shape.size()) : dense);
      canBeOdd |= request_.layouts.back() != dense;
    }
    for (std::vector<Region> open{whole_}; !open.empty() && canBeOdd == general;)
      open = cover(open);
  }

  std::int64_t largestWorkspace() const {
    std::int64_t largest = 0;
    // Variants are found from small sizes upwards.
    for (const Variant& variant : llvm::reverse(plan_.variants)) {
      Size bytes = workspaceFor(variant.scratchBytes);
      for (const auto& [name, range] : box_)
        if (bytes.uses(name) && !plan_.ranges.contains(name))
          fail("{}: the workspace grows with {}, so that needs a range", plan_.signature.name, name);
      Region region = whole_;
      llvm::append_range(region, variant.guards);
      largest = largestValue(bytes, box_, region, largest);
    }
    return largest;
  }

private:
  using Outcome = std::variant<Variant, Plan::Refusal>;

  /// Compiles one point of each region, several at a time, and returns what is left of them.
  std::vector<Region> cover(const std::vector<Region>& regions) {
    std::vector<Region> rest;
    for (auto next = regions.begin(); next != regions.end();) {
      std::vector<std::tuple<const Region*, SymbolValues, std::future<Outcome>>> jobs;
      for (; next != regions.end() && std::ssize(jobs) < runtime::threadCount(); ++next)
        if (std::optional<SymbolValues> point = findPoint(box_, *next); point && guardsAt(*point))
          subtract(*next, *guardsAt(*point), rest);
        else if (point)
          jobs.emplace_back(&*next, *point, std::async(std::launch::async, [this, point] { return compile(*point); }));
      for (auto& [region, point, job] : jobs) {
        if (Outcome outcome = job.get(); !guardsAt(point))
          keep(std::move(outcome));
        if (!guardsAt(point))
          bug("a variant of {} refuses the call that it was made for", plan_.signature.name);
        subtract(*region, *guardsAt(point), rest);
      }
    }
    return rest;
  }

  static void subtract(Region region, const Region& guards, std::vector<Region>& rest) {
    for (const Condition& guard : guards)
      if (!llvm::is_contained(region, guard)) {
        rest.emplace_back(region).push_back(guard.negated());
        region.push_back(guard);
      }
  }

  /// Those of the variant or the refusal that is known for a point, or null.
  const Region* guardsAt(const SymbolValues& point) const {
    for (const Variant& variant : plan_.variants)
      if (variant.isGeneral == request_.isGeneral && allHold(variant.guards, point))
        return &variant.guards;
    for (const Plan::Refusal& refusal : plan_.refusals)
      if (allHold(refusal.guards, point))
        return &refusal.guards;
    return nullptr;
  }

  void keep(Outcome outcome) {
    if (plan_.variants.size() + plan_.refusals.size() == maxVariants)
      fail("{}: the ranges need more than {} variants; narrow them or fix some sizes", plan_.signature.name,
           maxVariants);
    if (auto* variant = std::get_if<Variant>(&outcome))
      plan_.variants.push_back(std::move(*variant));
    else
      plan_.refusals.push_back(std::get<Plan::Refusal>(outcome));
  }

  Outcome compile(const SymbolValues& point) const {
    codegen::Request request = request_;
    request.example = point;
    for (const std::string& stride : runtime::Call::symbolsOf(Binder(plan_.signature)))
      request.example.emplace(stride, 1);
    try {
      Variant variant = api::reproducing(plan_.signature, request, codegen::compile).variant;
      ++runtime::counters().compiles;
      if (request.target.isCuda() && !variant.launches.empty())
        assemble(variant.image);
      return variant;
    } catch (const codegen::Refused& refused) {
      return Plan::Refusal{refused.guards, refused.what()};
    }
  }

  void assemble(Image& image) const {
    const Target& target = request_.target;
    bool isHere = cudaDeviceCount() > 0 && targetOf(Device::cuda()).sm == target.sm;
    if (auto cubin = isHere ? runtime::assemble(image.bytes, target) : api::assembleWithToolkit(image.bytes, target))
      image.source = std::exchange(image.bytes, *cubin);
  }

  Plan& plan_;
  codegen::Request request_;
  SizeRanges box_;
  Region whole_;
};

} // namespace

Prepared Function::prepare(const SizeRanges& ranges, const Target& target) const {
  Plan plan{.variants = {}, .signature = signature(), .target = target};
  if (!target.isCuda() && !levelOf(target))
    plan.target = codegen::cpuLevelTarget(std::max(runtime::cpuLevel(), 2));
  setRanges(plan, ranges);
  codegen::Request request = api::requestFor(program(), plan.target);
  // Messages in the plan name the program's lines.
  std::string key = fingerprint(fmt::format("{} {} {}", api::cacheKey(program(), request), plan.ranges, request.text));
  if (Plan stored = runtime::loadCached(key); !stored.variants.empty()) {
    ++runtime::counters().diskHits;
    stored.target = plan.target;
    return Prepared(std::move(stored));
  }

  Coverage coverage(plan, request);
  coverage.add(false);
  if (plan.variants.empty())
    fail("{}", plan.refusals.at(0).example);
  coverage.add(true);
  plan.largestWorkspace = coverage.largestWorkspace();
  runtime::storeInCache(key, plan);
  return Prepared(std::move(plan));
}

} // namespace weft
