// The regressions behind P(Y | x): the mean of the numeric columns, and the class probabilities.
#pragma once

#include "regression/bandwidths.hpp"
#include "regression/class_link.hpp"
#include "regression/imputer.hpp"
#include "regression/target_classes.hpp"
#include "regression/tuning.hpp"

namespace meanmap {

// A regression with its learned kernel. Without one, it uses the kernel that the caller gives.
struct KernelRegression {
  std::optional<LearnedKernel> kernel;
  Regression regression;

  static KernelRegression fit(const TrainingData& data, LearnedKernel kernel,
                              RegressionOptions options);

  Matrix predict(const GramEvaluator* given, const Sample& points) const;
  Matrix compute_variance_ratios(const GramEvaluator* given, const Sample& points) const;

  template <class Visitor>
  void visit_fields(Visitor& visit) {
    visit("kernel", kernel);
    visit("regression", regression);
  }
};

struct ConditionalOptions {
  // With no kernels in the grid, the kernels are learned.
  SearchGrid grid;
  // The learned kernel of the primary regression, from an earlier fit.
  std::optional<LearnedKernel> learned_kernel;
  Index max_rank;
  std::optional<double> regularization;  // λ, which makes the ridge nλ
  std::optional<bool> has_linear_trend;
  bool numbers_are_labels;
  // Whether the mean is the kernel ridge regression on all rows, whatever their classes.
  bool is_exact;
  std::optional<LowRankFactor> stored_factor;
};

struct ConditionalModel {
  TargetClasses classes;
  // The mean is fitted to `mean_rows` of the training data. The first of the two regressions that
  // exists is the primary one, whose kernel and ridge the user sees.
  std::vector<Index> mean_rows;
  std::optional<KernelRegression> mean;
  std::optional<KernelRegression> class_scores;
  ClassLink link;
  KnnImputer imputer;
  Index selected_kernel = 0;  // in the grid

  // `data.targets` has the numeric columns of Y, and `labels` a code for the others of each row.
  static ConditionalModel fit(const TrainingData& data, std::span<const Index> labels,
                              ConditionalOptions options);

  const KernelRegression& get_primary() const { return mean ? *mean : class_scores.value(); }

  // The next functions average over the imputations of a point with unknown features.

  // Returns the means. `variances` receives their variance over the imputations, and `completed`
  // the points with their first imputation.
  Matrix predict_means(const GramEvaluator* given, const Matrix& points,
                       Matrix* variances = nullptr, Matrix* completed = nullptr) const;
  Matrix predict_probabilities(const GramEvaluator* given, const Matrix& points) const;
  void compute_ridge_weights(const GramEvaluator& given, const Matrix& points, View out) const;

  template <class Visitor>
  void visit_fields(Visitor& visit) {
    visit("classes", classes);
    visit("mean_rows", mean_rows);
    visit("mean", mean);
    visit("class_scores", class_scores);
    visit("link", link);
    visit("imputer", imputer);
    visit("selected_kernel", selected_kernel);
  }
};

}  // namespace meanmap
