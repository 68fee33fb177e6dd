#include "kernels/native_evaluator.hpp"

#include <string>

#include "kernels/profiles.hpp"
#include "linalg/transpose.hpp"

namespace meanmap {
namespace {

// The error tolerance of one kernel value. Errors accumulate over duplicate rows, and MMD² has four
// terms.
template <class T>
constexpr double tolerance = std::is_same_v<T, double> ? 2e-12 : 1e-5;

// Applies a profile to `count` values and returns their sum. If Store is set, also writes them to
// `out`.
template <bool Store, class Profile, class T>
[[gnu::flatten]] double apply_profile(const Profile profile, const T* values, Index count,
                                      double* out) {
  // Saturating two FMA units with a latency of up to five cycles takes ten independent polynomials.
  using Wide = Lanes<T, 10>;
  using Narrow = Lanes<T, 1>;
  const auto store = [&](const auto& result, Index offset, Index lane_count) {
    if (!Store) return;
    if constexpr (std::is_same_v<T, double>) {
      if (lane_count == result.size) return result.store(out + offset);
    }
    T staged[Wide::size];
    result.store(staged);
    for (Index k = 0; k < lane_count; ++k) out[offset + k] = staged[k];
  };
  Narrow total = T{0};
  Index offset = 0;
  const auto apply_full_vectors = [&]<class Value>(std::type_identity<Value>) {
    for (; offset + Value::size <= count; offset += Value::size) {
      const Value result = profile(Value::load(values + offset));
      store(result, offset, Value::size);
      total = total + result.sum_packets();
    }
  };
  apply_full_vectors(std::type_identity<Wide>{});
  apply_full_vectors(std::type_identity<Lanes<T, 3>>{});
  for (; offset < count; offset += Narrow::size) {
    const Narrow result = profile(Narrow::load(values + offset).keep_first(count - offset));
    store(result, offset, std::min(Narrow::size, count - offset));
    total = total + result.keep_first(count - offset);
  }
  return total.sum();
}

// Adds a profile's values to `out`, and their 4th, 16th, ... powers to the outputs of the following
// kernels, which are `stride` apart.
template <class Profile, class T>
[[gnu::flatten]] void accumulate_bandwidth_grid(const Profile profile, const T* values, Index count,
                                                Index kernel_count, double* out, Index stride) {
  Index offset = 0;
  const auto add = [&]<class Value>(Value result, Index lane_count) {
    double* destination = out + offset;
    for (Index kernel_index = 0;; destination += stride) {
      result.add_to(destination, lane_count);
      if (++kernel_index == kernel_count) return;
      result = result * result;
      result = result * result;
    }
  };
  const auto add_full_vectors = [&]<class Value>(std::type_identity<Value>) {
    for (; offset + Value::size <= count; offset += Value::size)
      add(profile(Value::load(values + offset)), Value::size);
  };
  add_full_vectors(std::type_identity<Lanes<T, 10>>{});
  add_full_vectors(std::type_identity<Lanes<T, 5>>{});
  using Narrow = Lanes<T, 1>;
  for (; offset < count; offset += Narrow::size) {
    add(profile(Narrow::load(values + offset).keep_first(count - offset)),
        std::min(Narrow::size, count - offset));
  }
}

template <class Profile>
class NativeEvaluator : public GramEvaluator {
 public:
  NativeEvaluator(WeightedMetric weighted_metric, std::vector<Profile> profiles, bool allow_float32)
      : weighted_metric_(std::move(weighted_metric)),
        profiles_(std::move(profiles)),
        // Squares of the weights must stay well inside the range of float32.
        allow_float32_(allow_float32 && weighted_metric_.weights.maxCoeff() < 1e15 &&
                       weighted_metric_.weights.minCoeff() > 1e-15) {}

  Index kernel_count() const override { return std::ssize(profiles_); }
  double estimate_cost(Index feature_count) const override {
    return to_double(feature_count) / 4 + estimate_work(4, kernel_count());
  }

  void fill(const Sample& a, const Sample& b, Part part, View out) const override {
    if (!should_transpose(a, b)) {
      evaluate<true>(a, b, part, &out);
      return;
    }
    WorkMatrix transposed(kernel_count() * b.rows(), a.rows());
    View view(transposed);
    evaluate<true>(b, a, part, &view);
    for (Index kernel_index = 0; kernel_index < kernel_count(); ++kernel_index) {
      copy_transposed(transposed.middleRows(kernel_index * b.rows(), b.rows()),
                      out.middleRows(kernel_index * a.rows(), a.rows()));
    }
  }

