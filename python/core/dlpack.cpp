#include "python/core/dlpack.h"

#include <bit>

namespace weft::python::dlpack {
namespace {

namespace nb = nanobind;

struct Managed {
  static constexpr const char* capsuleName = "dltensor";
  Tensor tensor;
  void* context;
  void (*release)(Managed*);
};

struct Versioned {
  static constexpr const char* capsuleName = "dltensor_versioned";
  static constexpr std::uint64_t readOnly = 1;
  std::uint32_t major = 1, minor = 1;
  void* context;
  void (*release)(Versioned*);
  std::uint64_t flags = 0;
  Tensor tensor;
};

template <class Wrapper> nb::object wrap(const Array& source) {
  auto* array = new Array(source);
  auto* wrapper = new Wrapper();
  wrapper->tensor = toDlpack(*array);
  wrapper->context = array;
  wrapper->release = [](Wrapper* self) {
    delete static_cast<Array*>(self->context);
    delete self;
  };
  // A consumer renames the capsule when it takes over the release.
  return nb::steal(PyCapsule_New(wrapper, Wrapper::capsuleName, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, Wrapper::capsuleName)) {
      auto* unused = static_cast<Wrapper*>(PyCapsule_GetPointer(capsule, Wrapper::capsuleName));
      unused->release(unused);
    }
  }));
}

} // namespace

const ExchangeApi* exchangeApiOf(nb::handle type) {
  constexpr const char* name = "dlpack_exchange_api";
  nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), name))
    return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), name));
  while (api && api->major != 1)
    api = api->older;
  return api && api->borrow ? api : nullptr;
}

Buffer toBuffer(const Tensor& tensor) {
  Buffer buffer = fromDlpack(tensor);
  // CuPy divides a negative stride in bytes as if it were unsigned. Going back through bytes restores the sign.
  int shift = std::countr_zero(static_cast<unsigned>(bytesOf(buffer.dtype)));
  for (int axis = 0; tensor.strides && axis < tensor.ndim; ++axis)
    buffer.strides[axis] = tensor.strides[axis] << shift >> shift;
  return buffer;
}

Buffer fromCapsule(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), Managed::capsuleName))
    return toBuffer(static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::capsuleName))->tensor);
  const auto* versioned = static_cast<Versioned*>(PyCapsule_GetPointer(capsule.ptr(), Versioned::capsuleName));
  if (!versioned)
    throw nb::python_error();
  Buffer buffer = toBuffer(versioned->tensor);
  buffer.readOnly = versioned->flags & Versioned::readOnly;
  return buffer;
}

nb::object toCapsule(const Array& array, bool versioned) {
  return versioned ? wrap<Versioned>(array) : wrap<Managed>(array);
}

} // namespace weft::python::dlpack
