#pragma once

#include <vector>

#include "linalg/matrix.hpp"

namespace meanmap {

// The caller's random number generator, for the few draws that a plan makes once.
class RandomSource {
 public:
  virtual ~RandomSource() = default;

  // `count` independent permutations of 0, ..., size − 1, concatenated.
  virtual std::vector<Index> draw_permutations(Index count, Index size) = 0;
  // `count` integers, uniform on 0, ..., bound − 1.
  virtual std::vector<Index> draw_integers(Index count, Index bound) = 0;
  // `count` numbers, uniform on [0, 1).
  virtual Vector draw_uniform(Index count) = 0;
};

}  // namespace meanmap
