#pragma once

#include "codegen/pipeline.h"

namespace weft::api {

/// A first line for the program's text, with the flags that make `weft` repeat a request, and any others.
std::string flagsLine(const Signature& signature, const codegen::Request& request, std::string_view others = {});

/// Writes the program and that line, but no data, to a temporary file, and adds its place to the error.
Error withReproducer(const Error& error, const Signature& signature, const codegen::Request& request);

/// Calls `compile` with the request, and leaves a reproducer if that meets a bug.
template <class Compile>
auto reproducing(const Signature& signature, const codegen::Request& request, Compile compile) {
  try {
    return compile(request);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::Internal)
      throw;
    throw withReproducer(error, signature, request);
  }
}

} // namespace weft::api
