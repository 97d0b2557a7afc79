#pragma once

#include "tools/options.h"

namespace weft::cli {

/// Reads the command line, and the flags on the first line of the program that it names, and runs the command.
Outcome obey(int count, char** words);

} // namespace weft::cli
