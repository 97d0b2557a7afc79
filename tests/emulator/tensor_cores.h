#pragma once

// `ldmatrix`, `mma.sync` and `wgmma`. The last reads its tiles only when a thread waits for it, and until then its sums
// are NaNs that say which they stand for.

#include "tests/emulator/intrinsics.h"

#include <map>
#include <string>

namespace weft::emulator {

void addTensorCoreIntrinsics(std::map<std::string, Intrinsic, std::less<>>& table);

} // namespace weft::emulator
