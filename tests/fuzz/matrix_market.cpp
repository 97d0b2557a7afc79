#include <weft/matrix_market.h>

#include "tests/fuzz/fuzz.h"

namespace weft {

void fuzzing::fuzz(std::string_view bytes) {
  static const std::array<SparseDTypes, 3> choices{
      {{}, {DType::I64, DType::I8, DType::BF16}, {DType::U8, DType::U64, DType::I16}}};
  SparseArrays matrix = readMatrixMarket(fileOf(bytes), choices[bytes.size() % choices.size()]);
  std::int64_t entries = matrix.columns.count();
  require(matrix.offsets.count() == matrix.height + 1 && matrix.values.count() == entries, "the sizes agree");
  require(matrix.offsets.at(0).integer() == 0 && matrix.offsets.at(matrix.height).integer() == entries,
          "the offsets span the entries");
  for (std::int64_t row = 0; row < std::min<std::int64_t>(matrix.height, 1000); ++row)
    require(matrix.offsets.at(row).integer() <= matrix.offsets.at(row + 1).integer(), "the offsets never fall");
  for (std::int64_t i = 0; i < entries; ++i)
    require(matrix.columns.at(i).integer() >= 0 && matrix.columns.at(i).integer() < matrix.width, "columns are inside");
}

} // namespace weft
