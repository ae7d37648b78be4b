#include "ops/call.h"

#include <algorithm>
#include <cmath>

namespace graphattn {
namespace {

constexpr uintptr_t kAlignment = 16;  // Of a GPU's vector loads.

template <class Sizes>
std::string format(const Sizes& sizes) {
  std::string text;
  for (int64_t size : sizes) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

}  // namespace

int64_t size(const Tensor& tensor, const char* name, int64_t rank, int64_t dim) {
  require(tensor.dim() == rank, "'", name, "' must have ", rank, " dimensions, not ", tensor.dim());
  return tensor.size(dim);
}

int64_t padded_channels(const Tensor& x, const char* name) {
  const int64_t channels = size(x, name, 3, 2);
  require(x.size(1) > 0 && channels > 0 && channels * x.element_size() % device::kVectorBytes == 0,
          "'", name, "' must have heads that are a positive multiple of ", device::kVectorBytes,
          " bytes");
  return channels;
}

Call::Call(const Tensor& first)
    : first_(first), selected_device_(device::select(first.get_device_index())) {}

const void* Call::checked(const Tensor& tensor, const char* name, ScalarType dtype, Shape shape) {
  require(tensor.is_cuda() == first_.is_cuda() && tensor.is_cpu() == first_.is_cpu() &&
              tensor.get_device_index() == first_.get_device_index(),
          "'", name, "' is on another device than the other arguments");
  require(tensor.scalar_type() == dtype, "'", name, "' must have dtype ", dtype, ", not ",
          tensor.scalar_type());
  const auto sizes = tensor.sizes();
  if (!std::equal(sizes.begin(), sizes.end(), shape.begin(), shape.end())) {
    require(false, "'", name, "' must have shape ", format(shape), ", not ", format(sizes));
  }
  const void* pointer = tensor.const_data_ptr();
  if (tensor.is_contiguous() && reinterpret_cast<uintptr_t>(pointer) % kAlignment == 0) {
    return pointer;
  }
  copies_.push_back(torch::stable::new_empty(tensor, shape));
  torch::stable::copy_(copies_.back(), tensor);
  return copies_.back().const_data_ptr();
}

Adjacency Call::validated(const Tensor& ptr, const Entry* entries, int64_t nodes, int64_t edges) {
  const int64_t rows = size(ptr, "ptr", 1, 0) - 1;
  require(rows >= 0, "'ptr' must not be empty");
  const Adjacency result{input<int64_t>(ptr, "ptr", {rows + 1}), entries, rows, nodes, edges};
  device::validate(result);
  return result;
}

Adjacency Call::adjacency(const Tensor& ptr, const Tensor& entries, int64_t nodes) {
  const int64_t edges = size(entries, "entries", 2, 0);
  require(edges == 0 || nodes > 0, "'entries' holds edges, but there are no nodes");
  const int32_t* pairs = input<int32_t>(entries, "entries", {edges, 2});
  return validated(ptr, reinterpret_cast<const Entry*>(pairs), nodes, edges);
}

Adjacency Call::transpose_of(const Adjacency& other, const Tensor& ptr, const Tensor& entries) {
  require(ptr.numel() == other.nodes + 1 && entries.numel() == 2 * other.edges,
          "the transposed graph is missing or belongs to another graph");
  return adjacency(ptr, entries, other.rows);
}

Adjacency Call::consecutive_groups(const Tensor& ptr, int64_t edges) {
  return validated(ptr, nullptr, 0, edges);
}

Blocks Call::blocks(const Tensor& offsets, int64_t nodes, int64_t pairs) {
  const int64_t graphs = size(offsets, "offsets", 2, 1) - 1;
  require(graphs >= (nodes > 0) && 0 <= nodes && nodes <= INT32_MAX && pairs >= 0,
          "'offsets' cannot describe ", nodes, " nodes and ", pairs, " pairs");
  const int64_t* ptr = input<int64_t>(offsets, "offsets", {2, graphs + 1});
  const Blocks result{ptr, ptr + graphs + 1, graphs, nodes, pairs};
  device::validate(result);
  return result;
}

DropoutMask Call::dropout(double p, const OptionalTensor& seed) {
  require(0 <= p && p <= 1, "the dropout probability must be between 0 and 1, not ", p);
  if (p == 0) return {nullptr, 0, 1};
  require(seed.has_value(), "dropout needs a 'seed'");
  const auto threshold = static_cast<int32_t>(std::ceil(std::ldexp(p, DropoutMask::kBits)));
  return {input<int64_t>(*seed, "seed", {}), threshold, p < 1 ? 1 / (1 - p) : 0};
}

}  // namespace graphattn

// Read by backend.py.
extern "C" __attribute__((visibility("default"))) int graphattn_vector_bytes() {
  return graphattn::device::kVectorBytes;
}

extern "C" __attribute__((visibility("default"))) int graphattn_has_half_types() {
#ifdef GRAPHATTN_CUDA
  return 1;
#else
  return 0;
#endif
}
