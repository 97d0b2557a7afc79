#pragma once

#include <weft/index_map.h>

#include "codegen/element_graph.h"
#include "ir/guards.h"

#include <set>

namespace weft::codegen {

/// A buffer as a kernel sees it.
struct BufferInfo {
  DType dtype;
  Shape shape, strides;
  bool aligned = false;
  bool written = false;

  Size bytes() const { return product(shape) * bytesOf(dtype); }
};

/// The segments that a reduce runs along. The work is a list of *items*: each segment's entries, and then its end.
struct Segments {
  Size count;
  /// Once that list is cut, the outermost axis numbers its parts, and each has this many items.
  Size partItems = 0;
  /// The buffers in which a part leaves what it has of its first and its last segment.
  std::set<int> partials = {};
  /// The entries are such states. A part is then `partItems` whole segments, and an empty one is passed over.
  bool joins = false;

  // Symbols that the emitter then binds: the segment, and where in those buffers it goes.
  static Size current() { return Size::symbol("(segment)"); }
  static Size slot() { return Size::symbol("(slot)"); }
};

/// How a kernel works along rows. Once the space is normalised, those run along the innermost axis.
struct Folding {
  enum class Kind : std::uint8_t {
    Reduce,
    Scan,
    Sort,      ///< The members are the operands in the order of the first one.
    Partition, ///< The same by one digit, with one more member: the element's place, counted on from its digit's bin.
    Group, ///< The members are each distinct first operand of a segment, the others combined, and how many there are.
    Tally, ///< There is no fold node. The graph's stores combine into bins.
  };
  Kind kind = Kind::Reduce;
  /// For a sort or a partition, one that takes a key and gives an unsigned integer in the same order.
  std::vector<Combiner> combiners = {};
  /// Set if the axis is a part of a longer one: how many elements are left from its start, in terms of the other axes.
  std::optional<Size> remaining = {};
  /// Set if the graph has a segment node. The innermost axis is then that of all the entries.
  std::optional<Segments> segments = {};

  /// Neighbouring rows load the same elements, so nothing is gained by spreading a row over lanes.
  bool sharesLoads = false;

  /// The most distinct keys in a segment of a group. If it lists them, its stores are at `Segments::slot()`.
  Size mostKeys = 0;

  static constexpr int digitBits = 8, digits = 1 << digitBits;
  /// Where in that integer a partition's digit starts, and how many of its bits a sort looks at.
  Size firstBit = 0;
  int bitCount = 0;

  /// Each row of a tally or a partition has this many bins, in a buffer on the chip. These graphs run before and after
  /// the row, with the bin in place of the position along it.
  static constexpr int binBuffer = -1;
  Size bins = 0;
  ElementGraph before = {}, after = {};
};

/// Set for a kernel that has product nodes. products.h says what its axes are.
struct Products {
  bool tf32 = false;
  /// The products are declared as 16-bit floats.
  bool isNarrow = false;
  /// Set if the outermost axis numbers parts of this length: of the columns if there are folds, and else of the depth.
  std::optional<Size> partLength = {};
};

/// The box of positions that a kernel covers and what it does at each, with the questions that schedules ask of them.
/// Axis `k` is `IndexMap::axis(k)`.
class Space {
public:
  /// `runTimeScalars` are the symbols on whose values nothing may be specialised.
  Space(Shape extents, Guards& guards, std::set<std::string> runTimeScalars);

  ElementGraph graph;
  /// A negative number is that of a buffer on the chip, which a schedule has added.
  std::map<int, BufferInfo> buffers;

  std::optional<Folding> fold;
  std::optional<Products> products;
  /// The buffer that holds each count that the kernel uses.
  std::map<std::string, int> counts;

  /// The axis of the graph's nested folds, if it has any. It is none of the space's own.
  std::optional<Size> nestedAxis;

  bool is(Folding::Kind kind) const { return fold && fold->kind == kind; }

