#include "dialects/module.h"

#include <weft/files.h>

#include "dialects/syntax.h"
#include "ir/fork_safe_mutex.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/PrettyStackTrace.h>
#include <llvm/Support/SourceMgr.h>
#include <mlir/AsmParser/AsmParser.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>

namespace weft::dialect {

struct Context::Pooled {
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  int loans = 0;
};

namespace {

struct Pool {
  ForkSafeMutex mutex;
  std::vector<std::unique_ptr<Context::Pooled>> idle;
};

/// Set by a fatal error, until the thread next takes a context.
thread_local bool metFatalError = false;

Pool& pool() {
  static Pool* const instance = [] {
    auto raise = [](void* /*unused*/, const char* reason, bool /*crashReport*/) {
      llvm::RestorePrettyStackState(nullptr);
      metFatalError = true;
      bug("LLVM: {}", reason);
    };
    llvm::install_fatal_error_handler(raise);
    llvm::install_bad_alloc_error_handler(raise);
    return new Pool; // Never destroyed: other threads may still compile while the process exits.
  }();
  return *instance;
}

constexpr llvm::StringLiteral faultAttribute = "weft.fault";

/// What to say if the op finds bad data; empty if it cannot.
std::string faultOf(mlir::Operation* op) {
  if (auto check = llvm::dyn_cast<CheckOp>(op))
    return check.getMessage().str();
  if (offsetsOf(op))
    return badOffsets(op);
  std::optional<Indexing> indexing = Indexing::of(op);
  return indexing && indexing->map.boundary == Boundary::Checked ? badIndex(*indexing) : "";
}

void forEachFault(ProgramOp program, llvm::function_ref<void(mlir::Operation*)> visit) {
  program.walk([&](mlir::Operation* op) {
    if (llvm::isa<CheckOp>(op) || !faultOf(op).empty())
      visit(op);
  });
}

/// Gives each result whose shape uses counts the shape of its buffer.
void boundResults(ProgramOp program, Signature& signature) {
  Guards guards({});
  addCounts(program, guards);
  for (CountOp count : program.body().getOps<CountOp>())
    if (usesSymbol(&program.body().back(), count.getSymbol()))
      signature.counts[count.getSymbol().str()] =
          llvm::find(program.yielded(), count.getTotal()) - program.yielded().begin();
  for (Parameter& result : signature.results)
    if (Shape most = guards.most(result.shape); most != result.shape)
      result.counted = std::exchange(result.shape, most);
}

std::string render(const mlir::Diagnostic& diagnostic) {
  auto file = diagnostic.getLocation()->findInstanceOf<mlir::FileLineColLoc>();
  std::string text = diagnostic.str();
  if (file)
    text = fmt::format("{}:{}:{}: {}", file.getFilename().str(), file.getLine(), file.getColumn(), text);
  for (const mlir::Diagnostic& note : diagnostic.getNotes())
    text += "\n  note: " + render(note);
  return text;
}

} // namespace

bool isUnwindingLlvm() { return metFatalError; }

Context::Context() {
  metFatalError = false;
  if (std::scoped_lock lock(pool().mutex); !pool().idle.empty()) {
    pooled_ = std::move(pool().idle.back());
    pool().idle.pop_back();
    return;
  }
  pooled_ = std::make_unique<Pooled>();
  pooled_->context.printOpOnDiagnostic(false);
  pooled_->context.loadDialect<WeftDialect>();
}

Context::~Context() {
  // A context never frees the types and attributes made in it, so it is retired after a while.
  constexpr int maxLoans = 512;
  if (++pooled_->loans >= maxLoans || isUnwindingLlvm())
    return;
  std::scoped_lock lock(pool().mutex);
  pool().idle.push_back(std::move(pooled_));
}

mlir::MLIRContext* Context::get() const { return &pooled_->context; }

void expectSuccess(mlir::MLIRContext* context, Error::Kind kind, llvm::function_ref<mlir::LogicalResult()> action) {
  std::string message;
  mlir::ScopedDiagnosticHandler handler(context, [&](mlir::Diagnostic& diagnostic) {
    if (message.empty())
      message = render(diagnostic);
  });
  if (succeeded(action()))
    return;
  throw Error(kind, (kind == Error::Kind::Internal ? "internal error: " : "") + message);
}

mlir::Block& parseOps(mlir::MLIRContext* context, std::string_view text, std::string_view fileName,
                      mlir::Block& block) {
  text = withoutByteOrderMark(text);
  if (text.contains('\0'))
    fail("{}: a program is UTF-8 text, but this holds zero bytes", fileName);
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(text, fileName), {});
  expectSuccess(context, Error::Kind::BadInput,
                [&] { return mlir::parseSourceFile(sources, &block, mlir::ParserConfig(context)); });
  auto module = llvm::hasSingleElement(block) ? llvm::dyn_cast<mlir::ModuleOp>(block.front()) : nullptr;
  return module ? *module.getBody() : block;
}

