#pragma once

// CSR matrices. A matrix is tensors and nothing more, and each op here is a composition of the dense ones, so it fuses
// with what surrounds it. Columns may be unsorted and may repeat; repeats add.

#include <weft/segments.h>

#pragma GCC visibility push(default)
namespace weft::sparse {

struct Pattern {
  Tensor offsets, columns;
  Size width;
  /// A promise that the columns rise in each row, with no repeat, which spares sorts.
  bool tidy = false;

  Size height() const { return offsets.shape().at(0) - 1; }
  Size nnz() const { return columns.shape().at(0); }
  /// Each entry's row.
  Tensor rows() const;
};

/// The values have one element for each entry, and may have more axes, such as heads.
struct Csr {
  Pattern pattern;
  Tensor values;
};

/// Checks dtypes and shapes now. Where the result is used, bad offsets or columns are an error.
Pattern validated(const Pattern& pattern);
/// Whether a pattern could promise to be tidy.
Tensor is_tidy(const Pattern& pattern);
/// Checks that the values fit the pattern.
Csr with_values(const Pattern& pattern, const Operand& values);

/// Sorted, with repeats added. Without `sumDuplicates`, entries keep their order within each row.
Csr from_coo(const Operand& rows, const Tensor& columns, const Tensor& values, const Size& height, const Size& width,
             bool sumDuplicates = true);
/// The elements that are not zero.
Csr from_dense(const Operand& dense);

/// Entry `k` of the transposed pattern is entry `permutation[k]` of the first. Within a column, order is kept.
struct Transposition {
  Pattern pattern;
  Tensor permutation;
};
Transposition transpose_with_permutation(const Pattern& pattern);
Csr transpose(const Csr& a);

/// `a @ x`, where `x` is `[width, ...]`. If the values have heads, those are the next axes of `x`.
Tensor matmul(const Csr& a, const Operand& x);
/// `left @ right` at each entry, from `[height, heads..., depth]` and `[depth, heads..., width]`.
Csr sampled_matmul(const Pattern& pattern, const Operand& left, const Tensor& right);
Csr row_softmax(const Csr& a);

/// The element of a dense matrix at each entry.
Tensor gather(const Pattern& pattern, const Operand& dense);
/// `dense` with each entry added to its element.
Tensor scatter_add(const Csr& a, const Operand& dense);
enum class Duplicates : std::uint8_t { Add, Last };
Tensor to_dense(const Csr& a, Duplicates duplicates = Duplicates::Add);
/// The gradient of the values, given that of `to_dense`.
Tensor to_dense_backward(const Pattern& pattern, const Operand& gradient, Duplicates duplicates = Duplicates::Add);

/// How to add matrices of two patterns.
struct AddPlan {
  /// Their union, sorted, and each left and right entry's place in it.
  Pattern pattern;
  Tensor left, right;
  /// Which entries share each place, in a form that only `add` reads.
  std::vector<Tensor> sharing;
};
AddPlan add_prepare(const Pattern& left, const Pattern& right);
Csr add(const AddPlan& plan, const Operand& left, const Tensor& right, const Tensor& alpha = 1, const Tensor& beta = 1);

/// The work in a product of two sparse matrices depends on their data, and a program must know the most that it can be.
struct ProductBounds {
  /// The most terms, beyond which is an error, and the most in one row, which is `GroupBounds::longest`.
  Size terms;
  std::optional<Size> rowTerms = {};
  /// From `product_offsets`.
  std::optional<GroupSizes> sizes = {};
};
/// The number of terms in each row.
Tensor product_terms(const Pattern& a, const Pattern& b);
Tensor product_offsets(const Pattern& a, const Pattern& b, const ProductBounds& bounds);
/// Sorted and distinct. Zeros are never pruned.
Pattern product_pattern(const Pattern& a, const Pattern& b, const ProductBounds& bounds);
Csr product(const Csr& a, const Csr& b, const ProductBounds& bounds);

/// The number of terms, which `limit` must cover.
Tensor sampled_terms(const Pattern& pattern, const Pattern& a);
/// `a @ b` at each entry of a pattern, and 0 where it has none.
Csr sampled_sparse_matmul(const Pattern& pattern, const Csr& a, const Csr& b, const Size& limit);

} // namespace weft::sparse
#pragma GCC visibility pop
