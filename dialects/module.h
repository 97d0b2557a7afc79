#pragma once

// Whole programs: the contexts they live in, their text and their signatures.

#include <weft/program.h>

#include "dialects/dialect.h"

namespace weft::dialect {

/// An MLIR context on loan from a pool, because loading dialects costs as much as compiling a small kernel.
/// One thread uses it at a time. Destroy all IR in it first.
class Context {
public:
  Context();
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  mlir::MLIRContext* get() const;

  struct Pooled;

private:
  std::unique_ptr<Pooled> pooled_;
};

/// Once there has been a context, LLVM's fatal errors are thrown. It is built without exceptions, so what it was
/// working on is left half done, and is abandoned rather than destroyed. This says whether such an error is on its way
/// up.
bool isUnwindingLlvm();

using OwnedProgram = mlir::OwningOpRef<ProgramOp>;

/// Parses and verifies any ops that the context knows into an empty block. Returns the block that holds them, which is
/// a module's if there is just that. Throws with the line, the column and the cause.
mlir::Block& parseOps(mlir::MLIRContext* context, std::string_view text, std::string_view fileName, mlir::Block& block);
/// The same for one program.
OwnedProgram parseProgram(mlir::MLIRContext* context, std::string_view text, std::string_view fileName);

/// The dtype and shape of a type such as `f32[n, 4]`, or of a scalar's.
Parameter parseParameter(std::string_view type);

/// Runs `action`; if it fails, throws the diagnostics that it emitted as an error of the given kind.
void expectSuccess(mlir::MLIRContext* context, Error::Kind kind, llvm::function_ref<mlir::LogicalResult()> action);

std::string print(mlir::Operation* op, bool withLocations = false);

Signature signatureOf(ProgramOp program);

/// Takes a snapshot of a verified program that no longer depends on its context.
Program freeze(ProgramOp program);

/// Tells the ops that may find bad data apart: each one's position in `Signature::faults`.
/// The numbers stay on the ops, as an attribute that is not printed, through all later rewriting.
void numberFaults(ProgramOp program);
/// None for an op that a pass has added on data that it knows to be good.
std::optional<int> faultNumber(mlir::Operation* op);
/// Makes an op report what the op that it replaces would have.
void inheritFault(mlir::Operation* op, mlir::Operation* from);
std::string badIndex(const Indexing& indexing);
std::string badOffsets(mlir::Operation* op);

/// Whether a name can be that of an argument or a size.
bool isIdentifier(std::string_view name);

} // namespace weft::dialect
