#include "common/gat.h"

#include "ops/call.h"

namespace graphattn {
namespace {

// `att` holds up to two attention vectors to project `x` on: none (GATv2), the sources' alone
// (bipartite graphs, whose targets bring `score_dst`), or the sources' and the targets'.
template <class T>
struct Arguments {
  using A = Acc<T>;

  Arguments(Call& call, const Tensor& x, const OptionalTensor& att, const OptionalTensor& score_dst,
            const OptionalTensor& score_edge, const OptionalTensor& bias, const Tensor& ptr,
            const Tensor& entries, double slope, double p, const OptionalTensor& seed)
      : channels(padded_channels(x, "x")),
        heads(x.size(1)),
        sources(x.size(0)),
        count(att ? size(*att, "att", 3, 0) : 0),
        op{call.adjacency(ptr, entries, sources),
           heads,
           channels,
           call.input<T>(x, "x", {sources, heads, channels}),
           call.input<A>(bias, "bias", {heads * channels}),
           static_cast<A>(slope),
           call.dropout(p, seed)},
        targets(op.incoming.rows),
        att(call.input<A>(att, "att", {count, heads, channels})),
        given{nullptr, call.input<A>(score_dst, "score_dst", {targets, heads}),
              call.input<A>(score_edge, "score_edge", {op.incoming.edges, heads})} {
    require(count <= 2, "'att' must hold at most two attention vectors");
    require(count < 2 || (!score_dst && sources == targets),
            "two attention vectors need as many targets as sources, and no 'score_dst'");
  }

  // `others`, with the terms that are projections of `x` filled in.
  template <class U>
  ScoreTerms<U> terms(U* projected, ScoreTerms<U> others) const {
    if (count > 0) others.src = projected;
    if (count > 1) others.dst = projected + sources * heads;
    return others;
  }

  int64_t channels, heads, sources, count;
  Gat<T> op;
  int64_t targets;
  const A* att;
  ScoreTerms<const A> given;
};

std::tuple<Tensor, Tensor, Tensor, Tensor> gat(const Tensor& x, const OptionalTensor& att,
                                               const OptionalTensor& score_dst,
                                               const OptionalTensor& score_edge,
                                               const OptionalTensor& bias, const Tensor& ptr,
                                               const Tensor& entries, const Tensor& ptr_t,
                                               const Tensor&, double slope, double p,
                                               const OptionalTensor& seed) {
  return dispatch(x, [&](auto scalar) {
    using T = decltype(scalar);
    using A = Acc<T>;
    Call call(x);
    const Arguments<T> args(call, x, att, score_dst, score_edge, bias, ptr, entries, slope, p,
                            seed);
    const bool has_backward = ptr_t.numel() > 0;
    const bool keeps_sums = has_backward && (bias || !std::is_same_v<T, A>);
    Tensor out = call.empty<T>({args.targets, args.heads * args.channels});
    Tensor sums = call.empty<A>({keeps_sums ? args.targets : 0, args.heads * args.channels});
    Tensor projected = call.empty<A>({args.count, args.sources, args.heads});
    Tensor stats = call.empty<A>({args.targets, 2, args.heads});
    if (args.count > 0) args.op.project(args.att, args.count, data<A>(projected));
    args.op.forward(args.terms(data<const A>(projected), args.given), data<T>(out),
                    keeps_sums ? data<A>(sums) : nullptr, data<A>(stats));
    return std::tuple(out, sums, projected, stats);
  });
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> gat_backward(
    const Tensor& grad, const Tensor& sums, const Tensor& projected, const Tensor& stats,
    const Tensor& x, const OptionalTensor& att, const OptionalTensor& score_dst,
    const OptionalTensor& score_edge, const OptionalTensor& bias, const Tensor& ptr,
    const Tensor& entries, const Tensor& ptr_t, const Tensor& entries_t, double slope, double p,
    const OptionalTensor& seed) {
  return dispatch(x, [&](auto scalar) {
    using T = decltype(scalar);
    using A = Acc<T>;
    Call call(x);
    const Arguments<T> args(call, x, att, score_dst, score_edge, bias, ptr, entries, slope, p,
                            seed);
    const Adjacency outgoing = call.transpose_of(args.op.incoming, ptr_t, entries_t);
    const Shape out_shape = {args.targets, args.heads * args.channels};
    const Shape projected_shape = {args.count, args.sources, args.heads};

    Tensor grad_x = call.empty<T>({args.sources, args.heads, args.channels});
    Tensor grad_att = call.empty<A>({args.count, args.heads, args.channels});
    Tensor grad_dst = call.empty<A>({score_dst ? args.targets : 0, args.heads});
    Tensor grad_edge = call.per_edge<A>(outgoing, score_edge ? args.heads : 0);
    Tensor grad_bias = call.empty<A>({bias ? args.heads * args.channels : 0});
    Tensor grad_projected = call.empty<A>(projected_shape);
    const ScoreTerms<A> grad_given{nullptr, score_dst ? data<A>(grad_dst) : nullptr,
                                   score_edge ? data<A>(grad_edge) : nullptr};
    args.op.backward(outgoing,
                     args.terms(call.input<A>(projected, "projected", projected_shape), args.given),
                     call.input<A>(sums, "sums", out_shape),
                     call.input<A>(stats, "stats", {args.targets, 2, args.heads}),
                     call.input<T>(grad, "grad", out_shape),
                     {data<T>(grad_x), args.terms(data<A>(grad_projected), grad_given),
                      bias ? data<A>(grad_bias) : nullptr});
    if (args.count > 0) {
      args.op.project_backward(args.att, args.count, data<A>(grad_projected), data<T>(grad_x),
                               data<A>(grad_att));
    }
    return std::tuple(grad_x, grad_att, grad_dst, grad_edge, grad_bias);
  });
}

}  // namespace

GRAPHATTN_REGISTER(library) {
  library.impl("gat", TORCH_BOX(&gat));
  library.impl("gat_backward", TORCH_BOX(&gat_backward));
}

}  // namespace graphattn
