#pragma once

#include <weft/c.h>
#include <weft/weft.h>

namespace weft::benchmarks {

struct Way {
  const char* name;
  std::function<void()> call;
};

/// One call of a function, ready to be repeated from C++ and from C, into the same results.
class NativeCall {
public:
  /// A GPU's work goes to this stream.
  static Stream stream();

  NativeCall(const Function& function, std::vector<Array> arrays);
  std::vector<Way> ways();

private:
  Function function_;
  std::vector<Array> arrays_, results_;
  std::vector<Argument> arguments_;
  std::vector<Buffer> buffers_;
  std::vector<weft_tensor> tensors_;
  std::shared_ptr<weft_function> handle_;
};

/// Prints each way's median time for a call. They take turns in every round.
void printMedians(const std::vector<Way>& ways);

} // namespace weft::benchmarks
