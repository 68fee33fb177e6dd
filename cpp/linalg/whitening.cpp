#include "linalg/whitening.hpp"

#include <Eigen/Eigenvalues>

namespace meanmap {

Matrix compute_whitener(const Matrix& symmetric, double min_eigenvalue, double regularization) {
  if (symmetric.size() == 0) return symmetric;
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(symmetric);
  if (solver.info() != Eigen::Success) throw NumericalError("the QR iteration did not converge");
  const Index rank = (solver.eigenvalues().array() > min_eigenvalue).count();
  const Vector scales = (solver.eigenvalues().tail(rank).array() + regularization).sqrt().inverse();
  return solver.eigenvectors().rightCols(rank) * scales.asDiagonal();
}

}  // namespace meanmap
