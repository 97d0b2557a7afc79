#include "python/core/trees.h"

#include "ir/fail.h"

namespace weft::python {

void refuseDeepTree() { fail("arguments and results may nest {} deep; does a container hold itself?", maxTreeDepth); }

nb::object mapTree(nb::handle tree, const std::function<nb::object(nb::handle)>& replace, int depth) {
  if (depth > maxTreeDepth)
    refuseDeepTree();
  auto inner = [&](nb::handle item) { return mapTree(item, replace, depth + 1); };
  PyObject* raw = tree.ptr();
  if (PySlice_Check(raw)) {
    nb::object start = inner(tree.attr("start")), stop = inner(tree.attr("stop"));
    return tree.type()(start, stop, inner(tree.attr("step")));
  }
  if (PyDict_Check(raw)) {
    nb::object copy = PyDict_CheckExact(raw) ? nb::dict() : nb::module_::import_("copy").attr("copy")(tree);
    for (nb::handle key : tree)
      copy[key] = inner(tree[key]);
    return copy;
  }
  if (isRecord(tree))
    return tree.type().attr("_of")(inner(tree.attr("_parts")));
  if (!PyTuple_Check(raw) && !PyList_Check(raw))
    return replace(tree);
  nb::list items;
  for (nb::handle item : tree)
    items.append(inner(item));
  bool named = !PyTuple_CheckExact(raw) && nb::hasattr(tree, "_make");
  return named ? tree.attr("_make")(items) : tree.type()(items);
}

} // namespace weft::python
