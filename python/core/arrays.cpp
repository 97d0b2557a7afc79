#include "python/core/arrays.h"

#include "ir/fail.h"
#include "python/core/dlpack.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <unordered_map>

namespace weft::python {
namespace {

nb::object frameworks() { return nb::module_::import_("weft._frameworks"); }

nb::object toTuple(std::span<const std::int64_t> values) {
  nb::object tuple = nb::steal(PyTuple_New(std::ssize(values)));
  for (Py_ssize_t i = 0; i < std::ssize(values); ++i)
    PyTuple_SetItem(tuple.ptr(), i, PyLong_FromLongLong(values[i]));
  return tuple;
}

/// References that are held for the life of the process, and so are never released after Python has shut down.
nb::handle forever(nb::object object) { return object.release(); }

class Numpy final : public Framework {
public:
  Buffer borrow(nb::handle object, std::optional<Stream>& /*stream*/, nb::object& /*keep*/) override {
    auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
    Buffer buffer = Buffer::dense(PyArray_DATA(array), dtypeOf(PyArray_DESCR(array)),
                                  {PyArray_DIMS(array), static_cast<std::size_t>(PyArray_NDIM(array))});
    buffer.readOnly = !PyArray_ISWRITEABLE(array);
    if (PyArray_ISBYTESWAPPED(array))
      fail("a NumPy array is not in this machine's byte order; convert it with astype");
    if (PyArray_IS_C_CONTIGUOUS(array))
      return buffer;
    for (int axis = 0; axis < buffer.rank; ++axis) {
      buffer.strides[axis] = PyArray_STRIDE(array, axis) / bytesOf(buffer.dtype);
      if (buffer.sizes[axis] > 1 && PyArray_STRIDE(array, axis) % bytesOf(buffer.dtype) != 0)
        fail("a NumPy array's strides are not whole elements, as happens with a field of a structured array; copy it");
    }
    return buffer;
  }

  nb::object allocate(Buffer& result) override {
    Array array = weft::allocate(result.dtype, result.shape());
    result.data = array.data;
    return wrap(array);
  }

  nb::object wrap(Array array) {
    nb::handle& type = types_[static_cast<int>(array.dtype)];
    if (!type)
      type = forever(frameworks().attr("numpy_dtype")(std::string(info(array.dtype).numpyName)));
    for (std::int64_t& stride : array.strides)
      stride *= bytesOf(array.dtype);
    nb::capsule owner(new std::shared_ptr<void>(array.owner),
                      [](void* held) noexcept { delete static_cast<std::shared_ptr<void>*>(held); });
    nb::object result = nb::steal(
        PyArray_NewFromDescr(&PyArray_Type, reinterpret_cast<PyArray_Descr*>(type.inc_ref().ptr()), array.rank,
                             array.sizes.data(), array.strides.data(), array.data, NPY_ARRAY_WRITEABLE, nullptr));
    if (!result || PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(result.ptr()), owner.release().ptr()) != 0)
      throw nb::python_error();
    return result;
  }

private:
  DType dtypeOf(PyArray_Descr* type) {
    if (auto found = dtypes_.find(type->type_num); found != dtypes_.end())
      return found->second;
    auto name = nb::cast<std::string>(nb::handle(reinterpret_cast<PyObject*>(type)).attr("name"));
    std::optional<DType> dtype = parseDType(name);
    if (!dtype)
      fail("NumPy's {} is not one of Weft's dtypes", name);
    return dtypes_[type->type_num] = *dtype;
  }

  std::unordered_map<int, DType> dtypes_;
  std::array<nb::handle, dtypeTable.size()> types_;
};

/// `weft.Array`, which lives on the default stream.
class Own final : public Framework {
public:
  Buffer borrow(nb::handle object, std::optional<Stream>& stream, nb::object& /*keep*/) override {
    stream = nullptr;
    return *nb::inst_ptr<Array>(object);
  }

