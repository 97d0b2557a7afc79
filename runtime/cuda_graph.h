#pragma once

#include "runtime/engine.h"

namespace weft::runtime {

/// `CudaEngine::record`, as a CUDA graph.
std::unique_ptr<Recording> recordGraph(int ordinal, const std::function<void(Queue)>& work);
/// Whether this thread is doing that. Such a graph is its code's own, and goes before the code does.
bool isRecording();

} // namespace weft::runtime
