// For any positive v, the radius lies between the minimum and the maximum of (Av)ᵢ / vᵢ (the
// Collatz–Wielandt bounds). The methods here, tried in order of cost, only propose a better v, and
// the solver stops when the bounds agree. A method that fails costs time but cannot cause a wrong
// result.
#include "spectral/perron.hpp"

#include <cmath>
#include <limits>

#include "spectral/arnoldi.hpp"
#include "spectral/shifted_lu.hpp"
#include "spectral/splitting.hpp"

namespace meanmap {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
// The midpoint of bounds with this relative width has a relative error of at most 1e-10.
constexpr double tolerance = 2e-10;
// Positive entries of v are at least this fraction of the largest, so that products cannot
// underflow.
constexpr double min_entry = 1e-200;

class PerronSolver {
 public:
  PerronSolver(const Operator& matrix, double negligible)
      : matrix_(matrix), negligible_(negligible), v_(Vector::Ones(matrix.size())), av_(v_.size()) {
    update_bounds();
  }

  bool has_converged() const {
    return upper_ <= negligible_ || upper_ - lower_ <= tolerance * upper_;
  }
  double get_root() const { return upper_ <= negligible_ ? 0 : (lower_ + upper_) / 2; }

  bool try_power_iteration() {
    // This many more steps cost about as much as Arnoldi's method would.
    const double cost = matrix_.estimate_cost() * to_double(power_);
    const double max_steps = 25 + (estimate_work(800, v_.size()) + 6e5) / cost;
    return iterate_while_converging(max_steps, [&] { set_vector(av_); });
  }

  bool try_splitting() {
    Splitting splitting(matrix_.find_dominant_edges());
    if (splitting.apply(v_).sum() < 0.5 * av_.sum()) return false;
    return iterate_while_converging(
        25, [&] { set_vector(splitting.refine_vector(v_, av_, 1e-3 * gap_ * gap_ + 1e-14)); });
  }

  // The eigenvalues of a matrix of period p come in sets of p of equal modulus. Aᵖ maps each set to
  // one eigenvalue.
  bool try_periodic_power() {
    const Index period = matrix_.period();
    const bool is_affordable = matrix_.graph() == nullptr || period <= 64;
    if (period == 1 || !is_affordable) return false;
    power_ = period;
    update_bounds();
    return try_power_iteration();
  }

  // A Ritz vector is accurate relative to its largest entry, but the bounds need componentwise
  // accuracy. Each round therefore works on D⁻¹AD with D = diag(v), whose eigenvector is nearly
  // constant.
  bool try_arnoldi(Index remaining_products) {
    // The basis must be larger than the number of eigenvalues clustered near the root.
    const Index max_basis_size = compute_max_basis_size(v_.size());
    for (Index basis_size = 20; remaining_products > 0 && !has_converged();) {
      const Vector scale = v_;
      const Vector reciprocal = (scale.array() > 0).select(scale.cwiseInverse(), 0);
      const double reference_log_scale = log_scale_ + std::log(av_.maxCoeff());
      Vector scaled(v_.size());
      const auto apply = [&](const Vector& in, Vector& out) {
        scaled = in.cwiseProduct(scale);
        const double factor =
            std::exp(matrix_.apply_power(power_, scaled, out) - reference_log_scale);
        out = out.cwiseProduct(reciprocal) * factor;
      };
      // Entries of v at min_entry would make the squares of D⁻¹AD overflow.
      if ((av_.cwiseProduct(reciprocal).array() > 1e100 * av_.maxCoeff()).any()) return false;
      const RitzPair pair =
          run_arnoldi(apply, scale.cwiseProduct(reciprocal),
                      {EigenvalueCriterion::real_part, basis_size,
                       std::min(basis_size * basis_size / 4, remaining_products), 1e-13});
      const Vector magnitudes = pair.vector.colwise().norm();
      set_vector(scale.cwiseProduct(magnitudes.cwiseMax(1e-15 * magnitudes.maxCoeff())));
      for (int step = 0; step < 3 && !has_converged(); ++step) set_vector(av_);
      remaining_products -= pair.product_count + 4;
      if (!pair.converged)
        basis_size = std::max(basis_size, std::min(basis_size * 8 / 5, max_basis_size));
      if (!has_converged()) tighten_lower_bound();
    }
    return has_converged();
  }

  // Inverse iteration. The shift follows the eigenvalue estimate, or bisects the bounds if that
  // converges slowly.
  bool try_inverse_iteration(ShiftedLu& lu) {
    power_ = 1;
    double shift = upper_ * (1 + tolerance);
    for (int round = 0; round < 200 && !has_converged(); ++round) {
      const double width = upper_ - lower_;
      double proposal = 0;
      if (lu.factor(shift)) {
        upper_ = std::min(upper_, shift);
        proposal = iterate_inverse(lu, shift);
      } else {
        lower_ = std::max(lower_, shift);
      }
      const bool use_proposal = round % 4 != 3 || upper_ - lower_ < width / 2;
      shift =
          use_proposal && proposal > lower_ && proposal < upper_ ? proposal : (lower_ + upper_) / 2;
    }
    return has_converged();
  }