OwnedProgram parseProgram(mlir::MLIRContext* context, std::string_view text, std::string_view fileName) {
  mlir::Block block;
  mlir::Block& top = parseOps(context, text, fileName, block);
  if (!llvm::hasSingleElement(top) || !llvm::isa<ProgramOp>(top.front()))
    fail("{}: expected exactly one weft.program", fileName);
  auto program = llvm::cast<ProgramOp>(top.front());
  program->remove();
  return program;
}

Parameter parseParameter(std::string_view type) {
  if (std::optional<DType> dtype = weft::parseDType(type))
    return {.name = {}, .dtype = *dtype, .isScalar = true};
  Context context;
  mlir::ScopedDiagnosticHandler quiet(context.get(), [](mlir::Diagnostic& /*diagnostic*/) {});
  auto tensor =
      llvm::dyn_cast_or_null<TensorType>(mlir::parseType(fmt::format("!weft.tensor<{}>", type), context.get()));
  if (!tensor)
    fail("'{}' is not a type, such as f32 or f32[n, m + 1]", type);
  return {{}, tensor.getDtype(), tensor.getShape()};
}

std::string print(mlir::Operation* op, bool withLocations) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  op->print(stream, mlir::OpPrintingFlags().assumeVerified().useLocalScope().enableDebugInfo(withLocations));
  return text + "\n";
}

Signature signatureOf(ProgramOp program) {
  const Header& header = program.getHeader().getValue();
  Signature signature{header.name, {}, {}, header.requirements, header.exampleSizes, {}};
  for (auto [value, extra] : llvm::zip(program.body().getArguments(), header.arguments))
    signature.arguments.push_back({.name = extra.name,
                                   .dtype = dtypeOf(value),
                                   .shape = isTensor(value) ? shapeOf(value) : Shape(),
                                   .isScalar = !isTensor(value),
                                   .below = extra.below,
                                   .example = extra.example,
                                   .isOffsets = extra.isOffsets});
  for (AssignOp assign : program.body().getOps<AssignOp>())
    signature.arguments[llvm::cast<mlir::BlockArgument>(assign.getTarget()).getArgNumber()].written = true;
  auto end = llvm::cast<ReturnOp>(program.body().back());
  for (auto [value, name] : llvm::zip(end.getValues(), end.getNames().getAsValueRange<mlir::StringAttr>()))
    signature.results.push_back({name.str(), dtypeOf(value), shapeOf(value)});
  boundResults(program, signature);
  forEachFault(program, [&](mlir::Operation* op) { signature.faults.push_back(faultOf(op) + suffix(op->getLoc())); });
  return signature;
}

std::string badIndex(const Indexing& indexing) {
  return fmt::format("{}: an index is out of range for {}", indexing.op->getName().stripDialect().str(),
                     shortType(indexing.target.getType()));
}

std::string badOffsets(mlir::Operation* op) {
  return op->getName().stripDialect().str() +
         ": offsets must start at 0, never fall, and end at the number of entries" +
         (llvm::isa<GroupOp>(op) ? "; keys must not be negative, and each segment must have as many as promised" : "");
}

void numberFaults(ProgramOp program) {
  mlir::Builder builder(program.getContext());
  int count = 0;
  forEachFault(program, [&](mlir::Operation* op) {
    op->setDiscardableAttr(faultAttribute, builder.getI32IntegerAttr(count++));
  });
}

void inheritFault(mlir::Operation* op, mlir::Operation* from) {
  if (mlir::Attribute number = from->getDiscardableAttr(faultAttribute))
    op->setDiscardableAttr(faultAttribute, number);
}

std::optional<int> faultNumber(mlir::Operation* op) {
  auto number = llvm::cast_or_null<mlir::IntegerAttr>(op->getDiscardableAttr(faultAttribute));
  return number ? std::optional(static_cast<int>(number.getInt())) : std::nullopt;
}

bool isIdentifier(std::string_view name) {
  return !name.empty() && !llvm::isDigit(name[0]) &&
         llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

} // namespace weft::dialect
