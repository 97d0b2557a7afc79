#pragma once

// What the API adds around the compiler proper: its settings, its cache key, and NVIDIA's tools.

#include <weft/function.h>

#include "codegen/pipeline.h"

namespace weft::api {

/// A request with no example yet, and with the settings that the environment gives.
codegen::Request requestFor(const Program& program, const Target& target);
/// All that the code depends on, but for the example.
std::string cacheKey(const Program& program, const codegen::Request& request);

/// Runs the compiler only to look at its work: the dumps that were asked for, and registers where `ptxas` is installed.
codegen::Compiled inspect(const codegen::Request& request);
/// `WEFT_DUMP_DIR` gets every stage of each variant that the process loads, whether or not it had to be compiled.
void dumpIfAsked(codegen::Request request, const Signature& signature, const std::string& key);
/// Machine code from `ptxas`, if that is installed.
std::optional<std::string> assembleWithToolkit(const std::string& ptx, const Target& target);

} // namespace weft::api
