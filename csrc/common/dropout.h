// Counter-based dropout: whether (row, column) is kept is a pure function of the seed, so backward
// recomputes the mask and every device draws the same one. Mirrored in scatter/dropout.py.
#pragma once

#include "common/scalar.h"

namespace graphattn {

struct DropoutMask {
  static constexpr int kBits = 24;

  const int64_t* seed;  // On the device, so that CUDA graphs replay with new masks. Null: off.
  int32_t threshold;    // Draws below this are dropped.
  double scale;

  GRAPHATTN_INLINE explicit operator bool() const { return seed != nullptr; }

  // A uniform draw of kBits bits. `column` is a uint32_t, or a vector of them.
  template <class Column>
  GRAPHATTN_INLINE Column draw(int64_t row, Column column) const {
    // SplitMix64 keys the row; columns then need only 32-bit multiplies, which vectorise.
    uint64_t key = static_cast<uint64_t>(*seed) + static_cast<uint64_t>(row) * 0x9E3779B97F4A7C15;
    key = (key ^ (key >> 30)) * 0xBF58476D1CE4E5B9;
    key = (key ^ (key >> 27)) * 0x94D049BB133111EB;
    key ^= key >> 31;
    Column bits = column * 0x9E3779B9u + static_cast<uint32_t>(key);
    bits = (bits ^ (bits >> 16)) * 0x7FEB352Du + static_cast<uint32_t>(key >> 32);
    bits = (bits ^ (bits >> 15)) * 0x846CA68Bu;
    return bits >> (32 - kBits);
  }

  // 0 for a dropped element, and 1 / (1 - p) for a kept one.
  template <class A>
  GRAPHATTN_INLINE A factor(int64_t row, int64_t column) const {
    if (!seed) return 1;
    const bool kept = static_cast<int32_t>(draw(row, static_cast<uint32_t>(column))) >= threshold;
    return kept ? static_cast<A>(scale) : 0;
  }
};

template <class T>
struct Dropout {
  DropoutMask mask;
  int64_t rows, columns;

  void apply(const T* x, T* out) const;
};

}  // namespace graphattn
