#include "data/encoding.hpp"

#include <cmath>
#include <limits>

#include "data/subsample.hpp"
#include "linalg/product.hpp"
#include "linalg/whitening.hpp"
#include "runtime/argsort.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
// Larger values are the code for infinity, which says nothing about a column's precision.
constexpr double max_magnitude = 1e100;
// Whitening takes O(max_features²) operations per row.
constexpr Index max_features = 96;
// Standardizing the indicator of a rarer category would turn its rows into outliers.
constexpr double min_category_fraction = 0.08;
// Added to each eigenvalue, to bound the amplification of exactly collinear directions.
constexpr double regularization = 0.02;

void fill_scores(const RankWhitener& model, const BinIndicesView& bins, Index begin, View out) {
  for (Index f = 0; f < out.cols(); ++f) {
    const std::uint8_t* row = &bins.coeffRef(model.columns[f], begin);
    for (Index i = 0; i < out.rows(); ++i) out(i, f) = model.scores(f, row[i]);
  }
}

// The number of significant digits that the values were printed with, or infinity if rounding to
// `decimals` explains them equally well.
template <class IsInteger>
double count_significant_digits(const Vector& values, double decimals,
                                const IsInteger& is_integer) {
  constexpr double max_digits = 9;
  // A single large value may end in zero by chance, so several are required.
  constexpr Index min_truncated_count = 5;
  if (decimals == 0) return infinity;
  double digits = 1;
  std::vector<double> integer_digits;
  for (const double x : values) {
    if (!std::isnormal(x) || std::abs(x) > max_magnitude) continue;
    integer_digits.push_back(std::floor(std::log10(std::abs(x))) + 1);
    while (!is_integer(x * std::pow(10.0, digits - integer_digits.back()))) {
      if (++digits > max_digits) return infinity;
    }
  }
  const auto is_truncated = [&](double digit_count) { return digit_count + decimals > digits; };
  return std::ranges::count_if(integer_digits, is_truncated) >= min_truncated_count ? digits
                                                                                    : infinity;
}

}  // namespace

template <class T>
MatrixOf<T> FeatureEncoder::operator()(const Sample& sample) const {
  // Clipping to this limit keeps squared distances finite.
  const double limit = std::sqrt(double{std::numeric_limits<T>::max()}) / 1e4;
  const auto encoded_width = static_cast<Index>(category_counts.cwiseMax(1).sum());
  const Vector inverse_scales = scales.cwiseInverse();
  const bool is_all_numeric = category_counts.isZero();
  MatrixOf<T> out(sample.rows(), encoded_width + std::ssize(missing_indicator_columns));
  parallel_for_chunks(
      out.rows(), 1024, estimate_work(2, out.size()), [&](Index begin, Index count) {
        Vector row(sample.feature_count());
        const auto standardize = [&](Index k) {
          const double value = (row[k] - centers[k]) * inverse_scales[k];
          return static_cast<T>(std::isnan(value) ? 0 : std::min(std::max(value, -limit), limit));
        };
        for (Index i = begin; i < begin + count; ++i) {
          sample.read_row(i, 0, row.size(), row.data());
          T* destination = out.row(i).data();
          for (Index k = 0; is_all_numeric && k < row.size(); ++k) destination[k] = standardize(k);
          for (Index k = 0; !is_all_numeric && k < row.size(); ++k) {
            if (category_counts[k] == 0) *destination++ = standardize(k);
            for (Index category = 0; to_double(category) < category_counts[k]; ++category)
              *destination++ = row[k] == to_double(category) ? 1 : 0;
          }
          for (Index k = 0; k < std::ssize(missing_indicator_columns); ++k)
            out(i, encoded_width + k) = std::isnan(row[missing_indicator_columns[k]]) ? 1 : 0;
        }
      });
  return out;
}

