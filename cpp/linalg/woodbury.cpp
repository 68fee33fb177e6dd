#include "linalg/woodbury.hpp"

#include "linalg/cholesky.hpp"
#include "linalg/product.hpp"

namespace meanmap {

Matrix compute_inner_gram(ConstView factor) {
  Matrix inner = Matrix::Zero(factor.rows(), factor.rows());
  add_product(inner, 1, factor, factor, Transposed::right, Part::upper);
  return inner;
}

Matrix factor_inner_gram(Matrix inner, double ridge) {
  inner.diagonal().array() += ridge;
  factor_cholesky(inner);
  return inner;
}

Matrix WoodburySolver::solve(Matrix features, Matrix b) const {
  if (features.cols() == 0) features.setZero(factor.rows(), b.cols());
  if (b.cols() == 0) {
    b.setZero(factor.cols(), features.cols());
  } else {
    b /= ridge;
    add_product(features, -1, factor, b);
  }
  solve_cholesky(inner, features);
  add_product(b, 1, factor, features, Transposed::left);
  return b;
}

Matrix WoodburySolver::whiten_factor() const {
  Matrix result = factor;
  solve_lower(inner, result);
  return result;
}

}  // namespace meanmap
