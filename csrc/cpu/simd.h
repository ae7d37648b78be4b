// Vector types and maths. The kernels are written once over these, and built per instruction set.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "common/dropout.h"

// Lambdas are the kernels' inner loops; left to itself the compiler calls some of them.
#define GRAPHATTN_LAMBDA __attribute__((always_inline))

namespace graphattn::cpu {

#ifdef __AVX2__
constexpr int kBytes = 32;
#else
constexpr int kBytes = 16;
#endif

template <class T>
constexpr int kLanes = kBytes / sizeof(T);

template <class T, int Lanes>
struct VectorOf {
  typedef T type __attribute__((vector_size(sizeof(T) * Lanes)));
};

template <class T, int Lanes = kLanes<T>>
using Vec = typename VectorOf<T, Lanes>::type;

template <class T>
GRAPHATTN_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

// A finite start for a running maximum: a row of -inf then gets zero weights instead of NaN.
template <class T>
GRAPHATTN_INLINE Vec<T> lowest() {
  return splat(std::numeric_limits<T>::lowest());
}

template <class T>
GRAPHATTN_INLINE Vec<T> load(const T* source) {
  Vec<T> vector;
  std::memcpy(&vector, source, sizeof vector);
  return vector;
}

template <class T>
GRAPHATTN_INLINE void store(T* target, Vec<T> vector) {
  typedef Vec<T> Unaligned __attribute__((aligned(alignof(T))));
  *reinterpret_cast<Unaligned*>(target) = vector;  // memcpy would alias the kernels' indices.
}

// The first `lanes` elements; the rest are zero, and their memory is not touched.
template <class T>
GRAPHATTN_INLINE Vec<T> load(const T* source, int lanes) {
  if (lanes == kLanes<T>) return load(source);
#ifdef __AVX2__
  if constexpr (std::is_same_v<T, float>) {
    const auto mask = Vec<int32_t>{0, 1, 2, 3, 4, 5, 6, 7} < lanes;
    return _mm256_maskload_ps(source, reinterpret_cast<__m256i>(mask));
  }
#endif
  Vec<T> vector{};
  for (int lane = 0; lane < kLanes<T>; ++lane) vector[lane] = lane < lanes ? source[lane] : 0;
  return vector;
}

template <class T>
GRAPHATTN_INLINE void store(T* target, Vec<T> vector, int lanes) {
  if (lanes == kLanes<T>) return store(target, vector);
  for (int lane = 0; lane < kLanes<T> - 1; ++lane) {
    if (lane < lanes) target[lane] = vector[lane];
  }
}

// Calls body(first, lanes) for each vector's worth of `size` elements.
template <class T, class Body>
GRAPHATTN_INLINE void for_each_vector(int64_t size, Body body) {
  for (int64_t first = 0; first < size; first += kLanes<T>) {
    body(first, static_cast<int>(lesser(kLanes<T>, size - first)));
  }
}

// Calls body(0), ..., body(N - 1) without a loop, so that arrays indexed by it stay in registers.
template <int N, class Body>
GRAPHATTN_INLINE void unroll(Body body) {
  if constexpr (N > 0) {
    unroll<N - 1>(body);
    body(N - 1);
  }
}

template <class V>
GRAPHATTN_INLINE V max(V a, V b) {
  return a > b ? a : b;
}

// exp(x) for x <= 0, within 2e-7 of the true value. NaN stays NaN; subnormal results become 0.
GRAPHATTN_INLINE Vec<float> exp_nonpositive(Vec<float> x) {
  constexpr float kRound = 0x1.8p23f;  // Adding this leaves the nearest integer in the low bits.
  const Vec<float> shifted = x * 1.44269504f + kRound;
  const Vec<float> n = shifted - kRound;
  const Vec<float> r = x - n * 0x1.63p-1f + n * 2.12194440e-4f;  // x - n ln 2, in two parts.
  const Vec<float> r2 = r * r;
  const Vec<float> tail = (r2 * (1.f / 720) + (r * (1.f / 120) + 1.f / 24)) * r2;
  const Vec<float> series = (tail + (r * (1.f / 6) + 0.5f)) * r2 + (r + 1);
  const auto power =
      reinterpret_cast<Vec<float>>((reinterpret_cast<Vec<uint32_t>>(shifted) + 127) << 23);
  return x < -87 ? Vec<float>{} : series * power;
}

GRAPHATTN_INLINE Vec<double> exp_nonpositive(Vec<double> x) {
  for (int lane = 0; lane < kLanes<double>; ++lane) x[lane] = std::exp(x[lane]);
  return x;
}

template <class T>
GRAPHATTN_INLINE T sum_lanes(Vec<T> vector) {
  T sum = 0;
  for (int lane = 0; lane < kLanes<T>; ++lane) sum += vector[lane];
  return sum;
}

// Lane k of the result is the sum of vectors[k].
template <class T>
GRAPHATTN_INLINE Vec<T> sum_each(const Vec<T> (&vectors)[kLanes<T>]) {
#ifdef __AVX2__
  if constexpr (std::is_same_v<T, float>) {
    const auto fold = [](__m256 a, __m256 b) GRAPHATTN_LAMBDA {
      return _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xDD);
    };
    const __m256 low = fold(fold(vectors[0], vectors[1]), fold(vectors[2], vectors[3]));
    const __m256 high = fold(fold(vectors[4], vectors[5]), fold(vectors[6], vectors[7]));
    return _mm256_blend_ps(low, high, 0xF0) + _mm256_permute2f128_ps(low, high, 0x21);
  }
#endif
  Vec<T> sums{};
  for (int k = 0; k < kLanes<T>; ++k) sums[k] = sum_lanes<T>(vectors[k]);
  return sums;
}

// `values` after dropout, as the columns of `row` from `first` on.
template <class T>
GRAPHATTN_INLINE Vec<T> drop(const DropoutMask& mask, int64_t row, int64_t first, Vec<T> values) {
  if (!mask) return values;
  Vec<uint32_t, kLanes<T>> columns{};
  for (int lane = 0; lane < kLanes<T>; ++lane) columns[lane] = lane;
  const auto draws = mask.draw(row, columns + static_cast<uint32_t>(first));
  const auto kept = reinterpret_cast<Vec<int32_t, kLanes<T>>>(draws) >= mask.threshold;
  const auto wide = __builtin_convertvector(kept, decltype(values > values));
  return values * (wide ? splat(static_cast<T>(mask.scale)) : Vec<T>{});
}

}  // namespace graphattn::cpu
