#pragma once

// Runs a kernel's threads on the host, in an order that no correct kernel can depend on.

#include <array>
#include <cstdint>
#include <string>

namespace weft::emulator {

struct Kernel {
  void (*entry)(void** parameters) = nullptr;
  std::size_t staticSharedBytes = 0;
  /// Whether a thread can wait for another. If not, threads need no fibers.
  bool waits = false;
  unsigned clusterBlocks = 1;
};

struct Launch {
  const Kernel& kernel;
  unsigned blocks, threads;
  std::size_t dynamicSharedBytes;
  void** parameters;
};

/// Returns what went wrong, or nothing.
std::string run(const Launch& launch);

// What the running thread can see and do.
namespace thread {

const Launch& launch();
unsigned index();
unsigned block();
char* sharedMemory();

/// Waits for `count` threads of the block, or with 0 for all that have not exited.
void barrier(unsigned id, unsigned count);
/// Counts as one of those, and goes on.
void arrive(unsigned id, unsigned count);
/// Waits for every thread of the cluster.
void clusterBarrier();
/// The same place in the shared memory of another block of the cluster; null if that block is not running.
char* inBlock(const char* address, unsigned rank);
/// Waits for the warp's lanes in `mask`, and returns the value that each brought.
std::array<std::uint32_t, 32> meet(std::uint32_t mask, std::uint32_t value);
/// Lets other threads and blocks run, as a loop that polls memory must.
void pause();
/// The same for a thread that can go on only once another has called `progress`.
void idle();
void progress();
/// Makes the launch fail. The thread itself runs on.
void fault(const std::string& message);

} // namespace thread
} // namespace weft::emulator
