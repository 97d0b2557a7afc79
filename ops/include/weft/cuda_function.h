#pragma once

#include <weft/reductions.h>

#pragma GCC visibility push(default)
namespace weft {

/// A scalar function in CUDA C++, which NVRTC compiles into the kernels that use it. It runs only on a GPU.
///
/// It sees bools, integers, floats and doubles, with f16 and bf16 as float. It returns one result, or takes a reference
/// to each of several after its operands. It may be a template or overloaded. It must depend on its operands alone and
/// return for any values, because it is also called in lanes whose results are thrown away.
struct CudaFunction {
  std::string name;
  /// With no `#include`. Errors give lines in it, or what a `#line` at its start says.
  std::string source;
  /// By default, one of the dtype that the operands promote to; for a combiner, those of the state.
  std::vector<DType> results = {};

  /// Applies it at each position. The operands broadcast, and keep their dtypes; numbers take the promoted one.
  std::vector<Tensor> apply(const std::vector<Tensor>& operands,
                            std::source_location location = std::source_location::current()) const;
  /// As a `Combiner`: it takes all of the earlier state and then all of the later.
  State operator()(const State& earlier, const State& later) const;
  /// As a `Binary`: a combiner of single values, or a test of two keys.
  Tensor operator()(const Tensor& earlier, const Tensor& later) const { return apply({earlier, later}).at(0); }
};

} // namespace weft
#pragma GCC visibility pop
