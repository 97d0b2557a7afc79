#include "runtime/cuda_graph.h"

#include "runtime/cuda_context.h"

#include <mutex>

namespace weft::runtime {
namespace {

using cu::driver;
using cu::Handle;
using cu::Owned;

thread_local bool recording = false;

class Graph final : public Recording {
public:
  Graph(int ordinal, Handle instance) : ordinal_(ordinal), instance_(instance) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  /// The driver frees one that is running once it has ended.
  ~Graph() override {
    cu::OutsideCapture outside;
    driver().destroyInstance(instance_);
  }

  void replay(Stream stream) const override {
    cu::Current current(ordinal_, nullptr);
    // The driver does not let two threads use one graph at once.
    std::scoped_lock lock(launching_);
    cu::check(driver().launchGraph(instance_, stream), "launching a graph");
  }

private:
  int ordinal_;
  Handle instance_;
  mutable std::mutex launching_;
};

} // namespace

bool isRecording() { return recording; }

std::unique_ptr<Recording> recordGraph(int ordinal, const std::function<void(Queue)>& work) {
  cu::Current current(ordinal, nullptr);
  cu::OutsideCapture outside;
  Handle stream = nullptr, graph = nullptr, instance = nullptr;
  if (driver().createStream(&stream, cu::nonBlockingStream) != cu::success)
    return nullptr;
  Owned ownStream(stream, driver().destroyStream);
  if (driver().beginCapture(stream, cu::relaxedCapture) != cu::success)
    return nullptr;
  recording = true;
  bool isWhole = true;
  try {
    work(stream);
  } catch (const std::exception&) {
    isWhole = false; // The plain launches that follow will say why.
  }
  recording = false;
  isWhole &= driver().endCapture(stream, &graph) == cu::success;
  Owned ownGraph(graph, driver().destroyGraph);
  if (!isWhole || driver().instantiateGraph(&instance, graph, 0) != cu::success)
    return nullptr;
  return std::make_unique<Graph>(ordinal, instance);
}

} // namespace weft::runtime
