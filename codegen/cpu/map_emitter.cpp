#include "codegen/cpu/map_emitter.h"

#include "codegen/cpu/vector_memory.h"
#include "ir/fail.h"

namespace weft::codegen::cpu {
namespace {

class MapEmitter {
public:
  MapEmitter(CpuKernel& kernel, const Space& space, const MapSchedule& schedule)
      : k_(kernel), space_(space), schedule_(schedule), memory_(schedule.lanes), inner_(space.rank() - 1) {}

  void run() {
    Indices indices(k_, space_, schedule_.wideIndices);
    indices.bind(laneSymbol, k_.laneNumbers(indices.dtype(), schedule_.lanes), Facts::Range{0, schedule_.lanes - 1});
    k_.forEachTask(indices, product(schedule_.blocks), [&](Val task) { emitTask(indices, task); });
  }

private:
  /// Binds a loop's counter as the position along an axis.
  Size enter(Indices& indices, int axis, Val value) {
    return indices.bind(fmt::format("p{}.{}", axis, ++bindings_), value, Facts::Range{0, space_.extents()[axis] - 1});
  }

  /// Loops over one block of an axis. With no axis, runs the body once.
  void loopOver(int axis, const Indices& outer, Shape position, const Size& count, int step,
                llvm::function_ref<void(Indices&, const Shape&)> body) {
    Indices indices = outer;
    if (axis < 0)
      return body(indices, position);
    Val first = indices(position[axis]);
    k_.loop(first, minimum(first + indices(count), indices(space_.extents()[axis])), step, [&](Val value) {
      position[axis] = enter(indices, axis, value);
      body(indices, position);
    });
  }

  void emitTask(Indices indices, Val task) {
    Shape corner = coordinatesOfTask(indices, task, schedule_.blocks);
    for (int axis = 0; axis <= inner_; ++axis) {
      Size scale = axis == schedule_.rowAxis ? schedule_.blockRows : 1;
      corner[axis] = enter(indices, axis, indices(corner[axis] * (axis == inner_ ? schedule_.blockColumns : scale)));
    }
    loopOver(schedule_.rowAxis, indices, corner, schedule_.blockRows, schedule_.rows,
             [&](Indices& inRow, const Shape& row) {
               loopOver(inner_, inRow, row, schedule_.blockColumns, schedule_.lanes,
                        [&](Indices& inStep, const Shape& step) { emitStep(inStep, step); });
             });
  }

  void emitStep(Indices& indices, const Shape& position) {
    const Shape& extents = space_.extents();
    Tile whole;
    Shape provided{extents[inner_] - schedule_.lanes - position[inner_]};
    for (int row = 0; row < schedule_.rows; ++row) {
      Shape& next = whole.positions.emplace_back(position);
      if (row > 0) {
        next[schedule_.rowAxis] = next[schedule_.rowAxis] + row;
        provided.push_back(extents[schedule_.rowAxis] - 1 - next[schedule_.rowAxis]);
      }
      llvm::append_range(provided, substitute(schedule_.interiorProvided, IndexMap::at(next)));
    }
    auto interior = [&] { emitTile(schedule_.interior, whole, indices, memory_); };
    auto edge = [&] {
      loopOver(schedule_.rows > 1 ? schedule_.rowAxis : -1, indices, position, schedule_.rows, 1,
               [&](Indices& inRow, Shape row) {
                 row[inner_] = row[inner_] + Size::symbol(laneSymbol);
                 emitTile(space_.graph, {{row}, {extents[inner_] - 1 - IndexMap::axis(inner_)}}, inRow, memory_);
               });
    };
    k_.when(indices.holds(tidyConditions(provided, indices.facts())), interior, edge);
  }

  CpuKernel& k_;
  const Space& space_;
  const MapSchedule& schedule_;
  VectorMemory memory_;
  int inner_;
  int bindings_ = 0;
};

} // namespace

void emitMapKernel(CpuKernel& kernel, const Space& space, const MapSchedule& schedule) {
  MapEmitter(kernel, space, schedule).run();
}

} // namespace weft::codegen::cpu
