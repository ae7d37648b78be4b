// Replaces csrc/cuda/runtime.cpp: host memory plays the GPU's.
#include "cuda/runtime.h"

#include <cstdlib>

#include "common/device.h"

namespace graphattn {

std::shared_ptr<void> device::select(int) { return nullptr; }
void* cuda::current_stream() { return nullptr; }
std::shared_ptr<void> cuda::allocate(int64_t bytes) { return {malloc(bytes), free}; }

}  // namespace graphattn
