#pragma once

#include <weft/buffer.h>

#include <filesystem>

#pragma GCC visibility push(default)
namespace weft {

/// Reads a `.npy` file of format 1, 2 or 3, in either byte order; Fortran order comes back as strides.
///
/// The format has no bf16 or float8. If `wanted` is one of those, void data of its width is taken as its bits, and f32
/// data is rounded to it. Any other array comes back in its own dtype.
Array readNpy(const std::filesystem::path& path, std::optional<DType> wanted = {});

/// Writes a host buffer of any strides, with bf16 and float8 as f32. An old file is replaced only by a whole new one.
void writeNpy(const std::filesystem::path& path, const Buffer& buffer);

} // namespace weft
#pragma GCC visibility pop
