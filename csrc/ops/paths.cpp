#include "common/paths.h"

#include "ops/call.h"

namespace graphattn {
namespace {

Tensor distances(const Tensor& offsets, int64_t pairs, const Tensor& ptr_t,
                 const Tensor& entries_t) {
  Call call(offsets);
  const Adjacency outgoing = call.adjacency(ptr_t, entries_t, ptr_t.numel() - 1);
  const Blocks blocks = call.blocks(offsets, outgoing.rows, pairs);
  device::validate_edges_stay_within(blocks, outgoing);
  Tensor distance = call.empty<int32_t>({pairs});
  shortest_paths(blocks, outgoing, data<int32_t>(distance));
  return distance;
}

template <class A>
PathEncoding<A> describe(Call& call, const Tensor& offsets, int64_t pairs, const Tensor& ptr,
                         const Tensor& entries, const Tensor& ptr_t, const Tensor& entries_t,
                         int64_t max_hops, int64_t heads, bool single_path) {
  require(max_hops > 0, "'max_hops' must be positive, not ", max_hops);
  const Adjacency incoming = call.adjacency(ptr, entries, ptr.numel() - 1);
  const Adjacency outgoing = call.transpose_of(incoming, ptr_t, entries_t);
  const Blocks blocks = call.blocks(offsets, incoming.rows, pairs);
  device::validate_edges_stay_within(blocks, outgoing);
  return {blocks, incoming, outgoing, max_hops, heads, single_path};
}

Tensor path_encoding(const Tensor& table, const Tensor& offsets, int64_t pairs, const Tensor& ptr,
                     const Tensor& entries, const Tensor& ptr_t, const Tensor& entries_t,
                     bool single_path) {
  return dispatch_full(table, [&](auto scalar) {
    using A = decltype(scalar);
    Call call(table);
    const int64_t max_hops = size(table, "table", 3, 1), heads = table.size(2);
    const auto op = describe<A>(call, offsets, pairs, ptr, entries, ptr_t, entries_t, max_hops,
                                heads, single_path);
    const A* values = call.input<A>(table, "table", {op.incoming.edges, max_hops, heads});
    Tensor out = call.empty<A>({pairs, heads});
    op.forward(values, data<A>(out));
    return out;
  });
}

Tensor path_encoding_backward(const Tensor& grad, int64_t max_hops, const Tensor& offsets,
                              const Tensor& ptr, const Tensor& entries, const Tensor& ptr_t,
                              const Tensor& entries_t, bool single_path) {
  return dispatch_full(grad, [&](auto scalar) {
    using A = decltype(scalar);
    Call call(grad);
    const int64_t pairs = size(grad, "grad", 2, 0), heads = grad.size(1);
    const auto op = describe<A>(call, offsets, pairs, ptr, entries, ptr_t, entries_t, max_hops,
                                heads, single_path);
    const A* values = call.input<A>(grad, "grad", {pairs, heads});
    Tensor grad_table = call.zeros<A>({op.incoming.edges, max_hops, heads});
    op.backward(values, data<A>(grad_table));
    return grad_table;
  });
}

}  // namespace

GRAPHATTN_REGISTER(library) {
  library.impl("distances", TORCH_BOX(&distances));
  library.impl("path_encoding", TORCH_BOX(&path_encoding));
  library.impl("path_encoding_backward", TORCH_BOX(&path_encoding_backward));
}

}  // namespace graphattn
