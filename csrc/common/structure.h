// Views of graph structure: who sends to whom, and which nodes form one graph of a batch.
#pragma once

#include "common/scalar.h"

namespace graphattn {

struct alignas(8) Entry {
  int32_t node;  // The other end of the edge.
  int32_t edge;  // Its column in `edge_index`; the loop added to node i is numbered E + i.
};

// Compressed rows. Entries past `ptr[rows]` are unused: they stand for loops that were replaced.
struct Adjacency {
  const int64_t* ptr;
  const Entry* entries;
  int64_t rows;
  int64_t nodes;  // Bounds `Entry::node`.
  int64_t edges;  // Bounds `Entry::edge`, and is the length of `entries`.
};

// One graph of a batch, whose size x size pairs are stored row by row.
struct Block {
  int64_t first;
  int64_t size;
  int64_t first_pair;

  GRAPHATTN_INLINE int64_t pair(int64_t row, int64_t column) const {
    return first_pair + row * size + column;
  }
};

struct Blocks {
  const int64_t* ptr;
  const int64_t* pair_ptr;
  int64_t graphs;
  int64_t nodes;
  int64_t pairs;

  // Inconsistent offsets give an empty block, so no kernel can follow them out of bounds.
  GRAPHATTN_INLINE Block operator[](int64_t graph) const {
    const int64_t first = ptr[graph], last = ptr[graph + 1], first_pair = pair_ptr[graph];
    const bool valid = 0 <= first && first <= last && last <= nodes && 0 <= first_pair &&
                       first_pair <= pairs && (last - first) * (last - first) <= pairs - first_pair;
    return valid ? Block{first, last - first, first_pair} : Block{0, 0, 0};
  }

  // Needs at least one graph.
  GRAPHATTN_INLINE int64_t graph_of(int64_t node) const {
    return first_where(graphs - 1, [&](int64_t graph) { return ptr[graph + 1] > node; });
  }
};

}  // namespace graphattn
