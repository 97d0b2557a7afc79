#pragma once

// What the tools are told about kernels: their names, their ops, their work and the tensors between them.

#include "codegen/pipeline.h"
#include "codegen/storage.h"

namespace weft::codegen {

/// The kernel's label and then its main ops as the user called them, in a name that PTX, ELF and profilers all take.
std::string symbolName(dialect::KernelOp kernel);
/// Fills in what does not depend on the schedule.
Report::Kernel describeOps(dialect::KernelOp kernel, const Guards& guards);
std::int64_t bytesMoved(const Space& space, const Guards& guards);

std::vector<FusedKernel::Stored> placesOf(dialect::KernelOp kernel, const Storage& storage, const Guards& guards);
/// `kernels` has an entry for each of the program's.
std::vector<Report::Tensor> tensorsOf(dialect::ProgramOp program, std::span<const FusedKernel> kernels,
                                      const Guards& guards);

} // namespace weft::codegen
