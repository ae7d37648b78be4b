// A team is the adjacent threads of one warp that share a head.
#pragma once

#include "cuda/launch.h"

namespace graphattn::cuda {

struct Team {
  int size;  // A power of two.

  // The smallest team with a thread for each item, or else a whole warp.
  static Team for_items(int64_t items) {
    int size = 1;
    while (size < items && size < kWarp) size *= 2;
    return {size};
  }

  GRAPHATTN_DEVICE int rank() const { return threadIdx.x & (size - 1); }

  // Every member gets the same bits.
  template <class A>
  GRAPHATTN_DEVICE A sum(A value) const {
    const unsigned members = (~0u >> (kWarp - size)) << (threadIdx.x % kWarp - rank());
    for (int distance = size / 2; distance > 0; distance /= 2) {
      value += __shfl_xor_sync(members, value, distance);
    }
    return value;
  }
};

}  // namespace graphattn::cuda
