#pragma once

#include "codegen/space.h"

namespace weft::codegen {

/// Scratch with a row of some folds' states for each of some slots, through which kernels hand those on. It leaves out
/// the axes along which a state does not differ.
class FoldStates {
public:
  using Nodes = std::vector<int>;
  /// The space's outermost axis is one of those left out.
  FoldStates(const Space& space, const Nodes& folds, const Size& slots, const AddScratch& addScratch);

  /// `position` has a coordinate for each axis of the first space.
  Nodes load(Space& space, ElementGraph& graph, const Size& slot, const Shape& position) const;
  /// Stores what the space's folds give, from the start of each row. Returns the buffers.
  std::set<int> store(Space& space, const Size& slot, Shape provided = {}) const;
  std::set<int> store(Space& space, const Size& slot, const Nodes& values, const Shape& provided) const;

  /// Which of the loads a member node stands for, if any.
  std::optional<int> numberOf(const ElementGraph& graph, const Node& node) const;
  /// Adds the folds of a row of states that moves along the innermost axis, and returns what they give.
  Nodes fold(ElementGraph& graph, const std::vector<Combiner>& combiners, const Nodes& states) const;
  /// Adds the nodes that combine two rows of states.
  Nodes combine(ElementGraph& graph, const std::vector<Combiner>& combiners, Nodes earlier, Nodes later) const;

private:
  struct Member {
    int combiner, number, id;
    BufferInfo buffer;
    Shape extents;
  };

  static int resultOf(ElementGraph& graph, const Member& member);
  /// Which member is the maximum that a combiner follows, if it does.
  std::optional<std::size_t> leaderOf(const Combiner& combiner) const;
  static Size placeOf(const Member& member, Size place, const Shape& position);

  std::vector<Member> members_;
};

} // namespace weft::codegen