  nb::object allocate(Buffer& result) override {
    Array array = weft::allocate(result.dtype, result.shape(), result.device);
    result.data = array.data;
    return nb::cast(std::move(array));
  }
};

/// Any framework, through its Python adapter.
class Adapted : public Framework {
public:
  explicit Adapted(nb::handle adapter) : adapter_(adapter) {}

  Buffer borrow(nb::handle array, std::optional<Stream>& stream, nb::object& keep) override {
    if (!stream)
      stream = PyLong_AsVoidPtr(adapter_.attr("stream")(array).ptr());
    keep = adapter_.attr("export")(array, reinterpret_cast<std::uintptr_t>(*stream));
    Buffer buffer = dlpack::fromCapsule(keep);
    buffer.readOnly |= !nb::cast<bool>(adapter_.attr("writable"));
    return buffer;
  }

  nb::object allocate(Buffer& result) override {
    nb::object made = adapter_.attr("empty")(toTuple(result.shape()), std::string(info(result.dtype).numpyName),
                                             toString(result.device));
    result.data = PyLong_AsVoidPtr(nb::object(made[1]).ptr());
    return made[0];
  }

  nb::object finish(nb::object result) override { return adapter_.attr("finish")(result); }
  void wrote(nb::handle array) override { adapter_.attr("wrote")(array); }

protected:
  nb::handle adapter() const { return adapter_; }

private:
  nb::handle adapter_;
};

/// PyTorch, through DLPack's exchange table.
class Torch final : public Adapted {
public:
  Torch(nb::handle adapter, const dlpack::ExchangeApi& api)
      : Adapted(adapter), api_(api), isNeg_(forever(adapter.attr("is_neg"))), isConj_(forever(adapter.attr("is_conj"))),
        allocators_{forever(adapter.attr("allocator")("cpu")), forever(adapter.attr("allocator")("cuda"))} {}

  Buffer borrow(nb::handle array, std::optional<Stream>& stream, nb::object& keep) override {
    Buffer buffer = dlpack::toBuffer(look(array));
    if (!stream && buffer.device.isCuda() &&
        api_.currentStream(WEFT_CUDA, buffer.device.ordinal, &stream.emplace()) != 0)
      throw nb::python_error();
    // DLPack has no word for a gradient, or for a negation or conjugation that PyTorch has yet to apply.
    bool lazy = isNeg_(array).is(Py_True) || (isComplex(buffer.dtype) && isConj_(array).is(Py_True));
    if (!lazy && !(nb::getattr(array, requiresGrad_).is(Py_True) && isGradEnabled_().is(Py_True)))
      return buffer;
    keep = adapter().attr("plain")(array);
    buffer = dlpack::toBuffer(look(keep));
    buffer.readOnly = lazy;
    return buffer;
  }

  nb::object allocate(Buffer& result) override {
    nb::handle allocator = allocators_[result.device.isCuda() ? 1 : 0],
               &dtype = dtypes_[static_cast<int>(result.dtype)];
    if (allocator.is_none())
      return Adapted::allocate(result);
    if (!dtype)
      dtype = forever(adapter().attr("torch").attr(std::string(info(result.dtype).numpyName).c_str()));
    nb::object made = allocator(toTuple(result.shape()), toTuple(std::span(result.strides).first(result.rank)), dtype);
    dlpack::Tensor tensor = look(made);
    result.data = tensor.data;
    // That allocator takes no device, and uses the current one.
    return !result.device.isCuda() || tensor.device.device_id == result.device.ordinal ? made
                                                                                       : Adapted::allocate(result);
  }

  nb::object finish(nb::object result) override { return result; }
  bool lendsScratch() const override { return true; }

private:
  dlpack::Tensor look(nb::handle array) const {
    dlpack::Tensor tensor{};
    if (api_.borrow(array.ptr(), &tensor) != 0)
      fail("a tensor of this kind cannot be passed: {}", nb::str(nb::python_error().value()).c_str());
    return tensor;
  }

