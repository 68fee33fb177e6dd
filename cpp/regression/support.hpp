// The set of admissible values of a numeric column.
#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <vector>

#include "linalg/matrix.hpp"

namespace meanmap {

struct Support {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  // Whether the bound is an atom: far more frequent than the adjacent values, such as zero
  // rainfall. Both values of a binary column are atoms.
  bool has_lower_atom = false;
  bool has_upper_atom = false;
  // The range of the values that lie on no atom.
  double inner_low = low;
  double inner_high = high;
  bool is_integer = false;
  std::vector<double> discrete_values;  // ascending; if nonempty, no other value is allowed

  // Infers the support from a column's values in ascending order. It preserves their sign, any
  // extreme value that is frequent, the range [0, 1] of proportions, integrality, and a small set
  // of distinct values.
  static Support infer_from(std::span<const double> sorted);

  bool is_atom(double value) const {
    return (has_lower_atom && value == low) || (has_upper_atom && value == high);
  }

  // The nearest admissible value that is no atom.
  double project(double value) const;

  template <class Visitor>
  void visit_fields(Visitor& visit) {
    visit("low", low);
    visit("high", high);
    visit("has_lower_atom", has_lower_atom);
    visit("has_upper_atom", has_upper_atom);
    visit("inner_low", inner_low);
    visit("inner_high", inner_high);
    visit("is_integer", is_integer);
    visit("discrete_values", discrete_values);
  }
};

}  // namespace meanmap
