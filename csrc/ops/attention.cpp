#include "common/attention.h"

#include <cmath>

#include "ops/call.h"

namespace graphattn {
namespace {

template <class T>
Attention<T> describe(Call& call, const Tensor& qkv, const OptionalTensor& bias,
                      const Tensor& offsets, int64_t pairs, double p, const OptionalTensor& seed) {
  using A = Acc<T>;
  const int64_t nodes = size(qkv, "qkv", 4, 0), channels = qkv.size(2), heads = qkv.size(3);
  require(channels > 0 && heads > 0, "'qkv' must have at least one channel and one head");
  return {call.blocks(offsets, nodes, pairs),
          channels,
          heads,
          call.input<T>(qkv, "qkv", {nodes, 3, channels, heads}),
          call.input<A>(bias, "bias", {pairs, heads}),
          static_cast<A>(1 / std::sqrt(static_cast<double>(channels))),
          call.dropout(p, seed)};
}

std::tuple<Tensor, Tensor> attention(const Tensor& qkv, const OptionalTensor& bias,
                                     const Tensor& offsets, int64_t pairs, double p,
                                     const OptionalTensor& seed) {
  return dispatch(qkv, [&](auto scalar) {
    using T = decltype(scalar);
    Call call(qkv);
    const Attention<T> op = describe<T>(call, qkv, bias, offsets, pairs, p, seed);
    Tensor out = call.empty<T>({op.blocks.nodes, op.channels, op.heads});
    Tensor stats = call.empty<Acc<T>>({op.blocks.nodes, 2, op.heads});
    op.forward(data<T>(out), data<Acc<T>>(stats));
    return std::tuple(out, stats);
  });
}

std::tuple<Tensor, Tensor> attention_backward(const Tensor& grad, const Tensor& out,
                                              const Tensor& stats, const Tensor& qkv,
                                              const OptionalTensor& bias, const Tensor& offsets,
                                              int64_t pairs, double p, const OptionalTensor& seed,
                                              bool wants_bias) {
  return dispatch(qkv, [&](auto scalar) {
    using T = decltype(scalar);
    using A = Acc<T>;
    Call call(qkv);
    const Attention<T> op = describe<T>(call, qkv, bias, offsets, pairs, p, seed);
    const Shape out_shape = {op.blocks.nodes, op.channels, op.heads};
    Tensor grad_qkv = call.empty<T>({op.blocks.nodes, 3, op.channels, op.heads});
    Tensor grad_bias = call.empty<A>({wants_bias ? pairs : 0, op.heads});
    op.backward(call.input<T>(out, "out", out_shape),
                call.input<A>(stats, "stats", {op.blocks.nodes, 2, op.heads}),
                call.input<T>(grad, "grad", out_shape), data<T>(grad_qkv),
                wants_bias ? data<A>(grad_bias) : nullptr);
    return std::tuple(grad_qkv, grad_bias);
  });
}

}  // namespace

GRAPHATTN_REGISTER(library) {
  library.impl("attention", TORCH_BOX(&attention));
  library.impl("attention_backward", TORCH_BOX(&attention_backward));
}

}  // namespace graphattn
