// The warm path of a call from Python: find the trace, borrow the arrays, allocate the results, run.

#include <weft/weft.h>

#include "ir/fail.h"
#include "python/core/arrays.h"
#include "python/core/bindings.h"
#include "python/core/trees.h"

#include <boost/container/small_vector.hpp>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <deque>

namespace weft::python {
namespace {

template <class T, std::size_t N = 8> using Few = boost::container::small_vector<T, N>;

/// Stands for an array in the tree that a trace returns: one of the program's results, or one of its arguments.
struct Slot {
  std::size_t index;
  bool isArgument;
};

/// One call's arguments, taken apart.
class Leaves {
public:
  Leaves(const nb::args& positional, const nb::kwargs& named) {
    auto onShape = [&](nb::handle part) { key.push_back(nb::borrow(part)); };
    auto onLeaf = [&](nb::handle leaf) { add(leaf); };
    for (nb::handle argument : positional)
      walkTree(argument, onShape, onLeaf);
    if (!named.empty()) {
      onShape(Py_NotImplemented);
      walkTree(named, onShape, onLeaf);
    }
  }

  /// Arrays and numbers become arguments. Anything else is part of the key, by value.
  void add(nb::handle leaf) {
    Framework* framework = Framework::of(leaf);
    std::optional<Scalar> number = framework ? std::nullopt : numberOf(leaf);
    key.push_back(nb::borrow(framework || number ? leaf.type() : leaf));
    if (framework || number)
      entries.push_back({nb::borrow(leaf), framework, {}, number});
  }

  /// Borrows the arrays. Results are of the kind of the first array that is not NumPy's, and use its stream.
  void borrow() {
    arguments.clear();
    for (Entry& entry : entries) {
      if (entry.framework && framework == &Framework::numpy())
        framework = entry.framework;
      arguments.push_back(entry.number ? Argument(*entry.number) : Argument(borrow(entry)));
    }
  }

  /// Where frameworks work on different streams, each must be done with the arrays before the other starts.
  void waitForOtherStreams() const {
    if (sharedDevice)
      synchronize(*sharedDevice);
  }

  std::span<const Argument> span() const { return {arguments.data(), arguments.size()}; }

  struct Entry {
    nb::object object;
    Framework* framework;
    nb::object keep;
    std::optional<Scalar> number;
  };
  Few<nb::object, 16> key;
  Few<Entry> entries;
  Few<Argument> arguments;
  Framework* framework = &Framework::numpy();
  std::optional<Stream> stream;
  /// The call's workspace, if the framework lent one.
  nb::object scratch;
  /// Set if an array's framework has another stream than the call.
  std::optional<Device> sharedDevice;

private:
  Buffer borrow(Entry& entry) {
    std::optional<Stream> other;
    Buffer buffer = entry.framework->borrow(entry.object, entry.framework == framework ? stream : other, entry.keep);
    if (other && other != stream && buffer.device.isCuda())
      sharedDevice = buffer.device;
    return buffer;
  }
};

struct Traced {
  std::vector<nb::object> key;
  Callable function;
  /// The same, unless that is a plan.
  std::optional<Function> compiler;
  /// What the traced function returned, with a `Slot` for each array.
  nb::object resultTree;
  /// Arrays that the function used without being passed them. They follow the other arguments.
  std::vector<nb::object> captured;

