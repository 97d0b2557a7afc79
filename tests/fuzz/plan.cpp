// A plan's machine code is never run here: whoever can forge the checksum can put in any code at all.

#include <weft/prepared.h>

#include "tests/fuzz/fuzz.h"

namespace weft {

void fuzzing::fuzz(std::string_view bytes) {
  Prepared plan = Prepared::decode(bytes.starts_with("WEFTPLAN 1 ") ? resealed(bytes) : bytes, "input");
  std::string again = plan.encode();
  require(Prepared::decode(again, "again").encode() == again, "what was read can be written and read again");

  std::vector<Argument> arguments;
  for (const Parameter& parameter : plan.signature().arguments)
    if (parameter.isScalar)
      arguments.emplace_back(Scalar(1));
    else
      arguments.emplace_back(
          Buffer::dense(nullptr, parameter.dtype, std::vector<std::int64_t>(parameter.shape.size(), 4)));
  plan.describeResults(arguments);
}

} // namespace weft
