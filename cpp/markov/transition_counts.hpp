#pragma once

#include "data/row_encoder.hpp"
#include "linalg/matrix.hpp"

namespace meanmap {

// Increments counts(i, j) for each transition from states[i] to states[j]. Returns false if a
// transition has an unknown state, in which case the counts are incomplete.
bool count_transitions(const ByteRows& states, const ByteRows& from, const ByteRows& to,
                       View counts);

}  // namespace meanmap