  const Function& source() const {
    if (!compiler)
      fail("{} is a plan, which holds code but no program", function.signature().name);
    return *compiler;
  }
};

bool sameValue(nb::handle a, nb::handle b) { return a.is(b) || (a.type().is(b.type()) && a.equal(b)); }

class Dispatcher {
public:
  nb::object call(const nb::args& positional, const nb::kwargs& named, bool interpret) {
    if (Builder::isActive() && !interpret)
      return self().attr("_inline")(*positional, **named);
    Leaves leaves(positional, named);
    std::vector<Buffer> results;
    std::shared_ptr<const Traced> traced = find(leaves, positional, named, results);

    Few<nb::object> arrays;
    for (Buffer& result : results)
      arrays.push_back(leaves.framework->allocate(result));
    RunOptions options{.stream = leaves.stream.value_or(nullptr)};
    if (leaves.stream && leaves.framework->lendsScratch())
      options.allocator = [&leaves](std::size_t bytes, Device device, Stream /*stream*/) {
        nb::gil_scoped_acquire locked;
        auto count = static_cast<std::int64_t>(bytes);
        Buffer scratch = Buffer::dense(nullptr, DType::U8, {&count, 1}, device);
        leaves.scratch = leaves.framework->allocate(scratch);
        return std::shared_ptr<void>(std::shared_ptr<void>(), scratch.data);
      };
    if (nb::gil_scoped_release unlocked; interpret) {
      traced->source().program().interpret(leaves.span(), results);
    } else {
      leaves.waitForOtherStreams();
      traced->function.run(leaves.span(), results, options);
      leaves.waitForOtherStreams();
    }

    const std::vector<Parameter>& parameters = traced->function.signature().arguments;
    for (std::size_t i = 0; i < parameters.size(); ++i)
      if (parameters[i].written)
        leaves.entries[i].framework->wrote(leaves.entries[i].object);
    if (!traced->function.signature().counts.empty() && nb::cast<bool>(self().attr("_trims")))
      trim(traced->function, leaves, results, arrays);
    for (nb::object& array : arrays)
      array = leaves.framework->finish(std::move(array));
    auto fill = [&](nb::handle leaf) {
      if (!leaf.type().is(slotType))
        return nb::borrow(leaf);
      const Slot& slot = *nb::inst_ptr<Slot>(leaf);
      return slot.isArgument ? leaves.entries[slot.index].object : arrays[slot.index];
    };
    return traced->resultTree.type().is(slotType) ? fill(traced->resultTree) : mapTree(traced->resultTree, fill);
  }

  /// Calls `inspect` with the function that serves these arguments, and the target: the named one, or where they are.
  template <class Inspect>
  auto inspect(const nb::args& positional, const nb::kwargs& named, const std::string& target, Inspect inspect) {
    Leaves leaves(positional, named);
    std::vector<Buffer> results;
    std::shared_ptr<const Traced> traced = find(leaves, positional, named, results);
    auto first = std::ranges::find_if(leaves.arguments, [](const Argument& argument) { return argument.index() == 0; });
    Device device = first == leaves.arguments.end() ? Device::cpu() : std::get<Buffer>(*first).device;
    return inspect(traced->source(), leaves.span(), target.empty() ? targetOf(device) : parseTarget(target));
  }

  /// The type's call slot. Going through a bound method instead would add a third to a warm call.
  static PyObject* invoke(PyObject* self, PyObject* positional, PyObject* named) try {
    static nb::handle none = PyDict_New();
    return nb::cast<Dispatcher&>(nb::handle(self))
        .call(nb::borrow<nb::args>(positional), nb::borrow<nb::kwargs>(named ? named : none), false)
        .release()
        .ptr();
  } catch (nb::python_error& error) {
    error.restore();
    return nullptr;
  } catch (const std::exception& error) {
    PyErr_SetString(dynamic_cast<const Error*>(&error) ? errorType.ptr() : PyExc_RuntimeError, error.what());
    return nullptr;
  }

  /// Lets the garbage collector see the objects that traces hold, which often refer back to the function.
  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (nb::inst_ready(self))
      for (const auto& traced : nb::inst_ptr<Dispatcher>(self)->traces_) {
        Py_VISIT(traced->resultTree.ptr());
        for (const auto* objects : {&traced->key, &traced->captured})
          for (const nb::object& object : *objects)
            Py_VISIT(object.ptr());
      }
    return 0;
  }
  static int clear(PyObject* self) {
    nb::inst_ptr<Dispatcher>(self)->traces_.clear();
    return 0;
  }

  static inline nb::handle slotType, errorType;

private:
  static constexpr std::size_t maxTraces = 256;

  nb::object self() { return nb::find(this); }

  void trim(const Callable& function, const Leaves& leaves, std::vector<Buffer>& results, Few<nb::object>& arrays) {
    if (nb::gil_scoped_release unlocked; true)
      function.trim(leaves.span(), results, leaves.stream.value_or(nullptr));
    for (std::size_t i = 0; i < results.size(); ++i)
      if (function.signature().results[i].counted)
        arrays[i] = self().attr("_trim")(arrays[i], std::vector(results[i].shape().begin(), results[i].shape().end()));
  }

  static bool serves(const Traced& traced, Leaves& leaves, std::size_t passed, std::vector<Buffer>& results) {
    if (leaves.entries.size() > passed || !traced.captured.empty() || leaves.arguments.size() != passed) {
      leaves.entries.resize(passed);
      for (const nb::object& array : traced.captured)
        leaves.entries.push_back({array, Framework::of(array), {}, {}});
      leaves.borrow();
    }
    return traced.function.accepts(leaves.span(), results);
  }

