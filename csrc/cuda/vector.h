// The 16 bytes of features that a thread moves at once, and arithmetic on them.
#pragma once

#include <cstring>

#include "cuda/launch.h"

namespace graphattn::cuda {

template <class T>
constexpr int kLanes = sizeof(uint4) / sizeof(T);

// kLanes<T> features, widened to the accumulator's type.
template <class T>
struct Vec {
  using A = Acc<T>;

  A lanes[kLanes<T>];

  // `source` is aligned, and holds features or values that are already wide.
  template <class Stored>
  static GRAPHATTN_DEVICE Vec load(const Stored* source) {
    uint4 words[sizeof(Stored) / sizeof(T)];
    Stored values[kLanes<T>];
#pragma unroll
    for (size_t k = 0; k < sizeof(Stored) / sizeof(T); ++k) {
      words[k] = reinterpret_cast<const uint4*>(source)[k];
    }
    memcpy(static_cast<void*>(values), words, sizeof(values));
    return make([&](int i) { return static_cast<A>(values[i]); });
  }

  template <class Stored>
  GRAPHATTN_DEVICE void store(Stored* target) const {
    uint4 words[sizeof(Stored) / sizeof(T)];
    Stored values[kLanes<T>];
#pragma unroll
    for (int i = 0; i < kLanes<T>; ++i) values[i] = static_cast<Stored>(lanes[i]);
    memcpy(words, values, sizeof(values));
#pragma unroll
    for (size_t k = 0; k < sizeof(Stored) / sizeof(T); ++k) {
      reinterpret_cast<uint4*>(target)[k] = words[k];
    }
  }

  template <class Lane>
  static GRAPHATTN_DEVICE Vec make(Lane lane) {
    Vec result;
#pragma unroll
    for (int i = 0; i < kLanes<T>; ++i) result.lanes[i] = lane(i);
    return result;
  }

  GRAPHATTN_DEVICE A operator[](int i) const { return lanes[i]; }

  GRAPHATTN_DEVICE Vec operator+(Vec other) const {
    return make([&](int i) { return lanes[i] + other[i]; });
  }
  GRAPHATTN_DEVICE Vec operator*(Vec other) const {
    return make([&](int i) { return lanes[i] * other[i]; });
  }
  GRAPHATTN_DEVICE Vec operator*(A factor) const {
    return make([&](int i) { return lanes[i] * factor; });
  }
  GRAPHATTN_DEVICE void operator+=(Vec other) { *this = *this + other; }

  GRAPHATTN_DEVICE A dot(Vec other) const {
    A sum = 0;
#pragma unroll
    for (int i = 0; i < kLanes<T>; ++i) sum += lanes[i] * other[i];
    return sum;
  }
};

}  // namespace graphattn::cuda
