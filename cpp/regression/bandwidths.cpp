// With support rows S, query rows Q, α = (K_SS + ρW⁻¹)⁻¹ y_S and e = ∂loss/∂prediction, let
// β = (K_SS + ρW⁻¹)⁻¹ K_SQ e. Then ∂loss/∂K_QS = e αᵀ and ∂loss/∂K_SS = −β αᵀ. For the log inverse
// bandwidth θₖ and s = √3 ‖x − x′‖ in scaled features, ∂k/∂θₖ = −3 exp(−s) (xₖ − x′ₖ)².
#include "regression/bandwidths.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "data/robust_scale.hpp"
#include "data/subsample.hpp"
#include "kernels/gram.hpp"
#include "kernels/median.hpp"
#include "kernels/native_evaluator.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/product.hpp"
#include "runtime/argsort.hpp"
#include "runtime/random.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

using Eigen::placeholders::all;

constexpr Index max_rows = 16384;
// With fewer rows, the initial bandwidths are not refined.
constexpr Index min_descent_rows = 24;
// Standardized features are clipped here, which keeps the gradient free of cancellation.
constexpr double feature_limit = 1e4;
// The Huber loss is quadratic up to this multiple of the mean absolute error.
constexpr double huber_threshold = 1.5;
// An irrelevant column lowers the loss on n rows by up to this much over n.
constexpr double chance_loss_per_column = 1;
constexpr double min_log_ridge = -15;
constexpr double max_log_ridge = 5;

// Adam (Kingma and Ba 2015), with a step size that decays linearly over the second half. Its ε is a
// fraction of the mean gradient size, so that features with negligible gradients move slowly.
constexpr double step_size = 0.25;
constexpr double momentum_decay = 0.7;
constexpr double variance_decay = 0.9;
constexpr double relative_epsilon = 0.1;

struct Batch {
  TrainingData support;
  TrainingData queries;
};

// Three quarters of the groups, chosen anew for each step, may supply support rows.
Batch draw_batch(const TrainingData& data, Index size, Index step) {
  Random random(Random::derive_seed(0, step));
  std::vector<Index> starts = data.find_group_bounds();
  const Index group_count = std::ssize(starts) - 1;
  random.shuffle(starts.data(), group_count, group_count - 1);
  std::array<std::vector<Index>, 2> sides;
  for (Index k = 0; k < group_count; ++k) {
    auto& side = sides[k < std::max<Index>(3 * group_count / 4, 1) ? 0 : 1];
    for (Index i = starts[k], end = data.find_group_end(i); i < end; ++i) side.push_back(i);
  }
  for (auto& side : sides) {
    const Index count = std::min(size, std::ssize(side));
    random.shuffle(side.data(), std::ssize(side), count);
    side.resize(count);
  }
  return {data.select(sides[0]), data.select(sides[1])};
}