  const dlpack::ExchangeApi& api_;
  nb::handle isNeg_, isConj_;
  std::array<nb::handle, 2> allocators_;
  std::array<nb::handle, dtypeTable.size()> dtypes_;
  nb::handle isGradEnabled_ = forever(adapter().attr("torch").attr("is_grad_enabled"));
  nb::handle requiresGrad_ = PyUnicode_InternFromString("requires_grad");
};

Numpy& numpyFramework() {
  static auto* framework = new Numpy;
  return *framework;
}

Framework* discover(nb::handle object) {
  nb::handle type = object.type();
  nb::object adapter = frameworks().attr("adapter_for")(type);
  if (PyArray_Check(object.ptr()))
    return &numpyFramework();
  if (nb::isinstance<Array>(object))
    return new Own;
  if (adapter.is_none())
    return nullptr;
  const dlpack::ExchangeApi* api = nb::hasattr(adapter, "allocator") ? dlpack::exchangeApiOf(type) : nullptr;
  return api ? new Torch(forever(adapter), *api) : new Adapted(forever(adapter));
}

} // namespace

Framework& Framework::numpy() { return numpyFramework(); }

Framework* Framework::of(nb::handle object) {
  static auto* byType = new std::unordered_map<PyObject*, Framework*>;
  if (auto found = byType->find(object.type().ptr()); found != byType->end())
    return found->second;
  Framework* framework = discover(object);
  return (*byType)[object.type().inc_ref().ptr()] = framework;
}

std::optional<Scalar> numberOf(nb::handle object) {
  PyObject* raw = object.ptr();
  if (PyFloat_Check(raw))
    return PyFloat_AsDouble(raw);
  if (PyLong_CheckExact(raw)) {
    int overflow = 0;
    std::int64_t value = PyLong_AsLongLongAndOverflow(raw, &overflow);
    return overflow ? std::nullopt : std::optional(Scalar(value));
  }
  if (PyComplex_Check(raw))
    return std::complex(PyComplex_RealAsDouble(raw), PyComplex_ImagAsDouble(raw));
  nb::object item = PyArray_IsScalar(raw, Generic) ? object.attr("item")() : nb::object();
  return item && !item.type().is(object.type()) ? numberOf(item) : std::nullopt;
}

void bindArrays(nb::module_& module) {
  if (_import_array() != 0)
    throw nb::python_error();
  nb::class_<Array>(module, "Array")
      .def_prop_ro("shape",
                   [](const Array& array) {
                     return nb::borrow<nb::typed<nb::tuple, int, nb::ellipsis>>(toTuple(array.shape()));
                   })
      .def_prop_ro("dtype_name", [](const Array& array) { return std::string(info(array.dtype).numpyName); })
      .def_prop_ro("device", [](const Array& array) { return toString(array.device); })
      .def_prop_ro("pointer", [](const Array& array) { return reinterpret_cast<std::uintptr_t>(array.data); })
      .def("numpy",
           [](const Array& array) {
             return numpyFramework().wrap(array.device.isCuda() ? copyTo(array, Device::cpu()) : array);
           })
      .def("start",
           [](Array array, const std::vector<std::int64_t>& shape) {
             std::ranges::transform(
                 shape, array.shape(), array.sizes.begin(),
                 [](std::int64_t wanted, std::int64_t size) { return std::clamp<std::int64_t>(wanted, 0, size); });
             return array;
           })
      .def("capsule", &dlpack::toCapsule);
  module.def("empty", [](const std::vector<std::int64_t>& shape, const std::string& dtype, const std::string& device) {
    return allocate(parseDType(dtype).value(), shape, Device::parse(device));
  });
  module.def("copy_to", [](nb::handle object, const std::string& device) {
    Framework* framework = Framework::of(object);
    if (!framework)
      fail("expected an array, not {}", nb::type_name(object.type()).c_str());
    nb::object keep;
    std::optional<Stream> stream;
    Buffer source = framework->borrow(object, stream, keep);
    if (stream.value_or(nullptr))
      synchronize(source.device);
    return copyTo(source, device.empty() ? source.device : Device::parse(device));
  });
}

} // namespace weft::python
