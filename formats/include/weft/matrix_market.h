#pragma once

#include <weft/buffer.h>

#include <filesystem>

#pragma GCC visibility push(default)
namespace weft {

/// A CSR matrix in host memory.
struct SparseArrays {
  Array offsets, columns, values;
  std::int64_t height = 0, width = 0;
};

/// By default indices are i32 if they fit, and values are f64, i64 or c128, as the file says. A pattern's are f64 ones.
struct SparseDTypes {
  std::optional<DType> offsets = {}, columns = {}, values = {};
};

/// Reads a Matrix Market file. A symmetric one comes back whole. Within a row, entries keep the file's order, repeats
/// and zeros included; only an `array` file's zeros are left out. A value that its dtype cannot hold, other than by
/// rounding a float, is an error.
SparseArrays readMatrixMarket(const std::filesystem::path& path, const SparseDTypes& dtypes = {});

} // namespace weft
#pragma GCC visibility pop
