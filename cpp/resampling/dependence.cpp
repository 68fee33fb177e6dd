// Each column gives three bounded features: its clipped value, the magnitude of that value, and a
// missing indicator. For independent rows, the sum of a feature over a batch of s rows has s times
// the variance of one value. The ratio V(s) of the observed variance to that converges to the
// integrated correlation time (the method of batch means).
//
// A sorted table is not a time series, so monotonic columns are excluded. A table sorted by an
// unobserved key has an autocorrelation that barely decays with the lag, and both samples then
// follow the same trajectory from their first row to their last, unlike two segments of a time
// series.
#include "resampling/dependence.hpp"

#include <bit>
#include <cmath>
#include <vector>

#include "runtime/random.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

using Array = Eigen::ArrayXd;

// The leading rows of the moment matrix. The batch sums follow them.
enum MomentRow : std::uint8_t {
  square_sum_row,
  difference_sum_row,
  pair_count_row,
  increase_count_row,
  decrease_count_row,
  first_batch_row
};
constexpr Index features_per_column = 3;
constexpr Index max_batches = 512;
constexpr Index min_batches = 6;
constexpr Index trajectory_length = 8;
// The z-score thresholds for the lag-1 autocorrelation, and for the variance ratio at any one batch
// size.
constexpr double lag1_threshold = 2.8;
constexpr double batch_threshold = 3.4;

Index compute_batch_size(Index rows) {
  return static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(ceil_div(rows, max_batches))));
}

// The z-score of a variance ratio (Wilson and Hilferty 1931).
template <class VarianceRatio>
auto compute_z_score(const VarianceRatio& ratio, double degrees_of_freedom) {
  using std::cbrt;
  const double variance = 2 / (9 * degrees_of_freedom);
  return (cbrt(ratio) - (1 - variance)) / std::sqrt(variance);
}

// Serial statistics of one sample's standardized features. They are zero for an excluded feature.
struct SerialProfile {
  SerialProfile(const SerialMoments& sample, const Vector& category_counts)
      : rows(to_double(sample.row_count)) {
    const Index size = compute_batch_size(sample.row_count);
    const auto sums = sample.sums.bottomRows(sample.sums.rows() - first_batch_row);
    const Array mean = sums.colwise().sum().transpose() / rows;
    const Array variance =
        sample.sums.row(square_sum_row).transpose().array() / rows - mean.square();
    // A feature that is nonzero in few rows is too far from normal for these z-scores.
    is_used = (variance * rows > std::min(rows / 8, 12.0)).cast<double>();
    for (Index k = 0; k < is_used.size(); ++k) {
      const Index column = k % category_counts.size();
      const double increases = sample.sums(increase_count_row, column);
      const double decreases = sample.sums(decrease_count_row, column);
      const bool is_monotonic = category_counts[column] > 0
                                    ? increases + decreases < category_counts[column]
                                    : increases == 0 || decreases == 0;
      if (is_monotonic && k < 2 * category_counts.size()) is_used[k] = 0;
    }
    const Array scale = is_used / variance.max(1e-9).sqrt();
    // The mean squared difference of adjacent rows is 2(1 − ρ) times the variance.
    const double pair_count = std::max(1.0, sample.sums(pair_count_row, 0));
    lag1_autocorrelation = is_used - sample.sums.row(difference_sum_row).transpose().array() *
                                         scale.square() / (2 * pair_count);

    Matrix batches = (sums.topRows(sample.row_count / size).rowwise() -
                      to_double(size) * mean.matrix().transpose()) *
                     scale.matrix().asDiagonal();
    effective_feature_count = estimate_effective_features(batches);
    trajectory.resize(trajectory_length, batches.cols());
    for (Index step = 0; step < trajectory_length; ++step) {
      const Index begin = step * batches.rows() / trajectory_length;
      const Index count =
          std::max<Index>(1, (step + 1) * batches.rows() / trajectory_length - begin);
      trajectory.row(step) = batches.middleRows(begin, count).colwise().mean() / to_double(size);
    }
    for (Index s = size; batches.rows() >= min_batches; s *= 2) {
      const double count = to_double(batches.rows());
      // The expectation over all row permutations. With many columns, even a bias of 1/n would be
      // significant.
      const double expected = count * to_double(s) * (rows - to_double(s)) / (rows - 1);
      if (s > 1)
        ratios.push_back({to_double(s), (count - 1) * to_double(s) / to_double(s - 1),
                          sum_column_squares(batches).array() / expected});
      for (Index i = 0; i < batches.rows() / 2; ++i)
        batches.row(i) = batches.row(2 * i) + batches.row(2 * i + 1);
      batches.conservativeResize(batches.rows() / 2, Eigen::NoChange);
    }
  }

