#pragma once

#include "ir/binder.h"
#include "ir/plan.h"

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

} // namespace weft::runtime
