// A softmax's normaliser, built up one score at a time or from the sums of parts.
#pragma once

#include <cmath>
#include <limits>

#include "cuda/launch.h"

namespace graphattn::cuda {

template <class A>
struct RunningSoftmax {
  // What to multiply sums by to bring them to the new maximum.
  struct Factors {
    A old_sum, new_sum;
  };

  A largest = std::numeric_limits<A>::lowest();  // Finite, so that a score of -inf weighs nothing.
  A sum = 0;

  GRAPHATTN_DEVICE Factors merge(RunningSoftmax other) {
    const A top = other.largest > largest ? other.largest : largest;
    const Factors factors{std::exp(largest - top), std::exp(other.largest - top)};
    *this = {top, sum * factors.old_sum + other.sum * factors.new_sum};
    return factors;
  }

  GRAPHATTN_DEVICE Factors add(A score) { return merge({score, 1}); }
  GRAPHATTN_DEVICE A scale() const { return 1 / (sum + kSoftmaxEpsilon); }
};

}  // namespace graphattn::cuda