  // The effective number of uncorrelated features: (Σ variances)² / Σ covariances².
  double estimate_effective_features(const Matrix& batches) const {
    constexpr Index sampled_pair_count = 400;
    Random random(0);
    double total = 0;
    for (Index k = 0; k < sampled_pair_count; ++k) {
      const Index i = random.draw_index(batches.rows());
      total += std::pow(batches.row(i).dot(batches.row(
                            (i + 1 + random.draw_index(batches.rows() - 1)) % batches.rows())),
                        2);
    }
    const double trace = batches.squaredNorm() / to_double(batches.rows());
    return total > 0 ? std::clamp(trace * trace * sampled_pair_count / total, 1.0,
                                  std::max(1.0, is_used.sum()))
                     : 1;
  }

  // The effective number of uncorrelated features among those selected.
  double count_effective_features(const Array& selected) const {
    return std::max(
        1.0, effective_feature_count * (selected * is_used).sum() / std::max(1.0, is_used.sum()));
  }

  double average_over(const Array& values, const Array& selected) const {
    return (values * selected * is_used).sum() / std::max(1.0, (selected * is_used).sum());
  }

  struct VarianceRatio {
    double size;
    double degrees_of_freedom;
    Array values;
  };

  double rows;
  Array is_used;
  Array lag1_autocorrelation;  // per feature
  double effective_feature_count;
  Matrix trajectory;  // the feature means over equal segments of the sample
  std::vector<VarianceRatio> ratios;
};

// A 0/1 mask of the serially dependent features. It is all zero if no test is significant.
Array select_dependent_features(std::span<const SerialProfile> profiles) {
  const Array ones = Array::Ones(profiles[0].is_used.size());
  Array lag1 = 0 * ones;
  Array rows = 0 * ones;
  Array scores = 0 * ones;
  double joint_statistic = 0;
  double joint_variance = 0;
  double test_count = 1;
  bool is_dependent = false;
  for (const SerialProfile& profile : profiles) {
    lag1 += profile.rows * profile.lag1_autocorrelation;
    rows += profile.rows * profile.is_used;
    joint_statistic += profile.rows * profile.average_over(profile.lag1_autocorrelation, ones);
    joint_variance += profile.rows / profile.effective_feature_count;
    test_count += profile.is_used.sum() * to_double(profile.ratios.size() + 1);
    for (const auto& [size, degrees_of_freedom, values] : profile.ratios) {
      scores = scores.max(compute_z_score(values, degrees_of_freedom));
      is_dependent |=
          compute_z_score(profile.average_over(values, ones),
                          degrees_of_freedom * profile.effective_feature_count) > batch_threshold;
    }
  }
  scores = scores.max(lag1 / rows.max(1).sqrt());
  // The maximum of `test_count` standard normal scores exceeds this with probability about 1/300.
  const double max_z_threshold = std::sqrt(2 * std::log(100 * test_count)) - 0.2;
  is_dependent |= joint_statistic > lag1_threshold * std::sqrt(joint_variance) ||
                  scores.maxCoeff() > max_z_threshold;
  if (!is_dependent) return 0 * ones;
  return (scores >= std::min(3.0, 0.6 * scores.maxCoeff())).cast<double>();
}

double estimate_block_length(const SerialProfile& profile, const Array& selected) {
  const double feature_count = profile.count_effective_features(selected);
  const double lag1 =
      std::clamp(profile.average_over(profile.lag1_autocorrelation, selected), 0.0, 0.999);
  double correlation_time = (1 + lag1) / (1 - lag1);
  double dependence_range = 1;
  // Each variance ratio is discounted by its own sampling error.
  for (const auto& [size, degrees_of_freedom, values] : profile.ratios) {
    const double lower_bound = profile.average_over(values, selected) /
                               (1 + 1.5 * std::sqrt(2 / (degrees_of_freedom * feature_count)));
    if (lower_bound > 1.3 * correlation_time) dependence_range = size;
    correlation_time = std::max(correlation_time, lower_bound);
  }
  return std::max(5 * correlation_time, 2 * dependence_range);
}

// Whether the autocorrelation at a lag of n/20 is about as large as at lag 1.
bool has_flat_autocorrelation(const SerialProfile& profile, const Array& selected) {
  const auto ratio = std::ranges::find_if(
      profile.ratios, [&](const auto& entry) { return entry.size > profile.rows / 20; });
  if (ratio == profile.ratios.end()) return true;
  const double distant_correlation =
      (profile.average_over(ratio->values, selected) - 1) / (ratio->size - 1);
  const double standard_error = 1 / std::sqrt(profile.rows);
  return profile.average_over(profile.lag1_autocorrelation, selected) - distant_correlation <
         0.03 + (0.15 + standard_error) * (1 - distant_correlation);
}

