#pragma once

// Conversions between DLPack's tensors and Weft's buffers, for the C API and the Python module.

#include <weft/buffer.h>
#include <weft/dlpack.h>

#pragma GCC visibility push(default)
namespace weft {

weft_dtype toDlpack(DType dtype);
weft_device toDlpack(Device device);
/// The tensor points to the buffer's own sizes and strides.
weft_tensor toDlpack(Buffer& buffer);

// These throw for what Weft does not have.
DType fromDlpack(weft_dtype dtype);
Device fromDlpack(weft_device device);
Buffer fromDlpack(const weft_tensor& tensor);

} // namespace weft
#pragma GCC visibility pop
