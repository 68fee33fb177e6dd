#include "regression/trend.hpp"

#include "data/robust_scale.hpp"
#include "regression/outliers.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {

TrendBasis TrendBasis::fit(const Matrix& rows, bool is_robust) {
  const Index d = rows.cols();
  TrendBasis basis{Vector(d), Vector(d), Vector(d), Vector(d)};
  parallel_for(d, estimate_work(is_robust ? 50 : 5, rows.size()), [&](Index k) {
    const Interval inliers =
        is_robust ? find_inlier_interval(get_sorted_column(Sample(rows), k)) : Interval{};
    std::vector<double> kept;
    for (const double value : rows.col(k)) {
      if (inliers.contains(value)) kept.push_back(value);
    }
    Vector values = ConstVectorMap(kept.data(), std::ssize(kept));
    const bool is_constant = values.minCoeff() == values.maxCoeff();
    basis.centers[k] = is_constant ? values[0] : (values / to_double(values.size())).sum();
    values.array() -= basis.centers[k];
    basis.scales[k] = is_constant ? 1 : values.stableNorm() / std::sqrt(to_double(values.size()));
    basis.lower_bounds[k] = inliers.low;
    basis.upper_bounds[k] = inliers.high;
  });
  return basis;
}

Matrix TrendBasis::evaluate(const Sample& points) const {
  Matrix basis = Matrix::Ones(points.rows(), size());
  const Index d = centers.size();
  for (Index i = 0; d > 0 && i < basis.rows(); ++i) {
    points.read_row(i, 0, d, &basis(i, 1));
    auto x = basis.row(i).tail(d).transpose().array();
    x = (x >= lower_bounds.array() && x <= upper_bounds.array())
            .select((x - centers.array()) / scales.array(), 0);
  }
  return basis;
}

}  // namespace meanmap