 private:
  // Repeats `step` while the convergence rate of the bounds predicts termination within `max_steps`
  // steps.
  template <class Step>
  bool iterate_while_converging(double max_steps, const Step& step) {
    // One step propagates a change along one edge, so on a sparse graph the bounds can stagnate for
    // several steps. The rate is then measured over a longer window.
    const int window = matrix_.graph() != nullptr ? 8 : 4;
    for (int round = 0; !has_converged(); ++round) {
      const double previous_gap = gap_;
      for (int k = 0; k < window && !has_converged(); ++k) step();
      const double convergence_rate = std::log(previous_gap / gap_) / window;
      if (round > 0 && !(convergence_rate * max_steps > std::log(gap_ / tolerance))) break;
      if (round > max_steps) break;
    }
    return has_converged();
  }

  // Returns the next shift: slightly above the estimate or, once the upper bound has reached it,
  // slightly below.
  double iterate_inverse(const ShiftedLu& lu, double shift) {
    double estimate = shift;
    double change = infinity;
    for (int step = 0; step < 16 && !has_converged(); ++step) {
      const Vector x = lu.solve(v_);
      if (!x.allFinite()) return 0;
      const double next = shift - v_.sum() / x.sum();
      change = std::abs(next - estimate);
      estimate = next;
      set_vector(x);
    }
    const double margin = 0.4 * tolerance * estimate;
    return upper_ < estimate + 1.2 * margin ? estimate - margin : estimate + margin + 8 * change;
  }

  // Exact zeros are preserved: they mark nodes from which no cycle is reachable.
  void set_vector(const Vector& proposal) {
    const double scale = 1 / proposal.maxCoeff();
    if (!std::isfinite(scale) || !(scale > 0)) return;
    v_ = (proposal.array() > 0).select((proposal * scale).cwiseMax(min_entry), 0);
    update_bounds();
  }

  double to_radius(double ratio, double log_scale) const {
    return power_ == 1 ? ratio : std::exp((std::log(ratio) + log_scale) / to_double(power_));
  }

  // The lower bound holds for any nonnegative vector, so it treats entries at min_entry as zeros
  // and subtracts a bound on their contribution to the product.
  void update_bounds() {
    log_scale_ = matrix_.apply_power(power_, v_, av_);
    if (!av_.allFinite()) throw NumericalError("the product with the model overflows");
    double min_ratio = infinity;
    double max_ratio = 0;
    if (v_.minCoeff() > 1e40 * min_entry) {
      ratios_ = av_.cwiseQuotient(v_);
      min_ratio = ratios_.minCoeff();
      max_ratio = ratios_.maxCoeff();
    } else {
      const double floor_error = 1e20 * min_entry * av_.maxCoeff();
      for (Index i = 0; i < v_.size(); ++i) {
        if (av_[i] > 0) max_ratio = std::max(max_ratio, av_[i] / v_[i]);
        if (v_[i] > min_entry)
          min_ratio = std::min(min_ratio, std::max(0.0, av_[i] - floor_error) / v_[i]);
      }
    }
    min_ratio = to_radius(min_ratio, log_scale_);
    max_ratio = to_radius(max_ratio, log_scale_);
    gap_ = min_ratio > 0 ? std::log(max_ratio / min_ratio) : infinity;
    lower_ = std::max(lower_, min_ratio);
    upper_ = std::min(upper_, max_ratio);
  }

  // The ratios of rows that cannot reach the dominant component never converge to the radius. A
  // vector that is zero on those rows gives the lower bound instead.
  void tighten_lower_bound() {
    const double threshold =
        std::exp(to_double(power_) * std::log(upper_ * (1 - tolerance)) - log_scale_);
    const Vector masked = (av_.array() >= threshold * v_.array()).select(v_, 0);
    if (!(masked.maxCoeff() > 0)) return;
    Vector image(masked.size());
    const double log_scale = matrix_.apply_power(power_, masked, image);
    const double min_ratio =
        (masked.array() > 0).select(image.cwiseQuotient(masked), infinity).minCoeff();
    lower_ = std::max(lower_, to_radius(min_ratio, log_scale));
  }

  const Operator& matrix_;
  double negligible_;
  Index power_ = 1;
  Vector v_;
  Vector av_;  // Aᵖv / exp(log_scale)
  Vector ratios_;
  double log_scale_ = 0;
  double gap_ = infinity;  // between the logarithms of the bounds that v itself gives
  double lower_ = 0;
  double upper_ = infinity;
};

bool run_methods(PerronSolver& solver, const Operator& matrix, Index max_iterations) {
  if (solver.try_power_iteration() || solver.try_splitting() || solver.try_periodic_power())
    return true;
  if (matrix.graph() == nullptr) return solver.try_arnoldi(max_iterations);
  if (solver.try_arnoldi(200)) return true;
  ShiftedLu lu(*matrix.graph());
  // Inverse iteration takes about ten factorizations, and an Arnoldi step about 30 cycles per row.
  const double step = matrix.estimate_cost() + estimate_work(30, matrix.size());
  const auto iteration_budget =
      static_cast<Index>(std::min(to_double(max_iterations), 3 * lu.estimate_cost() / step));
  if (iteration_budget > 200 && solver.try_arnoldi(iteration_budget)) return true;
  return lu.estimate_cost() < 5e10 && solver.try_inverse_iteration(lu);
}

}  // namespace

std::optional<double> compute_perron_root(const Operator& matrix, double negligible,
                                          Index max_iterations) {
  PerronSolver solver(matrix, negligible);
  if (!run_methods(solver, matrix, max_iterations)) return std::nullopt;
  return solver.get_root();
}

}  // namespace meanmap
