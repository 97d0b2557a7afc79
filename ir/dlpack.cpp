#include "ir/dlpack.h"

#include "ir/fail.h"

namespace weft {

weft_dtype toDlpack(DType dtype) {
  constexpr std::array<std::uint8_t, 5> byCategory{WEFT_BOOL, WEFT_INT, WEFT_UINT, WEFT_FLOAT, WEFT_COMPLEX};
  auto bits = static_cast<std::uint8_t>(8 * bytesOf(dtype));
  switch (dtype) {
  case DType::BF16: return {WEFT_BFLOAT, bits, 1};
  case DType::F8E4M3: return {WEFT_F8E4M3, bits, 1};
  case DType::F8E5M2: return {WEFT_F8E5M2, bits, 1};
  default: return {byCategory[static_cast<int>(info(dtype).category)], bits, 1};
  }
}

weft_device toDlpack(Device device) { return {device.isCuda() ? WEFT_CUDA : WEFT_CPU, device.ordinal}; }

weft_tensor toDlpack(Buffer& buffer) {
  return {buffer.data,
          toDlpack(buffer.device),
          buffer.rank,
          toDlpack(buffer.dtype),
          buffer.sizes.data(),
          buffer.strides.data(),
          0};
}

DType fromDlpack(weft_dtype dtype) {
  for (const DTypeInfo& row : dtypeTable)
    if (8 * row.bytes == dtype.bits && toDlpack(row.dtype).code == dtype.code && dtype.lanes == 1)
      return row.dtype;
  fail("an array's element type (DLPack code {}, {} bits, {} lanes) is not one of Weft's dtypes", dtype.code,
       dtype.bits, dtype.lanes);
}

Device fromDlpack(weft_device device) {
  if (device.device_type == WEFT_CPU || device.device_type == WEFT_PINNED)
    return Device::cpu();
  if (device.device_type != WEFT_CUDA && device.device_type != WEFT_MANAGED)
    fail("an array is on DLPack device type {}; Weft runs on the CPU and on CUDA", device.device_type);
  return Device::cuda(device.device_id);
}

Buffer fromDlpack(const weft_tensor& tensor) {
  if (tensor.ndim < 0 || (tensor.ndim > 0 && !tensor.shape))
    fail("an array has {} axes{}", tensor.ndim, tensor.shape ? "" : " and no shape");
  Buffer buffer = Buffer::dense(tensor.data ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr,
                                fromDlpack(tensor.dtype), {tensor.shape, static_cast<std::size_t>(tensor.ndim)},
                                fromDlpack(tensor.device));
  if (tensor.strides)
    std::copy_n(tensor.strides, tensor.ndim, buffer.strides.begin());
  return buffer;
}

} // namespace weft