  double sum(const Sample& a, const Sample& b, Part part) const override {
    return should_transpose(a, b) ? evaluate<false>(b, a, part, nullptr)
                                  : evaluate<false>(a, b, part, nullptr);
  }

  void accumulate_by_unit(const Sample& a, const Index* units, const Sample& b, Part part,
                          View out) const override {
    if constexpr (Profile::metric != Metric::dot) {
      if (allow_float32_ && a.is_float32() && b.is_float32())
        return accumulate_as<float>(a, units, b, part, out);
    }
    accumulate_as<double>(a, units, b, part, out);
  }

  void fill_diagonal(const Sample& a, double* out) const override {
    const Scratch<double> self_values(a.rows() + row_padding);
    for (Index i = 0; i < a.rows(); ++i) {
      self_values[i] =
          Profile::metric == Metric::dot ? weighted_metric_.evaluate_pair(a, i, a, i) : 0;
    }
    check_finite(apply_profile<true>(profiles_[0], self_values.data(), a.rows(), out));
  }

  std::optional<Vector> get_gaussian_weights() const override {
    if constexpr (std::is_same_v<Profile, RbfProfile>) {
      if (kernel_count() == 1) return weighted_metric_.weights * std::sqrt(profiles_[0].factor);
    }
    return std::nullopt;
  }

 protected:
  static double check_finite(double total) {
    if (std::isfinite(total)) return total;
    throw NumericalError("the kernel's values overflow float64; scale the data down");
  }

  WeightedMetric weighted_metric_;

 private:
  // The engine vectorizes along b, so the arguments are swapped if b has few rows and a has many.
  static bool should_transpose(const Sample& a, const Sample& b) {
    return b.rows() < 24 && a.rows() > 4 * b.rows();
  }

  template <bool Store>
  double evaluate(const Sample& a, const Sample& b, Part part, View* out) const {
    if (allow_float32_ && a.is_float32() && b.is_float32()) {
      const double total = evaluate_as<float, Store>(a, b, part, out);
      // Only dot products can leave the range of float32, by overflow or by underflow.
      if (Profile::metric != Metric::dot || (std::isfinite(total) && std::abs(total) > 1e-15)) {
        return total;
      }
    }
    return check_finite(evaluate_as<double, Store>(a, b, part, out));
  }

  // The squared distance below which an error of the given size exceeds the tolerance of any
  // kernel.
  template <class T>
  double compute_cutoff([[maybe_unused]] double error) const {
    double max_cutoff = 0;
    if constexpr (Profile::metric == Metric::squared) {
      for (const Profile& profile : profiles_) {
        const double ratio = error * profile.factor * (1 / tolerance<T>);
        if (const double t = Profile::compute_cutoff(ratio); t > 0)
          max_cutoff = std::max(max_cutoff, t / profile.factor);
      }
    }
    return max_cutoff;
  }

  // The length of the run of kernels from `kernel_index` on in which each bandwidth is half the
  // previous one. Halving the bandwidth raises a Gaussian to the fourth power, which multiplies the
  // relative error by four, so the length is limited to 5.
  Index count_halvings_from(Index kernel_index) const {
    Index length = 1;
    if constexpr (std::is_same_v<Profile, RbfProfile>) {
      while (length < 5 && kernel_index + length < kernel_count() &&
             profiles_[kernel_index + length].factor ==
                 4 * profiles_[kernel_index + length - 1].factor) {
        ++length;
      }
    }
    return length;
  }

  template <class T>
  void accumulate_as(const Sample& a, const Index* units, const Sample& b, Part part,
                     View out) const {
    std::vector<std::pair<Index, Index>> runs;
    for (Index kernel_index = 0; kernel_index < kernel_count(); kernel_index += runs.back().second)
      runs.emplace_back(kernel_index, count_halvings_from(kernel_index));
    sweep_pairs<T>(
        weighted_metric_, [&](double error) { return compute_cutoff<T>(error); }, a, b, part,
        [&](Index row, Index column, T* values, Index count) {
          for (const auto& [kernel_index, length] : runs) {
            accumulate_bandwidth_grid(profiles_[kernel_index], values, count, length,
                                      &out(units[row], kernel_index * b.rows() + column), b.rows());
          }
        });
  }

  template <class T, bool Store>
  double evaluate_as(const Sample& a, const Sample& b, Part part, View* out) const {
    const auto cutoff = [&](double error) { return this->template compute_cutoff<T>(error); };
    double total = 0;
    sweep_pairs<T>(weighted_metric_, cutoff, a, b, part,
                   [&](Index row, Index column, T* values, Index count) {
                     for (const Profile& profile : profiles_) {
                       total += apply_profile<Store>(profile, values, count,
                                                     Store ? &(*out)(row, column) : nullptr);
                       row += a.rows();
                     }
                   });
    return total;
  }

