// Fused GAT attention. For each head, over the edges j -> i,
//
//   sums_i = sum_j dropout(softmax_j(leaky_relu(score_src_j + score_dst_i + score_edge_ji))) x_j
//   out_i = sums_i + bias
#pragma once

#include "common/dropout.h"
#include "common/structure.h"

namespace graphattn {

// The terms of the score, or their gradients. A null term is zero.
template <class A>
struct ScoreTerms {
  A* src;   // [sources, heads]
  A* dst;   // [targets, heads]
  A* edge;  // [edges, heads]
};

template <class T>
struct Gat {
  using A = Acc<T>;

  struct Gradients {
    T* x;
    ScoreTerms<A> scores;
    A* bias;
  };

  Adjacency incoming;
  int64_t heads, channels;
  const T* x;     // [sources, heads, channels]
  const A* bias;  // [heads, channels], or null.
  A slope;
  DropoutMask dropout;

  // scores[k, j, h] = att[k, h] . x[j, h], for each of `count` (1 or 2) attention vectors.
  void project(const A* att, int64_t count, A* scores) const;
  // Adds to `grad_x`.
  void project_backward(const A* att, int64_t count, const A* grad_scores, T* grad_x,
                        A* grad_att) const;

  // `stats` is [targets, 2, heads]: each row's largest score, and one over its normaliser. Their
  // log-sum-exp would be smaller, but loses the weights' precision when scores are large.
  // `sums` is null if it equals `out`, or backward will not run. It is not rounded to a half type,
  // as the scores' gradients are small differences of terms that it enters.
  void forward(ScoreTerms<const A> scores, T* out, A* sums, A* stats) const;
  void backward(const Adjacency& outgoing, ScoreTerms<const A> scores, const A* sums,
                const A* stats, const T* grad, Gradients grads) const;
};

}  // namespace graphattn
