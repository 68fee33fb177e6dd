#include "embedding/gram_matrix.hpp"

#include "kernels/gram.hpp"

namespace meanmap {

GramMatrix::GramMatrix(const GramEvaluator& evaluator, const Sample& sample, const Vector& weights)
    : evaluator_(evaluator), sample_(sample), weighted_(true) {
  for (Index i = 0; i < weights.size(); ++i) {
    if (weights[i] > 0) support_.push_back(i);
  }
  sqrt_weights_ = weights(support_).cwiseSqrt();
}

std::vector<Index> GramMatrix::to_sample_indices(std::span<const Index> indices) const {
  std::vector<Index> sample_indices(indices.begin(), indices.end());
  if (weighted_) {
    for (Index& index : sample_indices) index = support_[index];
  }
  return sample_indices;
}

Vector GramMatrix::compute_diagonal() const {
  Vector values = compute_gram_diagonal(evaluator_, get_support_sample());
  if (weighted_) values.array() *= sqrt_weights_.array().square();
  return values;
}

void GramMatrix::fill_block(std::span<const Index> indices, View out) const {
  const std::vector<Index> sample_indices = to_sample_indices(indices);
  evaluator_.fill(sample_.select_rows(sample_indices), sample_.select_rows(sample_indices),
                  Part::full, out);
  if (!weighted_) return;
  const Vector sqrt_weights = sqrt_weights_(indices);
  out = sqrt_weights.asDiagonal() * out * sqrt_weights.asDiagonal();
}

void GramMatrix::fill_rows(std::span<const Index> indices, View out) const {
  const std::vector<Index> sample_indices = to_sample_indices(indices);
  store_gram(evaluator_, sample_.select_rows(sample_indices), get_support_sample(), out);
  for (Index i = 0; weighted_ && i < out.rows(); ++i) {
    out.row(i).array() *= sqrt_weights_[indices[i]] * sqrt_weights_.transpose().array();
  }
}

void GramMatrix::fill_tile(Index row, Index column, View out) const {
  const Sample support = get_support_sample();
  evaluator_.fill(support.slice(row, out.rows()), support.slice(column, out.cols()), Part::full,
                  out);
  for (Index i = 0; weighted_ && i < out.rows(); ++i) {
    out.row(i).array() *=
        sqrt_weights_[row + i] * sqrt_weights_.segment(column, out.cols()).transpose().array();
  }
}

ConstView GramMatrix::get_tile_view(Index row, Index column, View workspace) const {
  if (!weighted_ && evaluator_.is_stored() && !sample_.is_float32() && sample_.is_contiguous()) {
    return sample_.as_matrix().block(row, column, workspace.rows(), workspace.cols());
  }
  fill_tile(row, column, workspace);
  return workspace;
}

Matrix GramMatrix::multiply_by(ConstView x) const {
  const Sample support = get_support_sample();
  if (!weighted_) return compute_weighted_sums(evaluator_, support, support, x);
  return sqrt_weights_.asDiagonal() * compute_weighted_sums(evaluator_, support, support,
                                                            Matrix(sqrt_weights_.asDiagonal() * x));
}

Matrix GramMatrix::to_support(ConstView x) const {
  if (!weighted_) return x;
  return sqrt_weights_.asDiagonal() * x(support_, Eigen::placeholders::all);
}

Matrix GramMatrix::from_support(ConstView x) const {
  if (!weighted_) return x;
  Matrix result = Matrix::Zero(sample_.rows(), x.cols());
  result(support_, Eigen::placeholders::all) = sqrt_weights_.asDiagonal() * x;
  return result;
}

}  // namespace meanmap
