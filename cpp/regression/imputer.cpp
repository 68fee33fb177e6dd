#include "regression/imputer.hpp"

#include <map>

#include "data/subsample.hpp"
#include "regression/bandwidths.hpp"
#include "regression/neighbors.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {

KnnImputer KnnImputer::fit(const Matrix& rows) {
  constexpr Index max_candidates = 1024;
  return {rows(sample_stratified_indices(rows.rows(), max_candidates), Eigen::placeholders::all),
          estimate_feature_scales(rows)};
}

// A tree that splits on an unknown feature would spend its search on one side of that split, and
// bias the imputations. So each pattern of unknown features has a tree on the known ones.
Matrix KnnImputer::impute(const Matrix& points, std::span<const Index> incomplete) const {
  std::map<std::vector<Index>, std::vector<Index>> by_known_features;
  for (Index k = 0; k < std::ssize(incomplete); ++k) {
    std::vector<Index> known;
    for (Index f = 0; f < points.cols(); ++f) {
      if (!std::isnan(points(incomplete[k], f))) known.push_back(f);
    }
    by_known_features[known].push_back(k);
  }
  Matrix imputed(std::ssize(incomplete) * imputation_count, points.cols());
  for (const auto& [known, members] : by_known_features) {
    const auto standardize = [&](const auto& rows) {
      Matrix result = Matrix::Zero(rows.rows(), std::max<Index>(std::ssize(known), 1));
      result.leftCols(std::ssize(known)) =
          rows(Eigen::placeholders::all, known) * scales(known).cwiseInverse().asDiagonal();
      return result;
    };
    const KdTree tree(standardize(candidates));
    parallel_for_chunks(std::ssize(members), 64, estimate_work(members.size(), 200, points.cols()),
                        [&](Index begin, Index count) {
                          std::vector<KdTree::Neighbor> nearest;
                          for (const Index k : std::span(members).subspan(begin, count)) {
                            const auto point = points.row(incomplete[k]);
                            tree.find_nearest(standardize(point).data(), imputation_count, nearest);
                            for (Index m = 0; m < imputation_count; ++m) {
                              const auto donor = candidates.row(nearest[m % nearest.size()].second);
                              imputed.row(k * imputation_count + m) =
                                  point.array().isNaN().select(donor, point);
                            }
                          }
                        });
    check_interrupt();
  }
  return imputed;
}

std::vector<Index> find_incomplete_rows(const Matrix& points) {
  std::vector<Index> rows;
  for (Index i = 0; i < points.rows(); ++i) {
    if (points.row(i).hasNaN()) rows.push_back(i);
  }
  return rows;
}

}  // namespace meanmap
