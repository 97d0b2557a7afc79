#pragma once

#include "runtime/call.h"
#include "runtime/replays.h"

namespace weft::runtime {

/// A variant with its sizes compiled to formulas and its code loaded on one device.
class Executable {
public:
  Executable(Variant variant, const Binder& binder, Device device, Queue queue);

  /// If this variant serves the call, returns true and leaves its sizes in `slots`.
  bool match(const Call& call, Slots& slots) const;

  std::int64_t workspaceBytes(const Slots& slots) const { return slots[workspaceBytes_]; }
  /// Returns the number of kernels launched. On a GPU they are only queued.
  int run(const Call& call, const Slots& slots, std::span<const std::uint32_t> faultCodes, void* workspace,
          Queue queue) const;

  /// Positions among the variant's launches, up to but not including `end`.
  struct Range {
    std::size_t first = 0, end = SIZE_MAX;
  };
  /// The same for some of the launches, and never through a graph.
  int launch(const Call& call, const Slots& slots, std::span<const std::uint32_t> faultCodes, void* workspace,
             Queue queue, Range range) const;
  const std::vector<Launch>& launches() const { return variant_.launches; }
  /// Where each scratch buffer starts.
  boost::container::small_vector<std::uint64_t, 16> scratchIn(void* workspace, const Slots& slots) const;

private:
  struct Step {
    int blocks, threads, work;
    std::vector<std::array<int, 3>> tensorMaps = {};
    std::vector<int> arguments;
  };

  Replays::Key keyOf(const Call& call, std::span<const std::uint32_t> faultCodes, void* workspace) const;

  Variant variant_;
  Device device_;
  Engine* engine_;
  Formulas formulas_;
  std::vector<int> guards_, scratchBytes_, scalarSizes_;
  int workspaceBytes_;
  std::vector<Step> steps_;
  std::unique_ptr<Code> code_;
  /// Null where replaying would gain nothing.
  std::unique_ptr<Replays> replays_;
};

} // namespace weft::runtime
