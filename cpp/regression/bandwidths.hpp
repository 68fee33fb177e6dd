// Learns one bandwidth per column for a Matérn 3/2 kernel, by stochastic gradient descent on the
// cross-validation loss. Each step fits kernel ridge regression to a few hundred random rows, and
// differentiates its loss on as many rows from other groups. The cost does not grow with n.
#pragma once

#include <memory>

#include "kernels/evaluator.hpp"
#include "regression/training_data.hpp"

namespace meanmap {

struct LearnedKernel {
  Vector weights;  // the inverse bandwidths
  double ridge = 1;

  std::unique_ptr<GramEvaluator> make_evaluator() const;

  template <class Visitor>
  void visit_fields(Visitor& visit) {
    visit("weights", weights);
    visit("ridge", ridge);
  }
};

struct BandwidthSearch {
  Index step_count;
  Index batch_rows;
};

LearnedKernel learn_kernel(const TrainingData& data, const BandwidthSearch& search);

// The robust scale of each column in a subsample, or 1 where that is constant.
Vector estimate_feature_scales(const Matrix& rows);

}  // namespace meanmap
