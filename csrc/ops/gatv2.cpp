#include "common/gatv2.h"

#include "ops/call.h"

namespace graphattn {
namespace {

template <class T>
Gatv2<T> describe(Call& call, const Tensor& x_src, const Tensor& x_dst, const Tensor& att,
                  const OptionalTensor& edge_attr, const OptionalTensor& edge_weight,
                  const Tensor& ptr, const Tensor& entries, double slope) {
  using A = Acc<T>;
  require(edge_attr.has_value() == edge_weight.has_value(),
          "'edge_attr' and 'edge_weight' must be given together");
  const int64_t channels = padded_channels(x_src, "x_src"), heads = x_src.size(1);
  const int64_t edge_dim = edge_attr ? size(*edge_attr, "edge_attr", 2, 1) : 0;
  const Adjacency incoming = call.adjacency(ptr, entries, x_src.size(0));
  return {incoming,
          heads,
          channels,
          edge_dim,
          call.input<T>(x_src, "x_src", {incoming.nodes, heads, channels}),
          call.input<T>(x_dst, "x_dst", {incoming.rows, heads, channels}),
          call.input<A>(att, "att", {heads, channels}),
          call.input<A>(edge_attr, "edge_attr", {incoming.edges, edge_dim}),
          call.input<A>(edge_weight, "edge_weight", {edge_dim, heads, channels}),
          static_cast<A>(slope)};
}

Tensor gatv2_scores(const Tensor& x_src, const Tensor& x_dst, const Tensor& att,
                    const OptionalTensor& edge_attr, const OptionalTensor& edge_weight,
                    const Tensor& ptr, const Tensor& entries, const Tensor&, const Tensor&,
                    double slope) {
  return dispatch(x_src, [&](auto scalar) {
    using T = decltype(scalar);
    Call call(x_src);
    const auto op =
        describe<T>(call, x_src, x_dst, att, edge_attr, edge_weight, ptr, entries, slope);
    Tensor scores = call.per_edge<Acc<T>>(op.incoming, op.heads);
    op.forward(data<Acc<T>>(scores));
    return scores;
  });
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> gatv2_scores_backward(
    const Tensor& grad, const Tensor& x_src, const Tensor& x_dst, const Tensor& att,
    const OptionalTensor& edge_attr, const OptionalTensor& edge_weight, const Tensor& ptr,
    const Tensor& entries, const Tensor& ptr_t, const Tensor& entries_t, double slope,
    bool wants_edge_attr) {
  return dispatch(x_src, [&](auto scalar) {
    using T = decltype(scalar);
    using A = Acc<T>;
    Call call(x_src);
    const auto op =
        describe<T>(call, x_src, x_dst, att, edge_attr, edge_weight, ptr, entries, slope);
    const Adjacency outgoing = call.transpose_of(op.incoming, ptr_t, entries_t);
    Tensor grad_src = call.empty<T>({outgoing.rows, op.heads, op.channels});
    Tensor grad_dst = call.empty<T>({op.incoming.rows, op.heads, op.channels});
    Tensor grad_att = call.empty<A>({op.heads, op.channels});
    Tensor grad_attr = call.zeros<A>({wants_edge_attr ? outgoing.edges : 0, op.edge_dim});
    Tensor grad_weight = call.empty<A>({op.edge_dim, op.heads, op.channels});
    op.backward(outgoing, call.input<A>(grad, "grad", {outgoing.edges, op.heads}),
                {data<T>(grad_src), data<T>(grad_dst), data<A>(grad_att),
                 wants_edge_attr ? data<A>(grad_attr) : nullptr, data<A>(grad_weight)});
    return std::tuple(grad_src, grad_dst, grad_att, grad_attr, grad_weight);
  });
}

}  // namespace

GRAPHATTN_REGISTER(library) {
  library.impl("gatv2_scores", TORCH_BOX(&gatv2_scores));
  library.impl("gatv2_scores_backward", TORCH_BOX(&gatv2_scores_backward));
}

}  // namespace graphattn
