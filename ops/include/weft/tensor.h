#pragma once

#include <weft/index_map.h>
#include <weft/program.h>

#include <source_location>

#pragma GCC visibility push(default)
namespace weft {

/// A value in the program that this thread is building: a tensor, or a scalar that takes the dtype of the tensors that
/// it meets. As in NumPy, copies of the handle and views of it share storage, so a write through one shows in all.
class Tensor {
public:
  Tensor(const Scalar& value);
  template <class T>
    requires std::is_arithmetic_v<T>
  Tensor(T value) : Tensor(Scalar(static_cast<std::conditional_t<std::is_floating_point_v<T>, double, T>>(value))) {}
  Tensor(std::complex<double> value) : Tensor(Scalar(value)) {}
  Tensor(const Size& size);

  DType dtype() const;
  Shape shape() const;
  int rank() const;
  /// Whether this is a number that has no storage, unlike a tensor of rank 0.
  bool isScalar() const;
  /// The size that this stands for, if it is an integer that the host knows.
  std::optional<Size> asSize() const;
  /// The number that this was made from, if it was.
  std::optional<Scalar> asLiteral() const;
  /// The position of the argument that this is, if it is one and not a view of one.
  std::optional<int> asArgument() const;

  struct State;
  explicit Tensor(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  const State& state() const { return *state_; }

private:
  std::shared_ptr<const State> state_;
};

/// What ops take: anything that converts to a tensor. It notes the caller's source line for messages and reports.
struct Operand : Tensor {
  template <class T>
    requires std::convertible_to<const T&, Tensor>
  Operand(const T& value, std::source_location location = std::source_location::current())
      : Tensor(value), location(location) {}
  std::source_location location;
};

/// An operand that is already a tensor.
struct Located : Operand {
  Located(const Tensor& tensor, std::source_location location = std::source_location::current())
      : Operand(tensor, location) {}
};

/// Builds one program. Ops on this thread add to it from its construction until `finish` or its destruction.
class Builder {
public:
  explicit Builder(std::string name);
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  /// Adds an argument of this shape. Where an op needs sizes to agree, that becomes a requirement of the program.
  Tensor input(std::string_view name, DType dtype, const Shape& shape);
  /// Adds an argument like the example, with a fresh symbol for each dimension. Questions about sizes, such as which
  /// axes broadcast, are answered from the examples, and the answers become requirements of the program.
  Tensor input(std::string_view name, const Argument& example);
  /// Adds a run-time scalar. An i64 one is also a size.
  Tensor scalar(std::string_view name, DType dtype);

  /// Ends the program. Arguments that were written to are written by it. Any count that the results' shapes use
  /// becomes one more result.
  Program finish(const std::vector<Tensor>& results);

  /// Replaces C++ source lines with those of another language, as `(file, line)`.
  void setLocator(std::function<std::pair<std::string, unsigned>()> locator);

  /// Lets go of this thread, and takes the calling one. In between, the builder may pass to another thread.
  void pause();
  void resume();

  /// Whether this thread is building a program.
  static bool isActive();

  class Trace;

private:
  std::unique_ptr<Trace> trace_;
};

/// Answers a question about sizes while building, and makes the answer a requirement of the program.
/// Without examples, the answer is `otherwise` unless the sizes already decide it.
bool decide(const Condition& condition, bool otherwise = true);
/// The value of a size in the example call, which the program then requires it to have.
std::int64_t specialise(const Size& size);
/// The value of a size in the example call, for messages. Adds no requirement.
std::string describe(const Size& size);

} // namespace weft
#pragma GCC visibility pop
