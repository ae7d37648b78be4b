// The scalar types that kernels are built for, and maths used by both devices.
#pragma once

#include <cstdint>
#include <type_traits>

#ifdef GRAPHATTN_CUDA
#include <torch/headeronly/util/BFloat16.h>
#include <torch/headeronly/util/Half.h>
#endif

#ifdef __CUDACC__
#define GRAPHATTN_INLINE __host__ __device__ __forceinline__
#else
#define GRAPHATTN_INLINE inline __attribute__((always_inline))
#endif

#define GRAPHATTN_INSTANTIATE_FULL(Kernels) \
  template struct Kernels<float>;           \
  template struct Kernels<double>

// CPUs have no half arithmetic to gain from, so Python widens their inputs instead.
#ifdef GRAPHATTN_CUDA
#define GRAPHATTN_INSTANTIATE(Kernels)                  \
  template struct Kernels<torch::headeronly::Half>;     \
  template struct Kernels<torch::headeronly::BFloat16>; \
  GRAPHATTN_INSTANTIATE_FULL(Kernels)
#else
#define GRAPHATTN_INSTANTIATE GRAPHATTN_INSTANTIATE_FULL
#endif

namespace graphattn {

// The type of scores and sums for features of type T.
template <class T>
using Acc = std::conditional_t<std::is_same_v<T, double>, double, float>;

// Added to a softmax's denominator, as PyG does, so that an empty row gives zeros.
constexpr float kSoftmaxEpsilon = 1e-16f;

GRAPHATTN_INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
GRAPHATTN_INLINE int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
GRAPHATTN_INLINE int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }
GRAPHATTN_INLINE int64_t clamp(int64_t value, int64_t low, int64_t high) {
  return greater(low, lesser(value, high));
}

// The first index in [0, size) at which `reached` holds, or `size`.
template <class Predicate>
GRAPHATTN_INLINE int64_t first_where(int64_t size, Predicate reached) {
  int64_t low = 0;
  while (low < size) {
    const int64_t middle = low + (size - low) / 2;
    if (reached(middle)) {
      size = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// These two take a scalar or a vector. At zero the slope applies, as in torch's gradient.
template <class V, class T>
GRAPHATTN_INLINE V leaky_relu(V z, T slope) {
  return z > 0 ? z : z * slope;
}

template <class V, class T>
GRAPHATTN_INLINE V leaky_relu_backward(V grad, V z, T slope) {
  return z > 0 ? grad : grad * slope;
}

}  // namespace graphattn