bool is_sorted_table(std::span<const SerialProfile> profiles, const Array& selected) {
  if (profiles.size() == 1) return false;
  const auto [weak, strong] =
      std::ranges::minmax(profiles[0], profiles[1], {}, [&](const SerialProfile& profile) {
        return profile.average_over(profile.lag1_autocorrelation, selected);
      });
  if (!has_flat_autocorrelation(strong, selected)) return false;
  const double high = strong.average_over(strong.lag1_autocorrelation, selected);
  const double low = weak.average_over(weak.lag1_autocorrelation, selected);
  // A single process would be autocorrelated in both samples. The tolerance decreases with the
  // number of features.
  const double feature_count = weak.count_effective_features(selected);
  if (low < high * std::min(0.45, std::exp(-2.4 / std::sqrt(feature_count))) &&
      high - low > 2.5 / std::sqrt(weak.rows * feature_count)) {
    return true;
  }
  const Array cross_products =
      weak.trajectory.cwiseProduct(strong.trajectory).colwise().mean().transpose();
  const auto compute_variance = [&](const SerialProfile& profile) {
    return profile.average_over(sum_column_squares(profile.trajectory).array() / trajectory_length,
                                selected);
  };
  const double covariance = strong.average_over(cross_products, selected);
  return covariance > 0.5 * (high + low) / 2 &&
         covariance > 0.7 * std::sqrt(compute_variance(weak) * compute_variance(strong));
}

}  // namespace

Matrix compute_serial_moments(const Sample& block, Index first, Index rows,
                              const ColumnScales& scales) {
  const Index columns = block.feature_count();
  const Index size = compute_batch_size(rows);
  Matrix sums = Matrix::Zero(first_batch_row + ceil_div(rows, size), features_per_column * columns);
  sums(pair_count_row, 0) = to_double(std::max<Index>(block.rows() - 1, 0));
  // Each task processes a range of columns in chunks of rows, so that the rows stay in cache.
  constexpr Index chunk_size = 512;
  parallel_for_chunks(
      columns, std::clamp<Index>(columns / 4, 1, 8), estimate_work(10, block.rows(), columns),
      [&](Index begin, Index count) {
        Eigen::ArrayXXd features(chunk_size + 1, features_per_column);
        Array values(chunk_size + 1);
        for (Index top = 0; top < block.rows(); top += chunk_size) {
          check_interrupt();
          const Index overlap = top > 0 ? 1 : 0;
          const Index length = overlap + std::min(chunk_size, block.rows() - top);
          for (Index column = begin; column < begin + count; ++column) {
            block.slice(top - overlap, length).read_column(column, values.data());
            const auto x = values.head(length);
            auto f = features.topRows(length);
            // Eigen vectorizes comparisons that return scalars of the operand type, but not those
            // that return bool.
            const auto previous = x.head(length - 1);
            sums(increase_count_row, column) +=
                x.tail(length - 1).cwiseTypedGreater(previous).sum();
            sums(decrease_count_row, column) += x.tail(length - 1).cwiseTypedLess(previous).sum();
            if (scales.category_counts[column] > 0) {
              for (Index i = 0; i < length; ++i) {
                const std::uint64_t bits =
                    Random(std::bit_cast<std::uint64_t>(x[i] + 0.0)).draw_bits();
                f.row(i) << to_double(bits >> 48) / 0x1p14, to_double(bits & 65535) / 0x1p14, 0;
              }
            } else {
              const double factor = std::min(1 / scales.robust_scales[column], 1e300);
              const auto is_present = x.cwiseTypedEqual(x);
              f.col(0) =
                  is_present.select(((x - scales.centers[column]) * factor).max(-2).min(2), 0);
              f.col(1) = 2 * f.col(0).abs();
              f.col(2) = 2 - 2 * is_present;
            }
            for (Index k = 0; k < features_per_column; ++k) {
              const Index feature = k * columns + column;
              const double* feature_values = &features(overlap, k);
              sums(square_sum_row, feature) +=
                  ConstVectorMap(feature_values, length - overlap).squaredNorm();
              sums(difference_sum_row, feature) +=
                  (f.col(k).tail(length - 1) - f.col(k).head(length - 1)).square().sum();
              for (Index i = 0, batch = (first + top) / size; i < length - overlap; ++batch) {
                const Index end = std::min(length - overlap, (batch + 1) * size - first - top);
                sums(first_batch_row + batch, feature) += sum_values(feature_values + i, end - i);
                i = end;
              }
            }
          }
        }
      });
  return sums;
}

SerialDependence detect_serial_dependence(std::span<const SerialMoments> samples,
                                          const Vector& category_counts) {
  std::vector<SerialProfile> profiles;
  for (const SerialMoments& sample : samples) {
    if (sample.row_count >= 2 * min_batches) profiles.emplace_back(sample, category_counts);
  }
  if (profiles.empty()) return {false, 1};
  const Array selected = select_dependent_features(profiles);
  double length = 0;
  double rows = 0;
  for (const SerialProfile& profile : profiles) {
    length += profile.rows * estimate_block_length(profile, selected);
    rows += profile.rows;
  }
  return {selected.sum() > 0 && !is_sorted_table(profiles, selected), length / rows};
}

}  // namespace meanmap
