#include <weft/npy.h>

#include "tests/fuzz/fuzz.h"

namespace weft {

void fuzzing::fuzz(std::string_view bytes) {
  std::filesystem::path file = fileOf(bytes);
  for (std::optional<DType> wanted : {std::optional<DType>(DType::BF16), {DType::F8E4M3}, {}}) {
    Array array = readNpy(file, wanted);
    require(array.bytes() <= std::ssize(bytes), "an array is no larger than its file");
    for (std::int64_t i = 0; i < array.count(); ++i)
      require(array.at(i).dtype() == array.dtype, "each element can be read");
  }
}

} // namespace weft