  const Shape& extents() const { return extents_; }
  int rank() const { return static_cast<int>(extents_.size()); }
  /// Roughly how many positions the kernel visits.
  Size positions() const;
  /// The host's facts, the range of each axis, and the bound symbols.
  const Facts& facts() const { return facts_; }
  const Facts& hostFacts() const { return guards_->facts(); }
  /// Takes on extents that begin with the present ones.
  void addAxes(Shape extents);
  /// Makes known one more symbol, which takes the values from 0 to just below `extent`, or else any.
  void addVariable(const Size& symbol, const std::optional<Size>& extent);
  /// Returns a size that stands for the value of a node, an integer.
  Size bind(int node);
  /// Returns a size that reaches the kernel as a parameter even if it is a constant.
  Size parameter(const std::string& name, const Size& value);
  /// Adds to the graph what these nodes of another need, at another position, and returns what they have become.
  /// `member` gives the nodes that stand for a fold's results.
  std::vector<int> transplant(const ElementGraph& from, const std::vector<int>& roots, Size::Substitution position,
                              const std::vector<int>& members = {});

  bool usesRunTimeScalar(const Size& size) const;
  /// Asks the guards. For a size that holds a run-time scalar, answers `otherwise` and adds no guard.
  bool holds(const Condition& condition, bool otherwise);
  /// The same for whether a size is large, with any counts at their most.
  bool reaches(const Size& size, std::int64_t bound) { return holds(atLeast(most(size), bound), true); }
  bool usesCount(const Size& size) const { return guards_->usesCount(size); }
  Size most(const Size& size) const { return guards_->most(size); }
  /// Rewrites a host size in the program's own symbols.
  Size inProgramSymbols(const Size& size) const { return size.substitute(derived_); }

  /// Orders the axes by the strides of what is stored, innermost last, and joins those that every access steps over
  /// evenly. At least one axis remains.
  void normalise();
  /// The same for a fold: its axes become one, the innermost, with at least one other outside it.
  void normaliseFold(const std::vector<int>& folded);
  /// Replaces the axes by new ones, given where each old one then is.
  void reindex(Shape extents, const Size::Substitution& substitution);
  /// Keeps the listed axes, in that order. -1 stands for a new axis of one element.
  void reorder(const std::vector<int>& order);
  /// Joins an axis with the next, if every access steps over the two evenly, or in any case.
  bool tryMerge(int outer);
  void merge(int outer);
  /// Where an address divides an axis into equal groups, makes the groups one axis and their members the next.
  void splitGroups(int axis);
  /// Joins all axes into one, paying with divisions wherever an access does not step evenly.
  void flatten();

  /// Cuts the innermost axis into parts, which lie along a new axis at `position`.
  void cutIntoParts(std::int64_t length, int position);
  /// Finds out, with as few guards as it can, whether an axis is a multiple of `factor`, and lets the algebra know.
  bool learnMultiple(int axis, std::int64_t factor);
  /// The same for the strides and offsets of the addresses.
  void learnAlignment(std::int64_t factor);

  /// How far a size moves for a step along an axis, away from any boundary. Empty if that depends on the position.
  std::optional<Size> slope(const Size& size, int axis) const;
  /// Whether a node is an access that is contiguous along an outer axis while the innermost axis strides through it.
  bool runsAcross(const Node& node, int axis) const;
  /// An axis for which some node does.
  std::optional<int> transposedAxis() const;
  /// An outer axis along which neighbouring positions load the same elements, as in a stencil.
  std::optional<int> reuseAxis() const;
  /// The size in bytes of the widest element that is loaded or stored along the innermost axis.
  int widestElement() const;

  /// Whether any offset or index, or `extra`, might not fit in 32 bits.
  bool needsWideIndices(const Size& extra);

private:
  std::vector<int> axesByStride(const std::vector<int>& except) const;
  bool learnMultiple(const Size& atom, std::int64_t offset, std::int64_t factor);

  Shape hostAtoms(const Size::Term& term) const;
  Size straighten(const Size& size) const;

  Shape extents_;
  Guards* guards_;
  Facts facts_;
  std::set<std::string> runTimeScalars_;
  Size::Substitution derived_;
  int bounds_ = 0;
};

/// One of the kernels that a long reduction or sort becomes.
struct Pass {
  std::string suffix;
  Space space;
};
/// Takes a size in bytes and returns a buffer, through which passes hand on their results.
using AddScratch = std::function<int(const Size&)>;

/// Of the two operands of a minimum or maximum, the one that it takes away from the boundary.
const Size& usualOperand(const Size::Atom& atom, const Facts& facts);

} // namespace weft::codegen
