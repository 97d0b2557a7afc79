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

using OwnedProgram = mlir::OwningOpRef<ProgramOp>;

/// Parses and verifies one program. Throws with the line, the column and the cause.
OwnedProgram parseProgram(mlir::MLIRContext* context, std::string_view text, std::string_view fileName);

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
