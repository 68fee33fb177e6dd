#include "spectral/signed_radius.hpp"

#include <Eigen/Eigenvalues>
#include <cmath>
#include <limits>

#include "linalg/product.hpp"
#include "runtime/call_context.hpp"
#include "runtime/random.hpp"
#include "spectral/arnoldi.hpp"

namespace meanmap {
namespace {

// Squaring a matrix of this size 44 times takes 10¹² operations.
constexpr Index max_dense_size = 2304;
// The QR method cannot be interrupted, and takes about a second at this size.
constexpr Index max_qr_size = 800;

// ‖Ax − θx‖ / ‖x‖ for the complex Ritz pair, recomputed with the operator.
double compute_true_residual(FunctionRef<void(const Vector&, Vector&)> apply,
                             const RitzPair& pair) {
  const Vector re = pair.vector.row(0);
  const Vector im = pair.vector.row(1);
  Vector image(re.size());
  apply(re, image);
  double squared_norm = (image - pair.value.real() * re + pair.value.imag() * im).squaredNorm();
  apply(im, image);
  squared_norm += (image - pair.value.real() * im - pair.value.imag() * re).squaredNorm();
  return std::sqrt(squared_norm) / pair.vector.norm();
}

// The rounding errors of a run depend on its index. A highly nonnormal matrix can amplify them
// without bound, which no residual detects, so a result is accepted only if two runs agree.
template <class Run>
std::optional<double> run_and_confirm(const Run& run, double tolerance = 2e-9) {
  const std::optional<double> first = run(0);
  const std::optional<double> second = first ? std::optional<double>(run(1)) : first;
  return second && std::abs(*first - *second) <= tolerance * *first ? first : std::nullopt;
}

// The dense transpose of the matrix for run 0. For run 1, a random diagonal similarity changes the
// rounding of every entry.
Matrix to_dense(const Operator& matrix, int run_index) {
  const Index n = matrix.size();
  Random random(0);
  const Vector scales =
      Vector::NullaryExpr(n, [&] { return 1 + run_index * random.draw_uniform(); });
  Matrix entries(n, n);
  Vector column(n);
  for (Index j = 0; j < n; ++j) {
    matrix.apply(scales[j] * Vector::Unit(n, j), column);
    entries.row(j) = column.cwiseQuotient(scales);
  }
  return entries;
}

std::optional<double> solve_by_qr(const Matrix& entries) {
  Eigen::EigenSolver<Eigen::MatrixXd> solver;
  solver.setMaxIterations(200 * entries.rows()).compute(entries, false);
  check_interrupt();
  if (solver.info() != Eigen::Success) return std::nullopt;
  return solver.eigenvalues().cwiseAbs().maxCoeff();
}

// Gelfand's formula: ‖Aᴺ‖^(1/N) converges to the radius, however many eigenvalues have that
// modulus. At N = 2⁴⁴, a factor of e¹⁰⁰ between the norm and the Nth power of the radius gives an
// error of 6e-12. It is faster than the QR method but less stable: the error of a square is
// relative to ‖Aᴺ‖², not ‖A²ᴺ‖.
double solve_by_squaring(Matrix power) {
  double log_radius = 0;
  for (int squarings = 0;; ++squarings) {
    const double norm = power.norm();
    if (norm == 0) return 0;
    log_radius += std::ldexp(std::log(norm), -squarings);
    if (squarings == 44) return std::exp(log_radius);
    power /= norm;
    power = matmul(power, power);
    check_interrupt();
  }
}

// The radius from a short run of Arnoldi's method on Aᵖ. The run must be short: if the leading
// eigenvalues are clustered, repeated restarts can filter out the largest and converge to another.
std::optional<double> solve_by_arnoldi(const Operator& matrix, Index power, Index basis_size,
                                       int run_index) {
  const Index n = matrix.size();
  Random random(run_index);
  const Vector start =
      Vector::NullaryExpr(n, [&] { return random.draw_uniform() - 0.25; }).normalized();

  // A few power iterations estimate the scale of Aᵖ and detect a nilpotent matrix.
  Vector v = start;
  Vector image(n);
  double reference_log_scale = -std::numeric_limits<double>::infinity();
  for (int step = 0; step < (power == 1 ? 4 : 1); ++step) {
    const double scale = matrix.apply_power(power, v, image);
    const double log_growth = scale + std::log(image.norm());
    if (!(log_growth > reference_log_scale + std::log(1e-15))) return 0;
    reference_log_scale = std::max(reference_log_scale, log_growth);
    v = image.normalized();
  }
  const auto apply = [&](const Vector& in, Vector& out) {
    const double scale = matrix.apply_power(power, in, out);
    out *= std::exp(scale - reference_log_scale);
  };

  const RitzPair pair =
      run_arnoldi(apply, start, {EigenvalueCriterion::modulus, basis_size, 3 * basis_size, 1e-14});
  const double modulus = std::abs(pair.value);
  // The operator has been scaled to a norm of about one or more.
  if (!pair.converged || !(compute_true_residual(apply, pair) <= 1e-11 * std::max(modulus, 1.0))) {
    return std::nullopt;
  }
  return std::exp((std::log(modulus) + reference_log_scale) / to_double(power));
}

}  // namespace

// A matrix power preserves the order of the moduli and increases their relative gaps. Among n
// eigenvalues distributed over a disk, the outermost are about 1/√n apart.
std::optional<double> compute_signed_radius(const Operator& matrix) {
  const Index n = matrix.size();
  const Index period = matrix.period();
  const Index base = to_double(period) * matrix.estimate_cost() < 1e11 ? period : 1;
  Index basis_size = n <= 64 ? n : 32;
  for (Index power = 1; power * power <= 4 * n; power *= 4) {
    const auto search = [&](int run_index) {
      return solve_by_arnoldi(matrix, base * power, basis_size, run_index);
    };
    if (const auto radius = run_and_confirm(search)) return radius;
    // For a small matrix, squaring costs no more than the next attempt would.
    if (n <= 4 * basis_size) break;
    basis_size = std::max(basis_size, std::min(basis_size + 16, compute_max_basis_size(n)));
  }
  if (n > max_dense_size) return std::nullopt;
  const auto radius = run_and_confirm(
      [&](int run_index) { return solve_by_squaring(to_dense(matrix, run_index)); });
  if (radius || n > max_qr_size) return radius;
  return run_and_confirm([&](int run_index) { return solve_by_qr(to_dense(matrix, run_index)); },
                         1e-7);
}

}  // namespace meanmap
