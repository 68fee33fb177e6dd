#pragma once

#include <optional>

#include "spectral/operator.hpp"

namespace meanmap {

// The spectral radius of an operator with entries of either sign, as accurate as the eigenvalue's
// condition number allows, or nullopt if no method converges.
std::optional<double> compute_signed_radius(const Operator& matrix);

}  // namespace meanmap
