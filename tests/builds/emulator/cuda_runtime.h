// Stands in for CUDA's header, so that a C++ compiler builds the kernels and their launch code.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};

using cudaStream_t = void*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

extern dim3 threadIdx, blockIdx;

namespace emulator {

cudaError_t run(const cudaLaunchConfig_t& config, const std::function<void()>& thread);
uint64_t shuffle_xor(unsigned members, uint64_t bits, int distance);

}  // namespace emulator

void __syncthreads();
void __syncwarp(unsigned members = ~0u);

template <class T>
T __shfl_xor_sync(unsigned members, T value, int distance) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof(T));
  bits = emulator::shuffle_xor(members, bits, distance);
  memcpy(&value, &bits, sizeof(T));
  return value;
}

// Threads only ever take turns at barriers, so plain operations are atomic.
inline int atomicAdd(int* address, int value) { return (*address += value) - value; }

inline int atomicCAS(int* address, int expected, int value) {
  const int old = *address;
  if (old == expected) *address = value;
  return old;
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  return emulator::run(*config, [&] { kernel(arguments...); });
}

inline const char* cudaGetErrorString(cudaError_t) { return "invalid configuration argument"; }
