// Softmax over the edges of each row, separately for each column.
#pragma once

#include "common/structure.h"

namespace graphattn {

template <class T>
struct Softmax {
  Adjacency groups;  // Without entries, each group's edges are consecutive.
  int64_t columns;

  // All arrays are [edges, columns].
  void forward(const T* src, T* out) const;
  void backward(const T* grad, const T* out, T* grad_src) const;
};

}  // namespace graphattn
