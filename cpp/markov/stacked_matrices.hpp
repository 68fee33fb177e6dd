// A model's matrices, laid out for the products of the paired operator.
#pragma once

#include <optional>

#include "linalg/matrix.hpp"

namespace meanmap {

struct StackedMatrices {
  // From rows(i · symbols + x, k) = P⁽ˣ⁾(i, k).
  explicit StackedMatrices(Matrix rows);

  Index state_count() const { return left.cols(); }
  // The same layout for the transposed matrices.
  StackedMatrices transposed() const;

  Index symbol_count;
  Matrix left;      // left(i · symbols + x, k) = P⁽ˣ⁾(i, k)
  Matrix right;     // right(x · states + k, i) = P⁽ˣ⁾(i, k)
  Vector nonzeros;  // of each symbol's matrix
};

// In a classical HMM, P⁽ˣ⁾(i, k) = emission(i, x) · transitions(i, k). The paired product of two
// such models costs as much as a single symbol, whatever the symbol count.
struct ModelMatrices {
  template <class Entry>
  ModelMatrices(Index symbol_count, Index states, const Entry& entry)
      : full(tabulate(symbol_count, states, entry)) {
    factor_emissions();
  }

  Index state_count() const { return full.state_count(); }

  StackedMatrices full;
  std::optional<StackedMatrices>
      transitions;  // if the model is classical, up to the rounding of each entry
  Matrix emission;

 private:
  template <class Entry>
  static Matrix tabulate(Index symbol_count, Index states, const Entry& entry) {
    Matrix rows(states * symbol_count, states);
    for (Index x = 0; x < symbol_count; ++x) {
      for (Index i = 0; i < states; ++i) {
        for (Index k = 0; k < states; ++k) rows(i * symbol_count + x, k) = entry(x, i, k);
      }
    }
    return rows;
  }

  void factor_emissions();
};

}  // namespace meanmap