// Returns the loss. If `gradient` is given, it receives the derivatives in (θ, log ρ).
double evaluate_batch(const Batch& batch, const LearnedKernel& kernel, Vector* gradient) {
  const auto& [support, queries] = batch;
  const Index m = support.row_count();
  Matrix rows(m + queries.row_count(), kernel.weights.size());
  rows << support.rows, queries.rows;
  rows *= kernel.weights.asDiagonal();
  const Sample all_rows(rows);
  const Sample support_rows = all_rows.slice(0, m);
  const auto fill_gram = [&](std::string_view profile, double weight, View out) {
    const auto evaluator =
        make_distance_evaluator(profile, Vector::Constant(rows.cols(), weight), {1.0}, false);
    store_gram(*evaluator, all_rows, support_rows, out);
  };
  WorkMatrix gram(rows.rows(), m);
  fill_gram("matern1.5", 1, gram);
  auto factor = gram.topRows(m);
  const auto cross = gram.bottomRows(queries.row_count());
  factor.diagonal() += kernel.ridge * support.weights.cwiseInverse();
  factor_cholesky(factor);
  Matrix alpha = support.targets;
  solve_cholesky(factor, alpha);
  Matrix errors = matmul(cross, alpha) - queries.targets;

  // Each numeric column's loss is relative to its own error, so none dominates by its unit.
  const Vector weights = queries.weights / queries.weights.sum();
  double loss = 0;
  if (support.are_indicators) {
    const double squares = weights.dot(errors.rowwise().squaredNorm()) + 1e-12;
    loss = std::log(squares) / 2;
    errors /= squares;
  } else {
    for (auto column : errors.colwise()) {
      const double scale = weights.dot(column.cwiseAbs()) + 1e-12;
      loss += std::log(scale) / to_double(errors.cols());
      column = (column / scale).cwiseMax(-huber_threshold).cwiseMin(huber_threshold) / scale;
    }
  }
  if (gradient == nullptr) return loss;

  Matrix adjoints(rows.rows(), errors.cols());  // −β above e
  adjoints.bottomRows(errors.rows()) = weights.asDiagonal() * errors;
  adjoints.topRows(m) = -matmul(cross, adjoints.bottomRows(errors.rows()), Transposed::left);
  solve_cholesky(factor, adjoints.topRows(m));
  const double ridge_derivative =
      kernel.ridge *
      adjoints.topRows(m).cwiseProduct(alpha).rowwise().sum().dot(support.weights.cwiseInverse());

  // G = exp(−s) ∘ (adjoints αᵀ), and Σ G(i, j) (xᵢₖ − xⱼₖ)² by expanding the square.
  fill_gram("matern0.5", std::numbers::sqrt3, gram);
  Matrix moments(m, 2 * rows.cols());
  moments << rows.topRows(m).cwiseAbs2(), rows.topRows(m);
  const Matrix alpha_rows = alpha.transpose();
  Eigen::RowVectorXd sums = Eigen::RowVectorXd::Zero(rows.cols());
  constexpr Index chunk_size = 96;
  parallel_fold(
      ceil_div(rows.rows(), chunk_size), estimate_work(gram.size(), 2 + rows.cols() / 4),
      [&](Index task) -> Eigen::RowVectorXd {
        const Index count = std::min(chunk_size, rows.rows() - task * chunk_size);
        const auto x = rows.middleRows(task * chunk_size, count);
        Matrix g = matmul(adjoints.middleRows(task * chunk_size, count), alpha_rows);
        g.array() *= gram.middleRows(task * chunk_size, count).array();
        const Matrix products = matmul(g, moments);
        Vector totals(count);
        for (Index i = 0; i < count; ++i) totals[i] = sum_values(g.row(i).data(), m);
        const Matrix terms = totals.asDiagonal() * x.cwiseAbs2() + products.leftCols(x.cols()) -
                             2 * x.cwiseProduct(products.rightCols(x.cols()));
        return terms.colwise().sum();
      },
      [&](Index, const Eigen::RowVectorXd& part) { sums += part; });
  *gradient << -3 * sums.transpose(), ridge_derivative;
  return loss;
}

// Gives each feature the sum of the values of the features that share its bandwidth.
Vector sum_by_bandwidth(const TrainingData& data, const Vector& values) {
  Vector sums = Vector::Zero(data.bandwidth_count());
  for (Index k = 0; k < values.size(); ++k) sums[data.bandwidth_indices[k]] += values[k];
  return sums(data.bandwidth_indices);
}