RankWhitener RankWhitener::fit(BinIndicesView bins, const Vector& category_counts) {
  using Scores = Eigen::Array<double, 1, bin_count_with_missing>;
  struct Feature {
    Index column;
    Scores scores;
    double priority;
  };
  std::vector<Feature> features;
  const std::vector<Index> single_unit(bins.cols());
  const BinCounts counts = count_bins(bins, single_unit, 1);
  for (Index k = 0; k < bins.rows(); ++k) {
    const Scores fractions =
        counts.middleCols(k * bin_count_with_missing, bin_count_with_missing).cast<double>() /
        to_double(bins.cols());
    const auto add_feature = [&](Scores scores, double priority) {
      scores -= (scores * fractions).sum();
      const double variance = (scores.square() * fractions).sum();
      if (variance > 1e-6) features.push_back({k, scores / std::sqrt(variance), priority});
    };
    Scores scores = Scores::Zero();
    for (Index bin = 0; bin < bin_count; ++bin) {
      scores[bin] = sum_values(fractions.data(), bin) + fractions[bin] / 2;
      if (category_counts[k] > 0 &&
          std::min(fractions[bin], 1 - fractions[bin]) >= min_category_fraction) {
        add_feature(Eigen::RowVectorXd::Unit(bin_count_with_missing, bin).array(), fractions[bin]);
      }
    }
    scores[bin_count] = (1 - fractions[bin_count]) / 2;
    if (category_counts[k] == 0 && fractions.maxCoeff() < 1 - min_category_fraction)
      add_feature(scores, 1);
  }

  const auto order =
      argsort_by(std::ssize(features), [&](Index f) { return -features[f].priority; });
  RankWhitener model;
  model.scores.resize(std::min({std::ssize(features), max_features, bins.cols() / 4}),
                      bin_count_with_missing);
  for (Index f = 0; f < model.scores.rows(); ++f) {
    model.columns.push_back(features[order[f]].column);
    model.scores.row(f) = features[order[f]].scores;
  }
  Matrix ranks(bins.cols(), model.scores.rows());
  fill_scores(model, bins, 0, ranks);
  model.whitener =
      meanmap::compute_whitener(matmul(ranks, ranks, Transposed::left) / to_double(bins.cols()),
                                -regularization / 2, regularization);
  return model;
}

template <class T>
MatrixOf<T> RankWhitener::operator()(BinIndicesView bins) const {
  constexpr Index chunk_size = 256;
  const Index width = whitener.cols();
  MatrixOf<T> out(bins.cols(), width + 1);
  parallel_for_chunks(out.rows(), chunk_size, estimate_work(out.size(), 2 + width / 8),
                      [&](Index begin, Index count) {
                        WorkMatrix ranks(count, scores.rows());
                        WorkMatrix whitened(count, width);
                        fill_scores(*this, bins, begin, ranks);
                        set_product(whitened, ranks, whitener);
                        out.block(begin, 0, count, width) = whitened.cast<T>();
                        // Rounding to float32 keeps equal rows equal, whatever their position in
                        // the product.
                        for (Index i = 0; i < count; ++i)
                          out(begin + i, width) = static_cast<float>(whitened.row(i).squaredNorm());
                      });
  return out;
}

template MatrixOf<float> FeatureEncoder::operator()(const Sample&) const;
template MatrixOf<double> FeatureEncoder::operator()(const Sample&) const;
template MatrixOf<float> RankWhitener::operator()(BinIndicesView) const;
template MatrixOf<double> RankWhitener::operator()(BinIndicesView) const;

Matrix detect_precisions(const Sample& sample) {
  constexpr int max_decimals = 12;
  const std::vector<Index> indices = sample_stratified_indices(sample.rows(), 512);
  Matrix precisions(3, sample.feature_count());
  Vector values(std::ssize(indices));
  for (Index k = 0; k < sample.feature_count(); ++k) {
    sample.select_rows(indices).read_column(k, values.data());
    const auto all_satisfy = [&](const auto& predicate) {
      return std::ranges::all_of(
          values, [&](double x) { return !(std::abs(x) <= max_magnitude) || predicate(x); });
    };
    const auto is_representable = [&]<class Narrow>(Narrow) {
      return all_satisfy(
          [](double x) { return static_cast<float>(Narrow(static_cast<float>(x))) == x; });
    };
    precisions(1, k) = !is_representable(float{}) ? 53 : is_representable(Eigen::half{}) ? 11 : 24;
    precisions(0, k) = infinity;
    const double relative_tolerance = precisions(1, k) < 53 ? 0x1p-23 : 0x1p-51;
    // Beyond the precision of the type, every value would appear to be an integer.
    const auto is_integer = [&](double x) {
      const double error = relative_tolerance * std::abs(x);
      return error < 0.1 && std::abs(x - std::nearbyint(x)) <= error;
    };
    for (int decimals = 0; decimals <= max_decimals && precisions(0, k) == infinity; ++decimals) {
      const double scale = std::pow(10.0, decimals);
      if (all_satisfy([&](double x) { return is_integer(x * scale); })) precisions(0, k) = decimals;
    }
    precisions(2, k) = count_significant_digits(values, precisions(0, k), is_integer);
  }
  return precisions;
}

Vector count_missing(const Sample& sample) {
  Vector counts = Vector::Zero(sample.feature_count());
  for (Index i = 0; i < sample.rows(); ++i) {
    if (i % 4096 == 0) check_interrupt();
    for (Index k = 0; k < sample.feature_count(); ++k) {
      counts[k] += std::isnan(sample(i, k)) ? 1 : 0;
    }
  }
  return counts;
}

}  // namespace meanmap
