// Biased dot-product attention among the nodes of each graph, without padding.
//
// Heads are the innermost dimension of every array. A CPU vector then holds one channel of several
// heads, and so do neighbouring GPU threads: any head size runs without a horizontal sum.
#pragma once

#include "common/dropout.h"
#include "common/structure.h"

namespace graphattn {

template <class T>
struct Attention {
  using A = Acc<T>;
  enum Part { kQuery, kKey, kValue };

  Blocks blocks;
  int64_t channels, heads;
  const T* qkv;   // [nodes, 3, channels, heads]
  const A* bias;  // [pairs, heads], or null
  A scale;
  DropoutMask dropout;

  // Where `part` of a node starts, in `qkv` or its gradient.
  GRAPHATTN_INLINE int64_t offset(int64_t node, Part part) const {
    return (node * 3 + part) * channels * heads;
  }

  // `out` is [nodes, channels, heads], and `stats` is [nodes, 2, heads] as in gat.h.
  void forward(T* out, A* stats) const;
  // `grad_bias` is null if not wanted.
  void backward(const T* out, const A* stats, const T* grad, T* grad_qkv, A* grad_bias) const;
};

}  // namespace graphattn
