#pragma once

// Arguments and results are trees: tuples, lists, dicts, slices and records, nested, with anything else as leaves.

#include <nanobind/nanobind.h>

#include <functional>

namespace weft::python {

namespace nb = nanobind;

/// The base of Weft's own classes that hold arrays. One has a tuple `_parts`, from which its type's `_of` makes
/// another.
struct Record {};
inline nb::handle recordType;
inline bool isRecord(nb::handle object) {
  return PyType_IsSubtype(Py_TYPE(object.ptr()), reinterpret_cast<PyTypeObject*>(recordType.ptr()));
}

inline constexpr int maxTreeDepth = 64;
[[noreturn]] void refuseDeepTree();

/// Visits a tree in order. `onShape` gets the objects that make up its form: container types and dict keys.
template <class OnShape, class OnLeaf> void walkTree(nb::handle tree, OnShape& onShape, OnLeaf& onLeaf, int depth = 0) {
  PyObject* raw = tree.ptr();
  bool isDict = PyDict_Check(raw), isSlice = PySlice_Check(raw);
  bool isSequence = PyTuple_Check(raw) || PyList_Check(raw);
  if (!isDict && !isSlice && !isSequence && !isRecord(tree))
    return onLeaf(tree);
  if (depth > maxTreeDepth)
    refuseDeepTree();
  onShape(tree.type());
  if (isSlice) {
    for (const char* field : {"start", "stop", "step"})
      walkTree(tree.attr(field), onShape, onLeaf, depth + 1);
  } else if (!isDict && !isSequence) {
    walkTree(tree.attr("_parts"), onShape, onLeaf, depth + 1);
  } else {
    for (nb::handle item : tree) {
      if (isDict)
        onShape(item);
      walkTree(isDict ? nb::object(tree[item]) : nb::borrow(item), onShape, onLeaf, depth + 1);
    }
  }
  onShape(Py_Ellipsis);
}

/// A tree of the same form with each leaf replaced, in the order of `walkTree`.
nb::object mapTree(nb::handle tree, const std::function<nb::object(nb::handle)>& replace, int depth = 0);

} // namespace weft::python
