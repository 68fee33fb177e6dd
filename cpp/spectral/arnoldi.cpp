#include "spectral/arnoldi.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <vector>

#include "linalg/product.hpp"
#include "runtime/argsort.hpp"
#include "runtime/call_context.hpp"

namespace meanmap {
namespace {

// Subtracts from `vector` its projection onto the orthonormal `rows`, and returns the coefficients.
// A second pass is needed only if the first cancels most of the vector.
Vector orthogonalize(ConstView rows, Vector& vector) {
  Eigen::Map<Matrix> row(vector.data(), 1, vector.size());
  Vector components = Vector::Zero(rows.rows());
  for (int pass = 0; pass < 2; ++pass) {
    const Matrix projection = matmul(row, rows, Transposed::right);
    add_product(row, -1, projection, rows);
    components += projection.transpose();
    if (vector.squaredNorm() > projection.squaredNorm()) break;
  }
  return components;
}

// The eigenpairs of the projected matrix. `order` ranks them by the criterion.
struct Spectrum {
  Eigen::VectorXcd values;
  Eigen::MatrixXcd vectors;
  std::vector<Index> order;

  Spectrum(const Eigen::MatrixXd& projected, EigenvalueCriterion criterion) {
    Eigen::EigenSolver<Eigen::MatrixXd> solver;
    solver.setMaxIterations(200 * projected.rows()).compute(projected);
    if (solver.info() != Eigen::Success) throw NumericalError("the QR iteration did not converge");
    values = solver.eigenvalues();
    vectors = solver.eigenvectors();
    order = argsort_by(values.size(), [&](Index k) {
      return criterion == EigenvalueCriterion::modulus ? -std::abs(values[k]) : -values[k].real();
    });
  }
};

// A Vᵀ = Vᵀ H + next · couplingᵀ, where the rows of V are the first `size_` rows of `basis_`,
// `next` is the row after them, and H and the coupling are stacked in `projected_`.
class KrylovBasis {
 public:
  KrylovBasis(const Vector& start, Index capacity)
      : basis_(capacity + 1, start.size()),
        projected_(Eigen::MatrixXd::Zero(capacity + 1, capacity)),
        in_(start.normalized()),
        out_(start.size()) {
    basis_.row(0) = in_;
  }

  Index size() const { return size_; }

  // Returns false if the space is invariant, so that its eigenvalues are exact.
  bool extend(FunctionRef<void(const Vector&, Vector&)> apply) {
    apply(in_, out_);
    ++size_;
    projected_.col(size_ - 1).head(size_) = orthogonalize(basis_.topRows(size_), out_);
    const double norm = out_.norm();
    if (size_ == in_.size() || norm <= 1e-15 * projected_.col(size_ - 1).norm()) return false;
    projected_(size_, size_ - 1) = norm;
    in_ = out_ / norm;
    basis_.row(size_) = in_;
    return true;
  }

  Spectrum compute_spectrum(EigenvalueCriterion criterion) const {
    return {projected_.topLeftCorner(size_, size_), criterion};
  }

  double compute_residual(const Spectrum& spectrum, Index k) const {
    return std::abs(spectrum.vectors.col(k).dot(projected_.row(size_).head(size_).transpose()));
  }

  Matrix compute_ritz_vector(const Spectrum& spectrum, Index k) const {
    Matrix parts(2, size_);
    parts << spectrum.vectors.col(k).real().transpose(), spectrum.vectors.col(k).imag().transpose();
    return matmul(parts, basis_.topRows(size_));
  }

  // Shrinks the space to the span of the leading half of the Ritz vectors, keeping conjugate pairs
  // together.
  void restart(const Spectrum& spectrum) {
    Matrix retained(size_ / 2 + 2, size_);
    Index count = 0;
    const auto retain_direction = [&](Vector direction) {
      const double initial_norm = direction.norm();
      orthogonalize(retained.topRows(count), direction);
      // The remainder of a nearly dependent vector is rounding error, and would violate the Arnoldi
      // relation.
      if (direction.norm() > 1e-4 * initial_norm) retained.row(count++) = direction.normalized();
    };
    for (const Index k : spectrum.order) {
      if (count >= size_ / 2) break;
      if (spectrum.values[k].imag() < 0) continue;
      retain_direction(spectrum.vectors.col(k).real());
      if (spectrum.values[k].imag() > 0) retain_direction(spectrum.vectors.col(k).imag());
    }
    const auto rotation = retained.topRows(count);
    const Matrix rotated =
        matmul(Matrix(projected_.topLeftCorner(size_ + 1, size_)), rotation, Transposed::right);
    projected_.setZero();
    projected_.topLeftCorner(count, count) = matmul(rotation, rotated.topRows(size_));
    projected_.row(count).head(count) = rotated.row(size_);
    basis_.topRows(count) = matmul(rotation, basis_.topRows(size_));
    basis_.row(count) = in_;
    size_ = count;
  }

 private:
  WorkMatrix basis_;
  Eigen::MatrixXd projected_;
  Vector in_;
  Vector out_;
  Index size_ = 0;
};

// The leading Ritz value must have converged. The modulus criterion has no later certificate, so it
// also requires convergence of any of the next few values that could still exceed the first.
bool has_converged(const KrylovBasis& krylov, const Spectrum& spectrum,
                   const ArnoldiLimits& limits) {
  const double best = std::abs(spectrum.values[spectrum.order[0]]);
  if (krylov.compute_residual(spectrum, spectrum.order[0]) > limits.tolerance * best) return false;
  const Index competitor_count =
      limits.criterion == EigenvalueCriterion::modulus ? std::min<Index>(8, krylov.size()) : 0;
  return std::all_of(
      spectrum.order.begin(), spectrum.order.begin() + competitor_count, [&](Index k) {
        const double residual = krylov.compute_residual(spectrum, k);
        return residual < 1e-8 * best || std::abs(spectrum.values[k]) + residual < best;
      });
}

}  // namespace

RitzPair run_arnoldi(FunctionRef<void(const Vector&, Vector&)> apply, const Vector& start,
                     const ArnoldiLimits& limits) {
  const Index capacity = std::min(limits.max_basis_size, start.size());
  KrylovBasis krylov(start, capacity);
  // A convergence check costs about as much as 16 · size² entries of the basis.
  const auto should_check = [&](Index size) { return size % 6 == 0 && start.size() > 16 * size; };
  for (Index product_count = 1;; ++product_count) {
    const bool is_invariant = !krylov.extend(apply);
    const bool is_full = krylov.size() == capacity;
    if (!is_invariant && !is_full && !(capacity <= 40 && should_check(krylov.size()))) continue;
    check_interrupt();
    const Spectrum spectrum = krylov.compute_spectrum(limits.criterion);
    const bool is_converged = is_invariant || has_converged(krylov, spectrum, limits);
    if (is_converged || product_count >= limits.max_products) {
      const Index best = spectrum.order[0];
      return {spectrum.values[best], krylov.compute_ritz_vector(spectrum, best), is_converged,
              product_count};
    }
    if (is_full) krylov.restart(spectrum);
  }
}

}  // namespace meanmap
