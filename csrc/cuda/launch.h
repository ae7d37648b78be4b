// Launching kernels on torch's stream.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "common/scalar.h"
#include "cuda/runtime.h"

#define GRAPHATTN_DEVICE __device__ __forceinline__
// Without the second bound, ptxas spills registers to fit one more block on a multiprocessor.
#define GRAPHATTN_KERNEL __global__ void __launch_bounds__(::graphattn::cuda::kThreads, 1)

namespace graphattn::cuda {

constexpr int kWarp = 32;
constexpr int kThreads = 256;  // In every block.

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), int64_t blocks, size_t shared_bytes,
            const Arguments&... arguments) {
  if (blocks == 0) return;
  if (blocks > INT32_MAX) throw std::invalid_argument("the input is too large for one CUDA launch");
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(kThreads);
  config.dynamicSmemBytes = shared_bytes;
  config.stream = static_cast<cudaStream_t>(current_stream());
  const cudaError_t status = cudaLaunchKernelEx(&config, kernel, arguments...);
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("a pyg_graphattn kernel did not launch: ") +
                             cudaGetErrorString(status));
  }
}

extern __shared__ uint4 dynamic_shared[];

template <class T>
GRAPHATTN_DEVICE T* shared_memory() {
  return reinterpret_cast<T*>(dynamic_shared);
}

// A thread's place in a grid of rows and columns. Neighbouring threads take neighbouring columns,
// and a warp takes several rows when they are narrow.
struct Cell {
  int64_t row;
  int column;
};

template <class Body>
GRAPHATTN_KERNEL cell_kernel(int64_t rows, int columns, Body body) {
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x, row = index / columns;
  if (row < rows) body(Cell{row, static_cast<int>(index - row * columns)});
}

template <class Body>
void for_each_cell(int64_t rows, int64_t columns, const Body& body) {
  if (columns > INT32_MAX) throw std::invalid_argument("a row is too wide for the CUDA kernels");
  launch(cell_kernel<Body>, ceil_div(rows * columns, kThreads), 0, rows, static_cast<int>(columns),
         body);
}

}  // namespace graphattn::cuda