  std::vector<Profile> profiles_;
  bool allow_float32_;
};

// x·y. Its sum over pairs is the product of the sums of the rows.
class LinearEvaluator final : public NativeEvaluator<PolynomialProfile> {
 public:
  explicit LinearEvaluator(WeightedMetric weighted_metric)
      : NativeEvaluator(std::move(weighted_metric), {{1, 1, 0}}, false) {}

  bool sums_in_linear_time() const override { return true; }

  double sum(const Sample& a, const Sample& b, Part part) const override {
    double squared_norm_sum = 0;
    const Vector total = sum_rows(a, squared_norm_sum);
    return check_finite(part == Part::upper ? (total.squaredNorm() - squared_norm_sum) / 2
                                            : total.dot(sum_rows(b, squared_norm_sum)));
  }

 private:
  // Pairwise summation, so that the error grows with the logarithm of the row count.
  Vector sum_rows(const Sample& sample, double& squared_norm_sum) const {
    if (const Index half = sample.rows() / 2; half > 128) {
      double second_half_sum = 0;
      Vector total = sum_rows(sample.slice(0, half), squared_norm_sum);
      total += sum_rows(sample.slice(half, sample.rows() - half), second_half_sum);
      squared_norm_sum += second_half_sum;
      return total;
    }
    Vector total = Vector::Zero(sample.feature_count());
    Vector row(sample.feature_count());
    squared_norm_sum = 0;
    for (Index i = 0; i < sample.rows(); ++i) {
      sample.read_row(i, 0, sample.feature_count(), row.data());
      row -= weighted_metric_.origin;
      total += row;
      squared_norm_sum += row.squaredNorm();
    }
    return total;
  }
};

template <class Profile>
std::unique_ptr<GramEvaluator> make_profile_evaluator(Vector weights,
                                                      const std::vector<double>& bandwidth_factors,
                                                      bool allow_float32) {
  std::vector<Profile> profiles;
  profiles.reserve(bandwidth_factors.size());
  for (const double factor : bandwidth_factors) {
    profiles.push_back({1 / (Profile::metric == Metric::squared ? factor * factor : factor)});
  }
  Vector origin = Vector::Zero(weights.size());
  return std::make_unique<NativeEvaluator<Profile>>(
      WeightedMetric{Profile::metric, std::move(weights), std::move(origin)}, std::move(profiles),
      allow_float32);
}

}  // namespace

std::unique_ptr<GramEvaluator> make_distance_evaluator(std::string_view name, Vector weights,
                                                       const std::vector<double>& bandwidth_factors,
                                                       bool allow_float32) {
  using Factory = decltype(&make_profile_evaluator<RbfProfile>);
  static constexpr std::pair<std::string_view, Factory> factories[] = {
      {"rbf", make_profile_evaluator<RbfProfile>},
      {"laplacian", make_profile_evaluator<LaplacianProfile>},
      {"matern0.5", make_profile_evaluator<MaternProfile<1>>},
      {"matern1.5", make_profile_evaluator<MaternProfile<3>>},
      {"matern2.5", make_profile_evaluator<MaternProfile<5>>},
      {"inverse_multiquadric", make_profile_evaluator<InverseMultiquadricProfile>},
      {"delta", make_profile_evaluator<DeltaProfile>},
  };
  for (const auto& [profile_name, factory] : factories) {
    if (name == profile_name) return factory(std::move(weights), bandwidth_factors, allow_float32);
  }
  throw std::invalid_argument("unknown kernel profile: " + std::string(name));
}

std::unique_ptr<GramEvaluator> make_polynomial_evaluator(Index degree, double gamma, double offset,
                                                         Vector origin, bool allow_float32) {
  Vector weights = Vector::Ones(origin.size());
  WeightedMetric weighted_metric{Metric::dot, std::move(weights), std::move(origin)};
  if (degree == 1 && gamma == 1 && offset == 0) {
    return std::make_unique<LinearEvaluator>(std::move(weighted_metric));
  }
  // A power multiplies the relative error by its degree, and γ may amplify an underflow.
  allow_float32 = allow_float32 && degree <= 8 && gamma > 1e-15 && gamma < 1e15;
  return std::make_unique<NativeEvaluator<PolynomialProfile>>(
      std::move(weighted_metric), std::vector{PolynomialProfile{degree, gamma, offset}},
      allow_float32);
}

}  // namespace meanmap
