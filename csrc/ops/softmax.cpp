#include "common/softmax.h"

#include "ops/call.h"

namespace graphattn {
namespace {

template <class T>
Softmax<T> describe(Call& call, const Tensor& src, const Tensor& ptr,
                    const OptionalTensor& entries) {
  const int64_t edges = size(src, "src", 2, 0);
  const Adjacency groups = entries ? call.adjacency(ptr, *entries, ptr.numel() - 1)
                                   : call.consecutive_groups(ptr, edges);
  return {groups, src.size(1)};
}

Tensor softmax(const Tensor& src, const Tensor& ptr, const OptionalTensor& entries) {
  return dispatch(src, [&](auto scalar) {
    using T = decltype(scalar);
    Call call(src);
    const Softmax<T> op = describe<T>(call, src, ptr, entries);
    const Shape shape = {op.groups.edges, op.columns};
    const T* values = call.input<T>(src, "src", shape);
    Tensor out = call.empty<T>(shape);
    op.forward(values, data<T>(out));
    return out;
  });
}

Tensor softmax_backward(const Tensor& grad, const Tensor& out, const Tensor& ptr,
                        const OptionalTensor& entries) {
  return dispatch(out, [&](auto scalar) {
    using T = decltype(scalar);
    Call call(out);
    const Softmax<T> op = describe<T>(call, out, ptr, entries);
    const Shape shape = {op.groups.edges, op.columns};
    const T* weights = call.input<T>(out, "out", shape);
    Tensor grad_src = call.empty<T>(shape);
    op.backward(call.input<T>(grad, "grad", shape), weights, data<T>(grad_src));
    return grad_src;
  });
}

}  // namespace

GRAPHATTN_REGISTER(library) {
  library.impl("softmax", TORCH_BOX(&softmax));
  library.impl("softmax_backward", TORCH_BOX(&softmax_backward));
}

}  // namespace graphattn
