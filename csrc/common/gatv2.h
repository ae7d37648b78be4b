// GATv2's scores, which the GAT kernel then turns into a weighted sum. For each head,
//
//   score_ji = att . leaky_relu(x_src_j + x_dst_i + edge_attr_ji @ edge_weight)
#pragma once

#include "common/structure.h"

namespace graphattn {

template <class T>
struct Gatv2 {
  using A = Acc<T>;

  struct Gradients {
    T* x_src;
    T* x_dst;
    A* att;
    A* edge_attr;  // Arrives zeroed; null if not wanted.
    A* edge_weight;
  };

  Adjacency incoming;
  int64_t heads, channels, edge_dim;
  const T* x_src;        // [sources, heads, channels]
  const T* x_dst;        // [targets, heads, channels]
  const A* att;          // [heads, channels]
  const A* edge_attr;    // [edges, edge_dim]
  const A* edge_weight;  // [edge_dim, heads, channels]
  A slope;

  // `scores` is [edges, heads].
  void forward(A* scores) const;
  void backward(const Adjacency& outgoing, const A* grad, Gradients grads) const;
};

}  // namespace graphattn
