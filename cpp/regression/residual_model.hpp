// The distribution of Y around its mean, within each class:
//
//   y = project(m(x) + s(x) z)
//
// The scale s is a second regression, of √|residual|, times the predictive standard deviation of a
// Gaussian process. z is the standardized cross-validation residual of a training row, its donor,
// in the cell that holds (x, m(x), s(x)).
#pragma once

#include "regression/conditional_model.hpp"
#include "regression/gaps.hpp"
#include "regression/partition.hpp"

namespace meanmap {

struct Cell {
  // In ascending order of the first column. A fixed column holds the donor's value and not its z.
  Matrix values;
  Vector cumulative_weights;  // ends at 1
  std::vector<Index> donors;

  Index size() const { return values.rows(); }
  double get_weight(Index k) const {
    return cumulative_weights[k] - (k > 0 ? cumulative_weights[k - 1] : 0);
  }
  // The first donor whose cumulative weight reaches `level`.
  Index find_donor(double level) const;

  template <class Visitor>
  void visit_fields(Visitor& visit) {
    visit("values", values);
    visit("cumulative_weights", cumulative_weights);
    visit("donors", donors);
  }
};

// The parameters of the distributions at some points, with one row per point.
struct PointParameters {
  Matrix means;
  Matrix scales;
  Matrix gaps;            // see OutcomeGaps
  Matrix probabilities;   // of the classes
  MatrixOf<Index> cells;  // for each class
};

struct ResidualModel {
  std::optional<KernelRegression> scale;
  Vector root_means;  // the mean of √|residual| in each column, which is the unit of `scale`
  // However far a point lies from the data, the kernel term's error is about the deviation of Y.
  Vector max_variance_ratios;
  Vector residual_deviations;  // of z
  OutcomeGaps gaps;
  Partition partition;
  std::vector<Index> roots;  // for each class
  std::vector<Cell> cells;

  // Without `learns_scale`, only the partition adapts the noise to x.
  static ResidualModel fit(const ConditionalModel& model, const TrainingData& data,
                           bool learns_scale);

  PointParameters predict(const ConditionalModel& model, const GramEvaluator* given,
                          const Matrix& points) const;

  template <class Visitor>
  void visit_fields(Visitor& visit) {
    visit("scale", scale);
    visit("root_means", root_means);
    visit("max_variance_ratios", max_variance_ratios);
    visit("residual_deviations", residual_deviations);
    visit("gaps", gaps);
    visit("partition", partition);
    visit("roots", roots);
    visit("cells", cells);
  }
};

}  // namespace meanmap
