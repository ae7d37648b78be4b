// The boundary between tensors and kernels. Nothing reaches a kernel except through `Call`, which
// checks each argument's device, dtype and shape as it hands out the pointer.
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include "common/device.h"
#include "common/dropout.h"

// The schemas are defined in Python, so that they exist whichever libraries were built.
#define GRAPHATTN_REGISTER_FOR(key, library) STABLE_TORCH_LIBRARY_IMPL(pyg_graphattn, key, library)
#define GRAPHATTN_REGISTER(library) GRAPHATTN_REGISTER_FOR(GRAPHATTN_DISPATCH_KEY, library)

namespace graphattn {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using OptionalTensor = std::optional<Tensor>;
using Shape = std::initializer_list<int64_t>;

template <class T>
constexpr ScalarType kDtype = torch::headeronly::CppTypeToScalarType<T>::value;

// Python sees std::invalid_argument as ValueError, and std::out_of_range as IndexError.
template <class Error = std::invalid_argument, class... Parts>
void require(bool condition, const Parts&... parts) {
  if (condition) return;
  std::ostringstream message;
  (message << ... << parts);
  throw Error(message.str());
}

// Call `body` with a value of the tensor's scalar type.
template <class Body>
auto dispatch_full(const Tensor& tensor, Body body) {
  if (tensor.scalar_type() == ScalarType::Double) return body(double{});
  return body(float{});  // `Call::input` rejects any other type, naming the argument.
}

template <class Body>
auto dispatch(const Tensor& tensor, Body body) {
#ifdef GRAPHATTN_CUDA
  if (tensor.scalar_type() == ScalarType::Half) return body(torch::headeronly::Half{});
  if (tensor.scalar_type() == ScalarType::BFloat16) return body(torch::headeronly::BFloat16{});
#endif
  return dispatch_full(tensor, body);
}

template <class T>
T* data(const Tensor& tensor) {
  return static_cast<T*>(tensor.mutable_data_ptr());
}

// `tensor.size(dim)`, once the tensor is known to have `rank` dimensions.
int64_t size(const Tensor& tensor, const char* name, int64_t rank, int64_t dim);

// The channels of [nodes, heads, channels] features, which must fill whole vectors.
int64_t padded_channels(const Tensor& x, const char* name);

class Call {
 public:
  // Every argument must be on the device of `first`.
  explicit Call(const Tensor& first);

  // A dense, aligned view that lasts as long as the call.
  template <class T>
  const T* input(const Tensor& tensor, const char* name, Shape shape) {
    return static_cast<const T*>(checked(tensor, name, kDtype<T>, shape));
  }

  template <class T>
  const T* input(const OptionalTensor& tensor, const char* name, Shape shape) {
    return tensor ? input<T>(*tensor, name, shape) : nullptr;
  }

  template <class T>
  Tensor empty(Shape shape) const {
    Tensor tensor = torch::stable::new_empty(first_, shape, kDtype<T>);
    device::will_fill(tensor.mutable_data_ptr(), tensor.numel() * sizeof(T));
    return tensor;
  }

  template <class T>
  Tensor zeros(Shape shape) const {
    Tensor tensor = empty<T>(shape);
    return torch::stable::zero_(tensor);
  }

  // For a kernel that writes a row for each entry in use. The rows of replaced loops are zero.
  template <class T>
  Tensor per_edge(const Adjacency& adjacency, int64_t columns) const {
    const Shape shape = {adjacency.edges, columns};
    return device::uses_every_entry(adjacency) ? empty<T>(shape) : zeros<T>(shape);
  }

  Adjacency adjacency(const Tensor& ptr, const Tensor& entries, int64_t nodes);
  Adjacency transpose_of(const Adjacency& adjacency, const Tensor& ptr, const Tensor& entries);
  Adjacency consecutive_groups(const Tensor& ptr, int64_t edges);
  Blocks blocks(const Tensor& offsets, int64_t nodes, int64_t pairs);
  DropoutMask dropout(double p, const OptionalTensor& seed);

 private:
  const void* checked(const Tensor& tensor, const char* name, ScalarType dtype, Shape shape);
  Adjacency validated(const Tensor& ptr, const Entry* entries, int64_t nodes, int64_t edges);

  Tensor first_;
  std::shared_ptr<void> selected_device_;
  std::vector<Tensor> copies_;
};

}  // namespace graphattn
