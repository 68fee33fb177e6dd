#include "regression/target_classes.hpp"

#include <map>

#include "data/robust_scale.hpp"
#include "regression/outliers.hpp"

namespace meanmap {
namespace {

// The mean of this many isolated values is not significant at two standard errors.
constexpr Index max_excluded_rows = 4;
// With more joint patterns of atoms, as in many binary columns, the columns are regressed instead.
constexpr std::size_t max_atom_patterns = 32;

enum ValueState : std::uint8_t { regular, lower_atom, upper_atom, isolated };

}  // namespace

TargetClasses TargetClasses::fit(const Matrix& values, std::span<const Index> labels,
                                 bool numbers_are_labels, bool is_robust) {
  const Index n = values.rows();
  const Index q = values.cols();
  TargetClasses classes;
  std::vector<bool> is_isolated(n);
  for (Index c = 0; c < q; ++c) {
    std::vector<double> sorted = get_sorted_column(Sample(values), c);
    const Interval inliers =
        is_robust && !numbers_are_labels ? find_inlier_interval(sorted) : Interval{};
    std::erase_if(sorted, [&](double value) { return !inliers.contains(value); });
    classes.supports.push_back(Support::infer_from(sorted));
    for (Index i = 0; i < n; ++i)
      is_isolated[i] = is_isolated[i] || !inliers.contains(values(i, c));
  }
  const bool excludes_isolated = std::ranges::count(is_isolated, true) <= max_excluded_rows;

  using Pattern = std::vector<ValueState>;
  std::map<Pattern, Index> patterns;
  std::vector<Index> row_patterns(n);
  while (true) {
    patterns.clear();
    Pattern pattern(q);
    for (Index i = 0; i < n && patterns.size() <= max_atom_patterns; ++i) {
      for (Index c = 0; c < q; ++c) {
        const Support& support = classes.supports[c];
        const bool is_atom = support.is_atom(values(i, c));
        pattern[c] = numbers_are_labels || is_isolated[i] ? isolated
                     : !is_atom                           ? regular
                     : values(i, c) == support.low        ? lower_atom
                                                          : upper_atom;
      }
      row_patterns[i] = patterns.try_emplace(pattern, std::ssize(patterns)).first->second;
    }
    if (patterns.size() <= max_atom_patterns) break;
    for (Support& support : classes.supports)
      support.has_lower_atom = support.has_upper_atom = false;
  }

  // Classes are numbered by label first, so that without numeric columns they equal the labels.
  std::map<std::pair<Index, Index>, Index> codes;
  const auto is_excluded = [&](Index i) { return excludes_isolated && is_isolated[i]; };
  for (Index i = 0; i < n; ++i) {
    if (!is_excluded(i)) codes.try_emplace({labels[i], row_patterns[i]});
  }
  Matrix fixed_by_pattern(std::ssize(patterns), q);
  for (const auto& [pattern, index] : patterns) {
    for (Index c = 0; c < q; ++c) fixed_by_pattern(index, c) = pattern[c] == regular ? 0 : 1;
  }
  classes.is_fixed.resize(std::ssize(codes), q);
  for (Index code = 0; auto& [key, value] : codes) {
    classes.is_fixed.row(value = code++) = fixed_by_pattern.row(key.second);
  }
  for (Index i = 0; i < n; ++i) {
    classes.row_classes.push_back(is_excluded(i) ? excluded : codes[{labels[i], row_patterns[i]}]);
  }
  return classes;
}

}  // namespace meanmap
