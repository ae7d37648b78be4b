#include "cuda/runtime.h"

#include <torch/csrc/stable/accelerator.h>

#include "ops/call.h"

namespace graphattn {

namespace accelerator = torch::stable::accelerator;

std::shared_ptr<void> device::select(int index) {
  require(index >= 0, "the first argument is on another device than the other arguments");
  return std::make_shared<accelerator::DeviceGuard>(index);
}

void* cuda::current_stream() {
  void* stream = nullptr;
  TORCH_ERROR_CODE_CHECK(
      aoti_torch_get_current_cuda_stream(accelerator::getCurrentDeviceIndex(), &stream));
  return stream;
}

std::shared_ptr<void> cuda::allocate(int64_t bytes) {
  const torch::stable::Device device(torch::headeronly::DeviceType::CUDA,
                                     accelerator::getCurrentDeviceIndex());
  const auto tensor = std::make_shared<Tensor>(
      torch::stable::empty({bytes}, ScalarType::Byte, std::nullopt, device));
  return {tensor, tensor->mutable_data_ptr()};
}

}  // namespace graphattn
