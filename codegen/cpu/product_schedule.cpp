#include "codegen/cpu/product_schedule.h"

#include "codegen/relax_scores.h"
#include "ir/fail.h"

namespace weft::codegen::cpu {

ProductSchedule scheduleProducts(Space& space, int vectorBytes) {
  constexpr int manyTasks = 32, longSum = 16384;
  ProductSchedule schedule;
  ProductGraph products(space);
  int bytes = bytesOf(products.sums), parts = isComplex(products.sums) ? 2 : 1;
  schedule.lanes = vectorBytes * parts / bytes;
  // Three quarters of the registers hold sums.
  schedule.heldRows = (vectorBytes == 64 ? 12 : 6) / parts;
  if (!space.reaches(products.rows, 5))
    schedule.heldRows = std::min(schedule.heldRows, 4);
  schedule.depth = 1024 / bytes;
  schedule.columns = (space.fold ? 512 : 1024) / bytes;
  Size batch = product(products.batch);
  schedule.rows = space.reaches(batch * ceilDiv(products.rows, 192) *
                                    (space.fold ? 1 : ceilDiv(products.columns, schedule.columns)),
                                manyTasks) &&
                          (!space.fold || space.reaches(products.rows, 1024))
                      ? 192
                      : 96;
  schedule.values = space.reaches(products.values, 129) ? 256 : 128;

  Size tasks =
      batch * ceilDiv(products.rows, schedule.rows) * (space.fold ? 1 : ceilDiv(products.columns, schedule.columns));
  if (!space.products->partLength && products.sweepCount <= 1 &&
      space.reaches(space.fold ? products.columns : products.depthLength, 2 * longSum) &&
      !space.reaches(tasks, manyTasks)) {
    schedule.partLength = longSum;
    return schedule;
  }
  relaxScores(space);
  schedule.ranges = findTileRanges(space, schedule.rows, schedule.columns);
  schedule.description =
      fmt::format("packed blocks of {} x {}, {} x {} in registers{}", schedule.rows, schedule.columns,
                  schedule.heldRows, schedule.panel(), schedule.ranges.hidden ? ", skipping hidden ones" : "");
  return schedule;
}

} // namespace weft::codegen::cpu