// For each feature, the fraction of the targets' variance that its quantile bins explain, beyond
// chance. It finds an oscillating dependence, for which the gradient vanishes at wide bandwidths.
Vector screen_features(const TrainingData& data) {
  const Index n = std::min<Index>(data.row_count(), 4096);
  const Index bin_size = std::max<Index>(n / 24, 8);
  Matrix targets = data.targets.topRows(n).cwiseMax(-3).cwiseMin(3);
  targets.rowwise() -= targets.colwise().mean().eval();
  const double variance = targets.squaredNorm() / to_double(n) + 1e-300;
  Vector scores(data.rows.cols());
  parallel_for(scores.size(), estimate_work(100, n, scores.size()), [&](Index k) {
    const std::vector<Index> order = argsort_by(n, [&](Index i) { return data.rows(i, k); });
    double explained = 0;
    for (Index begin = 0, end = 0; begin < n; begin = end) {
      Eigen::RowVectorXd total = Eigen::RowVectorXd::Zero(targets.cols());
      const auto is_tied = [&](Index i, Index j) {
        return data.rows(order[i], k) == data.rows(order[j], k);
      };
      // A bin ends at a change of value, early if a run of ties follows that could fill the next.
      do {
        total += targets.row(order[end++]);
      } while (end < n &&
               (is_tied(end - 1, end) ||
                (end - begin < bin_size && !is_tied(end, std::min(end + bin_size, n - 1)))));
      explained += total.squaredNorm() / to_double(end - begin) / variance - (begin > 0 ? 1 : 0);
    }
    scores[k] = std::max(explained, 0.0) / to_double(n);
  });
  return scores;
}

// The best of some multiples of the median rule, on equal and on screened feature weights.
LearnedKernel choose_initial_kernel(const TrainingData& data, Index batch_rows) {
  const Vector scores = sum_by_bandwidth(data, screen_features(data));
  std::vector<Vector> directions{Vector::Ones(scores.size())};
  if (scores.size() > 1 && scores.maxCoeff() > 0) {
    directions.emplace_back(
        (scores.array() / scores.maxCoeff() + 0.1 / to_double(data.bandwidth_count())).sqrt());
  }
  std::vector<LearnedKernel> candidates;
  for (const Vector& direction : directions) {
    const Matrix rows =
        data.rows(sample_stratified_indices(data.row_count(), 192), all) * direction.asDiagonal();
    const Sample sample(rows);
    const double median = compute_median_distance({&sample, 1}, Metric::squared);
    for (const double multiple : {2.0, 0.5, 0.125}) {
      candidates.push_back({direction / (multiple * median), 0.1});
    }
  }
  const Batch batch = draw_batch(data, batch_rows, -1);
  std::vector<double> losses(candidates.size());
  parallel_for(std::ssize(candidates), estimate_work(candidates.size(), 50, batch_rows, batch_rows),
               [&](Index k) { losses[k] = evaluate_batch(batch, candidates[k], nullptr); });
  return candidates[std::ranges::min_element(losses) - losses.begin()];
}

// The descent leaves irrelevant columns with small random weights, and fits some noise with them.
// This keeps the leading columns, as few as cost no more loss than the others gain by chance.
LearnedKernel prune_columns(const TrainingData& data, const LearnedKernel& kernel,
                            Index batch_rows) {
  constexpr Index batch_count = 4;
  constexpr double pruned_factor = 1e-3;
  const Matrix rows =
      data.rows.topRows(std::min<Index>(data.row_count(), 1024)).cwiseMax(-3).cwiseMin(3);
  const Vector variances = sum_column_squares(Matrix(rows.rowwise() - rows.colwise().mean()));
  const Vector strengths =
      sum_by_bandwidth(data, variances.cwiseProduct(kernel.weights.cwiseAbs2()));
  std::vector<double> ranked(data.bandwidth_count());
  for (Index k = 0; k < strengths.size(); ++k) ranked[data.bandwidth_indices[k]] = strengths[k];
  std::ranges::sort(ranked, std::greater{});

  std::vector<LearnedKernel> candidates;
  std::vector<double> losses;
  for (Index kept = 1;; kept = std::min(kept + 1 + kept / 2, std::ssize(ranked))) {
    candidates.push_back({(strengths.array() >= ranked[kept - 1])
                              .select(kernel.weights, pruned_factor * kernel.weights),
                          kernel.ridge});
    losses.push_back(chance_loss_per_column * to_double(kept) / to_double(data.row_count()));
    if (kept == std::ssize(ranked)) break;
  }
  for (Index b = 0; candidates.size() > 1 && b < batch_count; ++b) {
    const Batch batch = draw_batch(data, batch_rows, -2 - b);
    parallel_for(
        std::ssize(candidates), estimate_work(candidates.size(), 50, batch_rows, batch_rows),
        [&](Index k) { losses[k] += evaluate_batch(batch, candidates[k], nullptr) / batch_count; });
  }
  return candidates[std::ranges::min_element(losses) - losses.begin()];
}

}  // namespace

