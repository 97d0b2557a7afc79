#pragma once

// What the op families share: the program under construction, and what a `Tensor` handle refers to.

#include <weft/tensor.h>

#include "dialects/module.h"
#include "ir/fail.h"
#include "ir/guards.h"

namespace weft {

namespace ops {

/// Storage, as the user thinks of it. A write makes it hold a new SSA value.
struct Cell {
  mlir::Value value;
  std::optional<int> argument = {};
  bool writable = true;
};

/// One view on the way from a cell to a handle.
struct Step {
  Shape shape;
  IndexMap map;
  std::vector<mlir::Value> indices = {};
  friend bool operator==(const Step&, const Step&) = default;
};

/// Which elements of a line are kept.
struct Selection {
  mlir::Value mask;
  /// How many are kept up to each element, and in all.
  Tensor upTo;
  Size count;
};

} // namespace ops

struct Tensor::State {
  DType dtype;
  /// A Python-style scalar, whose dtype gives way to a tensor's.
  bool weak = false;
  /// A literal, a size, a scalar in the dtype's compute type, or a tensor.
  std::variant<Scalar, Size, mlir::Value, std::shared_ptr<ops::Cell>> source;
  std::vector<ops::Step> steps = {};
  /// The trace that it belongs to; 0 for a literal or a size.
  std::uint64_t owner = 0;

  ops::Cell* cell() const { return source.index() == 3 ? std::get<3>(source).get() : nullptr; }
};

class Builder::Trace {
public:
  explicit Trace(std::string name);
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  /// Makes this the thread's current trace, and puts back the one before.
  void enter();
  void leave();

  /// Throws if this thread is not building a program.
  static Trace& current();
  static Trace* currentOrNull();

  mlir::MLIRContext* context() const { return context_.get(); }
  mlir::OpBuilder& builder() { return builder_; }
  mlir::Location location() const { return location_; }
  dialect::TensorType type(DType dtype, const Shape& shape) const {
    return dialect::TensorType::get(context(), dtype, shape);
  }

  /// Throws, naming the op that the user called and the line that called it.
  template <class... Args> [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    fail("{}{}{}{}", op_, op_.empty() ? "" : ": ", fmt::format(format, std::forward<Args>(args)...),
         dialect::suffix(location_));
  }

  /// Applies what has been learned about equal sizes.
  Size resolve(const Size& size) const { return size.substitute(solved_); }
  /// Applies it to the ops so far too.
  void settle() { dialect::substituteSizes(*program_, solved_); }
  /// Refuses a condition whose truth depends on a count.
  bool decide(const Condition& condition, bool otherwise = true);
  /// Whether a condition holds whatever the counts turn out to be.
  bool isCertain(const Condition& condition);
  bool usesCount(const Size& size) const { return guards_.usesCount(size); }
  /// Makes the value of an `i64[]` a size.
  Size addCount(mlir::Value total, const Size& bound);
  /// The tensor that holds a size, if that is a count.
  mlir::Value totalOf(const Size& size) const;
  /// Those made so far, so that tensors selected by one mask have one size.
  std::vector<ops::Selection>& selections() { return selections_; }
  /// The example's value, if there is one. Adds no requirement.
  std::optional<std::int64_t> example(const Size& size) const;
  const Facts& facts() const { return guards_.facts(); }
  /// For messages: `f32[3, 4]`, with the example's sizes.
  std::string describe(const Tensor& tensor) const;
  std::string describe(const Shape& shape) const;

  /// Users' names may be any text; the program needs distinct identifiers.
  std::string unusedName(std::string_view wanted) const;

  /// A handle on a fresh cell.
  Tensor wrap(mlir::Value tensor) const;
  Tensor wrapScalar(mlir::Value scalar, DType dtype, bool weak) const {
    return Tensor(std::make_shared<Tensor::State>(dtype, weak, scalar, std::vector<ops::Step>(), id_));
  }
  void checkOwner(const Tensor& tensor) const;

private:
  friend class Builder;
  friend class Scope;
  bool solve(const Size& zero);
  std::string freshName(std::string_view wanted);
  mlir::Value addArgument(const std::string& name, mlir::Type type);

  dialect::Context context_;
  mlir::OpBuilder builder_;
  dialect::OwnedProgram program_;
  dialect::Header header_;
  std::uint64_t id_;
  Trace* outer_ = nullptr;
  bool finished_ = false;
  std::size_t calls_ = 0;

  std::string_view op_;
  mlir::Location location_;
  std::function<std::pair<std::string, unsigned>()> locator_;

  Guards guards_{{}};
  std::set<std::string> names_, symbols_, withoutExample_;
  /// Each with its position in the order of their making.
  std::map<std::string, std::size_t> dimensions_;
  Size::Substitution solved_;
  /// All that `solved_` has defined dimensions in terms of.
  std::set<std::string> defining_;
  std::vector<std::pair<std::string, mlir::Value>> counts_;
  std::vector<ops::Selection> selections_;
  std::vector<std::shared_ptr<ops::Cell>> cells_;
};

using Trace = Builder::Trace;

/// Opens a user-level op. The outermost one names the messages and locates the dialect ops of all that it calls.
class Scope {
public:
  explicit Scope(std::string_view op, const Operand& first) : Scope(op, first.location) {}
  explicit Scope(std::string_view op, std::optional<std::source_location> location = {});
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  Trace* operator->() const { return &trace_; }
  Trace& operator*() const { return trace_; }

private:
  Trace& trace_;
  bool outermost_;
};

} // namespace weft