  std::shared_ptr<const Traced> find(Leaves& leaves, const nb::args& positional, const nb::kwargs& named,
                                     std::vector<Buffer>& results) {
    std::size_t passed = leaves.entries.size();
    // By index, and holding each trace: comparing keys can run Python code, and so let another thread add one.
    for (std::size_t i = 0; i < traces_.size(); ++i) // NOLINT(modernize-loop-convert)
      if (std::shared_ptr<const Traced> traced = traces_[i];
          std::ranges::equal(traced->key, leaves.key, sameValue) && serves(*traced, leaves, passed, results))
        return traced;

    nb::object made = self().attr("_trace")(positional, nb::steal(PyDict_Copy(named.ptr())));
    auto compiler =
        nb::isinstance<Program>(made[0]) ? std::optional(Function(nb::cast<Program>(made[0]))) : std::nullopt;
    auto traced = std::make_shared<Traced>(std::vector(leaves.key.begin(), leaves.key.end()),
                                           compiler ? Callable(*compiler) : Callable(nb::cast<Prepared>(made[0])),
                                           compiler, made[1], nb::cast<std::vector<nb::object>>(made[2]));
    if (!serves(*traced, leaves, passed, results))
      traced->function.describeResults(leaves.span());
    traces_.push_front(traced);
    if (traces_.size() > maxTraces)
      traces_.pop_back();
    return traced;
  }

  std::deque<std::shared_ptr<const Traced>> traces_;
};

} // namespace

void bindDispatcher(nb::module_& module) {
  using Arguments = std::span<const Argument>;
  Dispatcher::slotType = nb::class_<Slot>(module, "Slot").def(nb::init<std::size_t, bool>());
  Dispatcher::errorType = module.attr("Error");
  recordType = nb::class_<Record>(module, "Record").def(nb::init<>());
  static std::array<PyType_Slot, 4> slots{{{Py_tp_call, reinterpret_cast<void*>(&Dispatcher::invoke)},
                                           {Py_tp_traverse, reinterpret_cast<void*>(&Dispatcher::traverse)},
                                           {Py_tp_clear, reinterpret_cast<void*>(&Dispatcher::clear)},
                                           {0, nullptr}}};
  nb::class_<Dispatcher>(module, "Dispatcher", nb::type_slots(slots.data()))
      .def(nb::init<>())
      .def("run_interpreter", [](Dispatcher& self, const nb::args& positional,
                                 const nb::kwargs& named) { return self.call(positional, named, true); })
      .def("program_for",
           [](Dispatcher& self, const nb::args& positional, const nb::kwargs& named) {
             return self.inspect(positional, named, "cpu",
                                 [](const Function& f, Arguments, const Target&) { return f.program(); });
           })
      .def("report_for",
           [](Dispatcher& self, const std::string& target, const nb::args& positional, const nb::kwargs& named) {
             return self.inspect(
                 positional, named, target,
                 [](const Function& f, Arguments arguments, const Target& t) { return f.explain(arguments, t); });
           })
      .def("call_saved_in",
           [](Dispatcher& self, const std::filesystem::path& folder, const nb::args& positional,
              const nb::kwargs& named) {
             return self.inspect(positional, named, "cpu", [&](const Function& f, Arguments arguments, const Target&) {
               return f.saveCall(folder, arguments);
             });
           })
      .def("stage_for", [](Dispatcher& self, const std::string& name, const std::string& target,
                           const nb::args& positional, const nb::kwargs& named) {
        auto stage = static_cast<Stage>(std::ranges::find(stageNames, name) - stageNames.begin());
        if (!std::ranges::contains(stageNames, name))
          fail("unknown stage '{}'; use one of {}", name, fmt::join(stageNames, ", "));
        return self.inspect(positional, named, target, [&](const Function& f, Arguments arguments, const Target& t) {
          return f.dump(arguments, t, {stage})[stage];
        });
      });
  module.def(
      "map_tree",
      [](nb::handle tree, const nb::callable& replace) {
        return mapTree(tree, [&](nb::handle leaf) { return replace(leaf); });
      },
      nb::arg("tree").none(), nb::arg("replace"));
}

} // namespace weft::python
