#include "python/core/dlpack.h"

#include "ir/fail.h"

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

constexpr std::uint8_t codeOf(DType dtype) {
  constexpr std::array<std::uint8_t, 5> byCategory{6, 0, 1, 2, 5};
  switch (dtype) {
  case DType::BF16: return 4;
  case DType::F8E4M3: return 10;
  case DType::F8E5M2: return 12;
  default: return byCategory[static_cast<int>(info(dtype).category)];
  }
}

DType dtypeOf(const Tensor& tensor) {
  for (const DTypeInfo& row : dtypeTable)
    if (8 * row.bytes == tensor.bits && codeOf(row.dtype) == tensor.code && tensor.lanes == 1)
      return row.dtype;
  fail("an array's element type (DLPack code {}, {} bits) is not one of Weft's dtypes", tensor.code, tensor.bits);
}

Device deviceOf(const Tensor& tensor) {
  constexpr std::int32_t pinned = 3, managed = 13;
  if (tensor.deviceType == cpu || tensor.deviceType == pinned)
    return Device::cpu();
  if (tensor.deviceType != cuda && tensor.deviceType != managed)
    fail("an array is on DLPack device type {}; Weft runs on the CPU and on CUDA", tensor.deviceType);
  return Device::cuda(tensor.deviceOrdinal);
}

template <class Wrapper> nb::object wrap(const Array& source) {
  auto* array = new Array(source);
  auto* wrapper = new Wrapper{};
  wrapper->tensor = {array->data,
                     array->device.isCuda() ? cuda : cpu,
                     array->device.ordinal,
                     array->rank,
                     codeOf(array->dtype),
                     static_cast<std::uint8_t>(8 * bytesOf(array->dtype)),
                     1,
                     array->sizes.data(),
                     array->strides.data(),
                     0};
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
  Buffer buffer = Buffer::dense(static_cast<char*>(tensor.data) + tensor.byteOffset, dtypeOf(tensor),
                                {tensor.shape, static_cast<std::size_t>(tensor.rank)}, deviceOf(tensor));
  // CuPy divides a negative stride in bytes as if it were unsigned. Going back through bytes restores the sign.
  int shift = std::countr_zero(static_cast<unsigned>(bytesOf(buffer.dtype)));
  for (int axis = 0; tensor.strides && axis < tensor.rank; ++axis)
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
