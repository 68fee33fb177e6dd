#include "stats/mmd.hpp"

#include <cmath>
#include <limits>
#include <vector>

#include "data/subsample.hpp"
#include "kernels/expansion.hpp"
#include "kernels/gram.hpp"
#include "kernels/tiling.hpp"
#include "linalg/product.hpp"
#include "linalg/transpose.hpp"

namespace meanmap {
namespace {

// The fixed overhead per pair of samples, in cycles.
constexpr double call_cost = 1000;

// Runs jobs of mixed sizes. A job with a large fraction of the total work runs alone on all
// threads, and the others are distributed among the threads. pairs(job) is its number of kernel
// values.
template <class CountPairs, class Job>
void run_jobs(Index job_count, double cost, const CountPairs& pairs, const Job& job) {
  double total = 0;
  std::vector<Index> candidates;
  for (Index k = 0; k < job_count; ++k) {
    if (k % 65536 == 65535) check_interrupt();
    const double size = pairs(k);
    total += size;
    if (size > std::max(total / 32, estimate_work(480, 480))) candidates.push_back(k);
  }
  const double large_job_threshold = std::max(total / 32, estimate_work(480, 480));
  Progress progress(total);
  for (const Index k : candidates) {
    if (pairs(k) > large_job_threshold) progress.run_step(pairs(k), [&] { job(k); });
  }
  parallel_for_chunks(
      job_count, ceil_div(job_count, 4096), total * cost + estimate_work(job_count, call_cost),
      [&](Index begin, Index count) {
        for (Index k = begin; k < begin + count; ++k) {
          if (const double size = pairs(k); size > 0 && size <= large_job_threshold) {
            job(k);
            progress.advance(size);
          }
        }
      });
}

// Σ k(aᵢ, bⱼ) over all pairs, or over i < j with Part::upper.
double compute_kernel_sum(const GramEvaluator& evaluator, const Sample& a, const Sample& b,
                          Part part) {
  if (evaluator.sums_in_linear_time() || std::max(a.rows(), b.rows()) <= evaluator.tile_size()) {
    return evaluator.sum(a, b, part);
  }
  long double total = 0;
  Tiling(evaluator, a, b, part)
      .fold(
          0, [&](const Strip& strip) { return evaluator.sum(strip.a, strip.b, strip.part); },
          [&](const Strip&, double sum) { total += sum; });
  return static_cast<double>(total);
}

WithinSampleSums compute_within_sums(const GramEvaluator& evaluator, const Sample& sample,
                                     bool biased) {
  return {to_double(sample.rows()), compute_kernel_sum(evaluator, sample, sample, Part::upper),
          biased ? compute_gram_diagonal(evaluator, sample).sum() : 0};
}

void compute_sums_by_tiles(const GramEvaluator& evaluator, std::span<const Sample> samples,
                           std::span<const Sample> others, bool biased,
                           std::span<WithinSampleSums> within_sums, View cross) {
  const bool symmetric = others.empty();
  if (symmetric) others = samples;
  const auto get_sample = [&](Index k) {
    return k < cross.rows() ? samples[k] : others[k - cross.rows()];
  };

  // The first jobs are the entries of `cross`, and the remaining ones the within-sample sums.
  const auto pairs = [&](Index k) {
    if (k >= cross.size())
      return estimate_work(get_sample(k - cross.size()).rows(),
                           get_sample(k - cross.size()).rows()) /
             2;
    const auto [i, j] = std::div(k, cross.cols());
    return symmetric && j <= i ? 0 : estimate_work(samples[i].rows(), others[j].rows());
  };
  run_jobs(cross.size() + std::ssize(within_sums),
           evaluator.estimate_cost(samples[0].feature_count()), pairs, [&](Index k) {
             if (k >= cross.size()) {
               within_sums[k - cross.size()] =
                   compute_within_sums(evaluator, get_sample(k - cross.size()), biased);
               return;
             }
             const auto [i, j] = std::div(k, cross.cols());
             cross(i, j) = compute_kernel_sum(evaluator, samples[i], others[j], Part::full);
           });
}

// `samples` followed by `others`.
std::vector<Sample> concatenate_samples(std::span<const Sample> samples,
                                        std::span<const Sample> others) {
  std::vector<Sample> all(samples.begin(), samples.end());
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

void compute_sums_by_expansion(const GramEvaluator& evaluator, const GaussianExpansion& expansion,
                               std::span<const Sample> all, std::span<WithinSampleSums> within_sums,
                               View cross) {
  const Matrix sums = expansion.sum_features(all);
  std::vector<Matrix> copies(all.size());
  std::vector<Sample> outside;
  outside.reserve(all.size());
  for (Index s = 0; s < std::ssize(all); ++s) {
    outside.emplace_back(copies[s] = gather_rows(all.subspan(s, 1), expansion.outside_indices(s)));
  }
  // Σ k over all pairs between two ranges of samples. Pairs of two outside rows are counted twice,
  // so they are subtracted once.
  const auto compute_totals = [&](Index row, Index rows, Index column, Index columns) {
    Matrix total =
        matmul(sums.middleRows(row, rows), sums.middleRows(column, columns), Transposed::right);
    const auto add = [&](double sign, std::span<const Sample> a, std::span<const Sample> b) {
      a = a.subspan(row, rows);
      b = b.subspan(column, columns);
      if (count_pooled_rows(a) == 0 || count_pooled_rows(b) == 0) return;
      Matrix part = Matrix::Zero(rows, columns);
      compute_sums_by_tiles(evaluator, a, b, false, {}, part);
      total += sign * part;
    };
    add(1, outside, all);
    add(1, all, outside);
    add(-1, outside, outside);
    return total;
  };
  cross = compute_totals(0, cross.rows(), std::ssize(all) - cross.cols(), cross.cols());
  const bool symmetric = std::ssize(all) == cross.rows();
  for (Index s = 0; s < std::ssize(within_sums); ++s) {
    const double rows = to_double(all[s].rows());
    within_sums[s] = {
        rows, ((symmetric ? cross(s, s) : compute_totals(s, 1, s, 1)(0, 0)) - rows) / 2, rows};
  }
  // Callers sum this matrix, and expect zeros on and below the diagonal.
  for (Index s = 0; symmetric && s < cross.rows(); ++s) cross.row(s).head(s + 1).setZero();
}

}  // namespace

double compute_mmd_squared(const WithinSampleSums& x, const WithinSampleSums& y, double cross,
                           bool biased) {
  const auto compute_mean = [&](const WithinSampleSums& within_sums) {
    return biased
               ? (2 * within_sums.pair_sum + within_sums.trace) /
                     (within_sums.row_count * within_sums.row_count)
               : 2 * within_sums.pair_sum / (within_sums.row_count * (within_sums.row_count - 1));
  };
  const double within = compute_mean(x) + compute_mean(y);
  const double value = within - 2 * cross / (x.row_count * y.row_count);
  if (!std::isfinite(value)) throw NumericalError("the sums of kernel values overflow float64");
  // The biased value is a squared norm, and a square root would amplify its rounding error to 1e-8.
  const double rounding = 64 * std::numeric_limits<double>::epsilon() * std::abs(within);
  return biased && value <= rounding ? 0 : value;
}

double count_pairs(const std::vector<Index>& sizes, Index count, bool include_within) {
  double rows = 0;
  double others = 0;
  double within = 0;
  for (Index s = 0; s < std::ssize(sizes); ++s) {
    (s < count ? rows : others) += to_double(sizes[s]);
    within += estimate_work(sizes[s], sizes[s]) / 2;
  }
  return count == std::ssize(sizes) ? rows * rows / 2
                                    : rows * others + (include_within ? within : 0);
}

void compute_kernel_sums(const GramEvaluator& evaluator, std::span<const Sample> samples,
                         std::span<const Sample> others, bool biased,
                         std::span<WithinSampleSums> within_sums, View cross) {
  const std::vector<Sample> all = concatenate_samples(samples, others);
  std::vector<Index> sizes(all.size());
  std::ranges::transform(all, sizes.begin(), &Sample::rows);
  const double pairs = count_pairs(sizes, std::ssize(samples), !within_sums.empty());
  if (const auto expansion =
          GaussianExpansion::make_plan(evaluator, all, pairs, to_double(cross.size()))) {
    compute_sums_by_expansion(evaluator, *expansion, all, within_sums, cross);
  } else {
    compute_sums_by_tiles(evaluator, samples, others, biased, within_sums, cross);
  }
}

void compute_mmd_matrix(const GramEvaluator& evaluator, std::span<const Sample> samples,
                        std::span<const Sample> others, bool biased, View out) {
  const bool symmetric = others.empty();
  const Index first_other = symmetric ? 0 : out.rows();
  std::vector<WithinSampleSums> within_sums(samples.size() + others.size());
  compute_kernel_sums(evaluator, samples, others, biased, within_sums, out);
  for (Index i = 0; i < out.rows(); ++i) {
    if (symmetric) out(i, i) = 0;
    for (Index j = symmetric ? i + 1 : 0; j < out.cols(); ++j) {
      out(i, j) =
          compute_mmd_squared(within_sums[i], within_sums[first_other + j], out(i, j), biased);
    }
    check_interrupt();
  }
  if (symmetric) mirror_upper_triangle(out);
}

}  // namespace meanmap
