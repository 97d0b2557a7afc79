#pragma once

#include "ir/binder.h"
#include "runtime/replays.h"

namespace weft::runtime {

/// One call's buffers, checked, in the form in which variants are matched and run.
class Call {
public:
  /// Throws if anything does not fit the signature, is on another device, or overlaps something that is written.
  /// Without `results`, the call stands for one whose results are dense and aligned, and cannot be run.
  Call(const Binder& binder, std::span<const Argument> arguments, std::optional<std::span<const Buffer>> results,
       Device otherwise);

  Device device() const { return device_; }
  std::span<const Layout> layouts() const { return {layouts_.data(), layouts_.size()}; }
  /// The values of `symbolsOf(binder)`.
  const Slots& symbolValues() const { return values_; }
  const Scalar& scalar(std::size_t argument) const { return std::get<Scalar>(arguments_[argument]); }
  /// The same by name.
  SymbolValues example(const Binder& binder) const;
  /// Whether a variant is one for buffers like these.
  bool suits(const Variant& variant) const;
  /// Arguments come first, then results. Null for a scalar.
  const Buffer* buffer(std::size_t index) const { return buffers_[index]; }
  void* data(std::size_t buffer) const { return buffers_[buffer] ? buffers_[buffer]->data : nullptr; }

  /// The signature's symbols, then a stride symbol for each axis of each argument and result.
  static std::vector<std::string> symbolsOf(const Binder& binder);

private:
  void checkWrites(const Signature& signature) const;

  std::span<const Argument> arguments_;
  /// Arguments, then results; null for a scalar.
  boost::container::small_vector<const Buffer*, 16> buffers_;
  boost::container::small_vector<Layout, 16> layouts_;
  Slots values_;
  Device device_;
};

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
