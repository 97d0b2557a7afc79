#pragma once

#include <weft/runtime.h>

#include <nanobind/nanobind.h>

#include <vector>

namespace weft::python {

namespace nb = nanobind;

/// One kind of Python array. NumPy, Weft's own and PyTorch's are read here directly, since every call pays for it;
/// everything else that differs between frameworks is in `weft/_frameworks.py`.
class Framework {
public:
  virtual ~Framework() = default;

  /// Null if objects of this type are not arrays.
  static Framework* of(nb::handle object);
  static Framework& numpy();

  /// `stream` is the one on which the framework would itself work on the array now, and is set unless it has been for
  /// another of that framework's. The memory is valid while the array and `keep` live.
  virtual Buffer borrow(nb::handle array, std::optional<Stream>& stream, nb::object& keep) = 0;
  /// Makes an array as `result` describes and fills in its data pointer.
  virtual nb::object allocate(Buffer& result) = 0;
  /// Turns what `allocate` made into what the caller gets, once the work is queued.
  virtual nb::object finish(nb::object result) { return result; }
  /// Whether a GPU's workspace should come from `allocate` too, so that the framework counts and reuses that memory.
  virtual bool lendsScratch() const { return false; }
  /// Tells the framework that a kernel wrote to the array.
  virtual void wrote(nb::handle /*array*/) {}
};

/// The scalar that a Python or NumPy number stands for. Bools and integers beyond 64 bits are not such numbers.
std::optional<Scalar> numberOf(nb::handle object);

void bindArrays(nb::module_& module);

} // namespace weft::python