std::unique_ptr<GramEvaluator> LearnedKernel::make_evaluator() const {
  return make_distance_evaluator("matern1.5", weights, {1.0}, false);
}

Vector estimate_feature_scales(const Matrix& rows) {
  const std::vector<Index> indices = sample_stratified_indices(rows.rows(), 256);
  Vector scales(rows.cols());
  parallel_for(rows.cols(), estimate_work(200, indices.size(), rows.cols()), [&](Index k) {
    scales[k] = compute_robust_scale(get_sorted_column(Sample(rows).select_rows(indices), k));
  });
  return scales;
}

LearnedKernel learn_kernel(const TrainingData& all_data, const BandwidthSearch& search) {
  TrainingData data = all_data.select(sample_stratified_indices(all_data.row_count(), max_rows));
  const Vector counts = sum_by_bandwidth(data, Vector::Ones(data.rows.cols()));
  const Vector inverse_scales =
      counts.cwiseQuotient(sum_by_bandwidth(data, estimate_feature_scales(data.rows)));
  if (data.find_group_end(0) == data.row_count()) return {inverse_scales, 1};
  Eigen::RowVectorXd centers(data.rows.cols());
  for (Index k = 0; k < centers.size(); ++k) {
    const auto sorted =
        get_sorted_column(Sample(data.rows).slice(0, std::min<Index>(data.row_count(), 33)), k);
    centers[k] = sorted[sorted.size() / 2];
  }
  data.rows = ((data.rows.rowwise() - centers) * inverse_scales.asDiagonal())
                  .cwiseMax(-feature_limit)
                  .cwiseMin(feature_limit);
  data.targets.rowwise() -= (data.weights.transpose() * data.targets / data.weights.sum()).eval();
  if (!data.are_indicators) {
    for (auto column : data.targets.colwise()) {
      column /= column.stableNorm() / std::sqrt(to_double(column.size())) + 1e-300;
    }
  }

  LearnedKernel kernel = choose_initial_kernel(data, search.batch_rows);
  const Index d = data.rows.cols();
  Vector parameters(d + 1);
  parameters << kernel.weights.array().log(), std::log(kernel.ridge);
  Vector gradient(d + 1);
  Eigen::ArrayXd momentum = Eigen::ArrayXd::Zero(d + 1);
  Eigen::ArrayXd variance = momentum;
  const Vector feature_fractions =
      sum_by_bandwidth(data, Vector::Ones(d)).cwiseInverse() / to_double(data.bandwidth_count());
  const Index step_count = data.row_count() >= min_descent_rows ? search.step_count : 0;
  Progress progress(to_double(step_count));
  for (Index step = 0; step < step_count; ++step) {
    evaluate_batch(draw_batch(data, search.batch_rows, step), kernel, &gradient);
    gradient.head(d) = sum_by_bandwidth(data, gradient.head(d));
    momentum += (1 - momentum_decay) * (gradient.array() - momentum);
    variance += (1 - variance_decay) * (gradient.array().square() - variance);
    const Eigen::ArrayXd sizes = (variance / (1 - std::pow(variance_decay, step + 1))).sqrt();
    const double rate = step_size * std::min(1.0, 2 - 2 * to_double(step) / to_double(step_count));
    parameters.array() -=
        rate / (1 - std::pow(momentum_decay, step + 1)) * momentum /
        (sizes + relative_epsilon * sizes.head(d).matrix().dot(feature_fractions) + 1e-12);
    parameters[d] = std::clamp(parameters[d], min_log_ridge, max_log_ridge);
    kernel = {parameters.head(d).array().exp(), std::exp(parameters[d])};
    progress.advance();
  }
  kernel = prune_columns(data, kernel, search.batch_rows);
  kernel.weights.array() *= inverse_scales.array();
  return kernel;
}

}  // namespace meanmap
