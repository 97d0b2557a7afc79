#include "codegen/cursor.h"

namespace weft::codegen {

using Kind = Node::Kind;

Cursor::Cursor(RowWalker& walker) : w_(walker) {
  for (int search : w_.graph.find(Kind::Search)) {
    const Node &node = w_.graph[search], *key = &w_.graph[node.operands[0]];
    if (key->kind == Kind::Apply && key->op == ScalarOp::Cast)
      key = &w_.graph[key->operands[0]];
    if (node.isExpand && node.provided.empty() && key->kind == Kind::Index && key->index == w_.along)
      search_ = search;
  }
}

Val Cursor::walk(Val first, Val end, Val initial, Step step) {
  if (search_ && w_.schedule.step() == 1)
    return walkRuns(first, end, initial, step);
  w_.narrow(first, end);
  return w_.forEachStep({initial, start(first, end)}, [&](TileValues& tile, Indices& indices, const Vals& carried) {
    Val passed = advance(tile, indices, carried[1]);
    return Vals{step(w_, tile, indices, carried[0]), passed};
  })[0];
}

/// Each inner segment gets a loop of its own, out of which LLVM takes all that its entries share.
Val Cursor::walkRuns(Val first, Val end, Val initial, Step step) {
  return w_.k.repeatWhile(
      {initial, first, start(first, end)}, [&](const Vals& now) { return now[1] < end; },
      [&](const Vals& now) {
        Val stop = minimum(maximum(offsetAt(w_.indices, now[2]), now[1]), end);
        RowWalker run(w_.schedule, w_.indices, w_.memory, w_.team);
        run.narrow(now[1], stop);
        Vals state = run.forEachStep({now[0]}, [&](TileValues& tile, Indices& indices, const Vals& carried) {
          tile.set(*search_, {{now[2].to(DType::I64)}});
          return Vals{step(run, tile, indices, carried[0])};
        });
        return Vals{state[0], stop, now[2] + 1};
      })[0];
}

Val Cursor::start(Val first, Val end) {
  Val zero = w_.indices(0);
  if (!search_)
    return zero;
  auto search = [&] {
    Indices indices = w_.indices;
    Tile position{w_.team.rows};
    position.positions[0].push_back(indices.bind("cursor", first, Facts::Range{0, w_.space.extents().back() - 1}));
    TileValues tile(w_.graph, position, indices, w_.memory);
    tile.compute({*search_});
    return Vals{tile.at(*search_, 0).re.to(zero.dtype())};
  };
  return w_.k.choose(first < end, search, [&] { return Vals{zero}; })[0];
}

Val Cursor::offsetAt(Indices indices, Val number) {
  const Node& node = w_.graph[*search_];
  const BufferInfo& buffer = w_.space.buffers.at(node.id);
  Val last = indices(buffer.shape[0] - 1);
  indices.bind(toString(Node::probe()), minimum(number, last), std::nullopt);
  Val offset = w_.k.load(buffer.dtype, indices.address(node.id, buffer.dtype, node.index));
  return select(number <= last, offset.to(number.dtype()), number.dtype() == DType::I32 ? INT32_MAX : INT64_MAX);
}

Val Cursor::advance(TileValues& tile, const Indices& indices, Val passed) {
  if (!search_)
    return passed;
  Team& team = w_.team;
  int key = w_.graph[*search_].operands[0], lanes = w_.schedule.lanes, most = lanes - 1;
  tile.compute({key});
  Val lane = Indices(indices)(team.lane);
  auto ofLastLane = [&](Val value) { return team.exchange({value}, Team::From::Last, 0)[0]; };
  // Each point's result so far, then the team's, and how much that has just grown.
  Vals counts(w_.points() + 1, passed);
  counts.push_back(Indices(indices)(most));
  counts = w_.k.repeatWhile(
      counts, [&](const Vals& now) { return equal(now.back(), most); },
      [&](const Vals& now) {
        Val own = offsetAt(indices, now[w_.points()] + lane);
        auto entryAt = [&](int point) { return tile.at(key, point).re.to(own.dtype()); };
        Val more = minimum(countBits(team.vote(own <= ofLastLane(entryAt(w_.points() - 1))).all).to(own.dtype()), most);
        // Each point searches the lanes, with no more steps than the last one needs.
        Vals next(w_.points(), Indices(indices)(0));
        for (int stride = lanes / 2; stride > 0; stride /= 2) {
          auto halve = [&] {
            Vals found = next;
            for (auto [point, count] : llvm::enumerate(found))
              count = select(team.fromLane({own}, count + (stride - 1))[0] <= entryAt(point), count + stride, count);
            return found;
          };
          next = stride > 2 ? w_.k.choose(more >= stride, halve, [&] { return next; }) : halve();
        }
        for (auto [count, before] : llvm::zip(next, now))
          count = count + before;
        llvm::append_values(next, now[w_.points()] + more, more);
        return next;
      });
  std::vector<Element> results(w_.points());
  for (auto [result, count] : llvm::zip(results, counts))
    result.re = count.to(DType::I64);
  tile.set(*search_, results);
  return counts[w_.points()];
}

} // namespace weft::codegen
