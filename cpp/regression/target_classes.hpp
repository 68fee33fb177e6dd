// The discrete part of Y. A row's class is its label together with the atom that each of its
// numeric values lies on, if any. Isolated values far from all others form classes too, and are not
// moved.
#pragma once

#include "regression/support.hpp"

namespace meanmap {

struct TargetClasses {
  // The class of a row that takes no part in the fit.
  static constexpr Index excluded = -1;

  std::vector<Support> supports;
  std::vector<Index> row_classes;
  // (classes, numeric columns): 1 where a donor supplies its own value, and 0 where its residual.
  Matrix is_fixed;

  // `labels` are codes from 0 on. With `numbers_are_labels`, all values are fixed. With
  // `is_robust`, a few isolated values are excluded as errors, and more form a class.
  static TargetClasses fit(const Matrix& values, std::span<const Index> labels,
                           bool numbers_are_labels, bool is_robust);

  Index class_count() const { return is_fixed.rows(); }
  bool has_residuals(Index row_class) const {
    return row_class != excluded && !is_fixed.row(row_class).isOnes();
  }

  template <class Visitor>
  void visit_fields(Visitor& visit) {
    visit("supports", supports);
    visit("row_classes", row_classes);
    visit("is_fixed", is_fixed);
  }
};

}  // namespace meanmap
