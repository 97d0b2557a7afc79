#include "tests/emulator/grid.h"

#include "tests/emulator/memory.h"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

namespace weft::emulator {
namespace {

namespace context = boost::context;

constexpr unsigned warpSize = 32;
constexpr std::size_t residentBlocks = 4;
/// Rounds in which threads do nothing but poll memory before the launch counts as hung.
constexpr int patience = 20000;

/// One use of a barrier or of a warp-wide operation.
struct Meeting {
  unsigned arrivals = 0;
  std::uint32_t lanes = 0;
  std::array<std::uint32_t, warpSize> values{};
  bool complete = false;
};

struct Block {
  unsigned index;
  std::unique_ptr<void, bool (*)(void*)> shared{nullptr, release};
  std::vector<context::fiber> threads = {};
  std::vector<std::uint32_t> exitedLanes = {};
  unsigned exited = 0;
  std::map<std::pair<int, std::uint32_t>, std::shared_ptr<Meeting>> meetings = {};
};

struct Grid {
  const Launch& launch;
  std::string fault = {};
  std::list<Block>* resident = nullptr;
  Block* block = nullptr;
  unsigned thread = 0;
  context::fiber scheduler = {};
  bool progressed = false, polled = false;
};

Grid* grid = nullptr;

std::mt19937& generator() {
  static std::mt19937 instance(1); // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  return instance;
}

std::vector<unsigned> shuffled(unsigned count) {
  std::vector<unsigned> order(count);
  std::ranges::iota(order, 0);
  std::ranges::shuffle(order, generator());
  return order;
}

void yield() { grid->scheduler = std::move(grid->scheduler).resume(); }

/// Joins the meeting under a key and waits until `isComplete` says that everyone has come.
template <class Arrive, class IsComplete>
std::shared_ptr<Meeting> attend(Block& host, std::pair<int, std::uint32_t> key, Arrive arrive, IsComplete isComplete) {
  auto& meetings = host.meetings;
  if (!meetings.contains(key))
    meetings[key] = std::make_shared<Meeting>();
  std::shared_ptr<Meeting> meeting = meetings[key];
  arrive(*meeting);
  grid->progressed = true;
  while (!meeting->complete && !isComplete(*meeting))
    yield();
  if (!std::exchange(meeting->complete, true))
    meetings.erase(key);
  grid->progressed = true;
  return meeting;
}

Block* clusterMate(unsigned rank) {
  unsigned index = grid->block->index - grid->block->index % grid->launch.kernel.clusterBlocks + rank;
  auto found = std::ranges::find(*grid->resident, index, &Block::index);
  return found == grid->resident->end() || rank >= grid->launch.kernel.clusterBlocks ? nullptr : &*found;
}

Block start(unsigned index) {
  const Launch& launch = grid->launch;
  Block block{index};
  if (std::size_t bytes = launch.kernel.staticSharedBytes + launch.dynamicSharedBytes)
    block.shared.reset(allocate(bytes));
  return block;
}

void runStraight() {
  std::vector<unsigned> threads = shuffled(grid->launch.threads);
  for (unsigned index : shuffled(grid->launch.blocks)) {
    Block block = start(index);
    grid->block = &block;
    for (unsigned thread : threads) {
      grid->thread = thread;
      grid->launch.kernel.entry(grid->launch.parameters);
    }
  }
}

/// Stacks with a guard page, kept for reuse. A long kernel's frame is large, but pages cost nothing until touched.
class Stacks {
public:
  static context::stack_context allocate() {
    constexpr std::size_t bytes = 4 << 20;
    if (idle().empty())
      return context::protected_fixedsize_stack(bytes).allocate();
    context::stack_context stack = idle().back();
    idle().pop_back();
    return stack;
  }
  static void deallocate(const context::stack_context& stack) { idle().push_back(stack); }

private:
  static std::vector<context::stack_context>& idle() {
    static std::vector<context::stack_context> stacks;
    return stacks;
  }
};

void addFibers(Block& block) {
  unsigned threads = grid->launch.threads;
  block.exitedLanes.resize((threads + warpSize - 1) / warpSize);
  if (threads % warpSize)
    block.exitedLanes.back() = ~0U << threads % warpSize;
  for (unsigned thread = 0; thread < threads; ++thread)
    block.threads.emplace_back(std::allocator_arg, Stacks(), [&block, thread](context::fiber&& scheduler) {
      grid->scheduler = std::move(scheduler);
      grid->launch.kernel.entry(grid->launch.parameters);
      ++block.exited;
      block.exitedLanes[thread / warpSize] |= 1U << thread % warpSize;
      grid->progressed = true;
      return std::move(grid->scheduler);
    });
}

void runInterleaved() {
  unsigned cluster = grid->launch.kernel.clusterBlocks;
  std::vector<unsigned> waiting = shuffled(grid->launch.blocks / cluster);
  // A hung kernel's fibers cannot be unwound through its code, so its blocks are never freed.
  auto resident = std::make_unique<std::list<Block>>();
  grid->resident = resident.get();
  for (int idleRounds = 0; !waiting.empty() || !resident->empty();) {
    for (; resident->size() < residentBlocks && !waiting.empty(); waiting.pop_back())
      for (unsigned rank = 0; rank < cluster; ++rank)
        addFibers(resident->emplace_back(start(waiting.back() * cluster + rank)));
    grid->progressed = grid->polled = false;
    for (unsigned position : shuffled(resident->size())) {
      grid->block = &*std::next(resident->begin(), position);
      for (unsigned thread : shuffled(grid->launch.threads))
        if (context::fiber& fiber = grid->block->threads[thread]) {
          grid->thread = thread;
          fiber = std::move(fiber).resume();
        }
    }
    idleRounds = grid->progressed ? 0 : idleRounds + 1;
    if (idleRounds > (grid->polled ? patience : 0)) {
      thread::fault("every thread is waiting for another");
      std::ignore = resident.release();
      return;
    }
    resident->remove_if([](const Block& block) { return block.exited == grid->launch.threads; });
  }
}

} // namespace

std::string run(const Launch& launch) {
  Grid state{launch};
  grid = &state;
  launch.kernel.waits ? runInterleaved() : runStraight();
  grid = nullptr;
  return state.fault;
}

const Launch& thread::launch() { return grid->launch; }
unsigned thread::index() { return grid->thread; }
unsigned thread::block() { return grid->block->index; }
char* thread::sharedMemory() { return static_cast<char*>(grid->block->shared.get()); }

void thread::barrier(unsigned id, unsigned count) {
  attend(
      *grid->block, {-1, id}, [&](Meeting&) { arrive(id, count); },
      [&](const Meeting& meeting) {
        return meeting.arrivals >= (count ? count : launch().threads - grid->block->exited);
      });
}

void thread::arrive(unsigned id, unsigned count) {
  auto& meetings = grid->block->meetings;
  std::shared_ptr<Meeting> meeting = meetings.try_emplace({-1, id}, std::make_shared<Meeting>()).first->second;
  if (++meeting->arrivals == count) {
    meeting->complete = true;
    meetings.erase({-1, id});
  }
  progress();
}

void thread::clusterBarrier() {
  Block* first = clusterMate(0);
  if (!first)
    return fault("a block left its cluster before a barrier");
  attend(
      *first, {-2, 0}, [](Meeting& meeting) { ++meeting.arrivals; },
      [](const Meeting& meeting) { return meeting.arrivals == launch().threads * launch().kernel.clusterBlocks; });
}

char* thread::inBlock(const char* address, unsigned rank) {
  Block* mate = clusterMate(rank);
  return mate ? static_cast<char*>(mate->shared.get()) + (address - sharedMemory()) : nullptr;
}

std::array<std::uint32_t, 32> thread::meet(std::uint32_t mask, std::uint32_t value) {
  unsigned warp = index() / warpSize, lane = index() % warpSize;
  if (!(mask >> lane & 1))
    fault("a lane took part in a warp operation whose mask leaves it out");
  auto arrive = [&](Meeting& meeting) {
    meeting.lanes |= 1U << lane;
    meeting.values[lane] = value;
  };
  return attend(*grid->block, {warp, mask}, arrive,
                [&](const Meeting& meeting) { return (mask & ~meeting.lanes & ~grid->block->exitedLanes[warp]) == 0; })
      ->values;
}

void thread::pause() {
  grid->polled = true;
  yield();
}

void thread::idle() { yield(); }
void thread::progress() { grid->progressed = true; }

void thread::fault(const std::string& message) {
  if (grid->fault.empty())
    grid->fault = fmt::format("{} (block {}, thread {})", message, block(), index());
}

} // namespace weft::emulator
