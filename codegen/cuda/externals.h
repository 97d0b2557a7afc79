#pragma once

#include <weft/target.h>

#include "ir/external.h"

#include <llvm/IR/Module.h>

namespace weft::codegen {

/// Compiles the users' functions that a module calls, and puts their PTX in the calls' place as inline assembly.
/// `ptxas` would leave them as calls.
void inlineExternals(llvm::Module& module, const std::vector<External>& externals, const Target& target);

} // namespace weft::codegen
