#include "api/variants.h"

#include <weft/files.h>

#include "ir/fail.h"
#include "runtime/cache.h"
#include "runtime/ptx_compiler.h"

#include <list>

namespace weft::api {
namespace {

/// `WEFT_DUMP_DIR` gets every stage of each variant that the process loads, whether or not it had to be compiled.
void dumpIfAsked(codegen::Request request, const std::string& name, const std::string& key) {
  const char* folder = std::getenv("WEFT_DUMP_DIR");
  if (!folder || !*folder)
    return;
  static constexpr std::array extensions{"mlir", "mlir", "mlir", "mlir", "ll", "ptx", "s"};
  request.dumps = stagesOf(request.target);
  codegen::Compiled compiled = inspect(request);
  std::string stem = name.substr(0, 64);
  std::ranges::replace_if(stem, [](unsigned char c) { return !std::isalnum(c); }, '_');
  std::error_code reportedByWrite;
  std::filesystem::create_directories(folder, reportedByWrite);
  std::string variant = fingerprint(key + compiled.dumps[Stage::Kernel]).substr(0, 8);
  for (const auto& [stage, text] : compiled.dumps)
    writeFile(std::filesystem::path(folder) / fmt::format("{}-{}.{}-{}.{}", stem, variant, static_cast<int>(stage),
                                                          stage, extensions[static_cast<int>(stage)]),
              {text});
}

} // namespace

Counters& counters() {
  static Counters instance;
  return instance;
}

std::shared_ptr<Variants> Variants::of(const Program& program) {
  constexpr std::size_t keptPrograms = 1024;
  struct Recent {
    std::mutex mutex;
    std::list<std::shared_ptr<Variants>> order;
    std::map<std::string, std::list<std::shared_ptr<Variants>>::iterator> byFingerprint;
  };
  static auto* recent = new Recent; // Never destroyed: the driver may be gone by the time statics are.

  std::string key = fingerprint(program.text());
  std::shared_ptr<Variants> evicted;
  std::scoped_lock lock(recent->mutex);
  auto [entry, added] = recent->byFingerprint.try_emplace(key);
  if (added)
    entry->second = recent->order.insert(recent->order.begin(), std::make_shared<Variants>(key));
  recent->order.splice(recent->order.begin(), recent->order, entry->second);
  if (recent->order.size() > keptPrograms) {
    evicted = std::move(recent->order.back());
    recent->byFingerprint.erase(evicted->fingerprint_);
    recent->order.pop_back();
  }
  return *entry->second;
}

codegen::Request requestFor(const Program& program, const Binder& binder, const runtime::Call& call,
                            const Target& target) {
  const char* embed = std::getenv("WEFT_EMBED_LLVM");
  codegen::Request request{program.textWithLocations(), target, {}, {call.layouts().begin(), call.layouts().end()}, {},
                           embed && *embed == '1'};
  for (const std::string& symbol : runtime::Call::symbolsOf(binder))
    request.example.emplace(symbol, call.symbolValues()[request.example.size()]);
  return request;
}

const runtime::Executable* Variants::findLoaded(const runtime::Call& call, Slots& slots) const {
  for (const Node* node = first_; node; node = node->next.get())
    if (node->executable.match(call, slots))
      return &node->executable;
  return nullptr;
}

const runtime::Executable& Variants::find(const Program& program, const Binder& binder, const runtime::Call& call,
                                          Slots& slots) {
  if (const auto* loaded = findLoaded(call, slots))
    return *loaded;
  std::scoped_lock lock(compiling_);
  if (const auto* loaded = findLoaded(call, slots))
    return *loaded;

  Target target = targetOf(call.device());
  codegen::Request request = requestFor(program, binder, call, target);
  std::string key = fingerprint(fmt::format("{} {} {} {} {} {} {}", fingerprint_, buildId(), target.sm,
                                            target.cudaVersion, target.processor, target.features, request.embedLlvm));
  dumpIfAsked(request, program.signature().name, key);

  std::unique_ptr<Node> node;
  auto serves = [&](const Variant& variant) {
    if (variant.layouts != request.layouts)
      return false;
    node = std::make_unique<Node>(runtime::Executable(variant, binder, call.device()));
    return node->executable.match(call, slots);
  };
  if (std::ranges::any_of(runtime::loadCached(key).variants, serves)) {
    ++counters().diskHits;
  } else {
    Variant variant = codegen::compile(request).variant;
    if (target.isCuda() && !variant.launches.empty())
      variant.image.bytes = runtime::assemble(std::move(variant.image.bytes), target);
    if (!serves(variant))
      bug("a variant of {} refuses the call that it was compiled for", program.signature().name);
    ++counters().compiles;
    runtime::addToCache(key, variant);
  }
  node->executable.load();
  node->next = std::move(owner_);
  owner_ = std::move(node);
  first_ = owner_.get();
  return owner_->executable;
}

} // namespace weft::api
