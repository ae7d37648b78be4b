// Shortest paths within each graph of a batch, and the encoding of the edges along them.
#pragma once

#include "common/structure.h"

namespace graphattn {

constexpr int32_t kUnreachable = -1;

void shortest_paths(const Blocks& blocks, const Adjacency& outgoing, int32_t* distance);

// A number of shortest paths, value * 2^(512 * exponent). A few thousand nodes can overflow fp64.
struct PathCount {
  double value;
  int32_t exponent;

  GRAPHATTN_INLINE double in_units_of(int32_t larger) const {
    return larger == exponent ? value : larger == exponent + 1 ? value * 0x1p-512 : 0;
  }

  GRAPHATTN_INLINE void add(PathCount other) {
    const int32_t larger = exponent > other.exponent ? exponent : other.exponent;
    const double sum = in_units_of(larger) + other.in_units_of(larger);
    *this = sum < 0x1p512 ? PathCount{sum, larger} : PathCount{sum * 0x1p-512, larger + 1};
  }
};

// How the paths from one start arrive at a node. Nodes are numbered within their graph.
struct Arrival {
  PathCount count;  // Of all shortest paths; used for their mean.
  Entry parent;     // The last step of the single chosen path; used otherwise.

  static GRAPHATTN_INLINE Arrival start() { return {{1, 0}, {-1, -1}}; }
  static GRAPHATTN_INLINE Arrival none() { return {{0, 0}, {-1, -1}}; }
};

// Whether the chosen path through `a` beats the one through `b`, two steps into the same node.
// Floyd-Warshall keeps the path whose largest inner node is smallest, and so on in both halves:
// that is the path without the largest node on which the two differ. The last parallel edge wins.
GRAPHATTN_INLINE bool is_preferred(Entry a, Entry b, const Arrival* arrivals) {
  int64_t largest_a = -1, largest_b = -1;
  for (int32_t p = a.node, q = b.node; p != q && p >= 0 && q >= 0;) {
    largest_a = greater(largest_a, p);
    largest_b = greater(largest_b, q);
    p = arrivals[p].parent.node;
    q = arrivals[q].parent.node;
  }
  return a.node == b.node ? a.edge > b.edge : largest_a < largest_b;
}

// With `share` the fraction of the paths to j that arrive by the edge e = (p, j),
//
//   sum[j] = sum_e share * (sum[p] + table[e, hop(j) - 1])    (no table term past max_hops)
//   out[start, j] = sum[j] / min(hop(j), max_hops)
template <class A>
struct PathEncoding {
  Blocks blocks;
  Adjacency incoming, outgoing;
  int64_t max_hops, heads;
  bool single_path;

  GRAPHATTN_INLINE void arrive(Arrival* arrivals, Entry from, int32_t to) const {
    Arrival& arrival = arrivals[to];
    if (!single_path) {
      arrival.count.add(arrivals[from.node].count);
    } else if (arrival.parent.node < 0 || is_preferred(from, arrival.parent, arrivals)) {
      arrival.parent = from;
    }
  }

  GRAPHATTN_INLINE A share(const Arrival* arrivals, Entry from, int32_t to) const {
    if (single_path) return arrivals[to].parent.edge == from.edge;
    const PathCount all = arrivals[to].count;
    return static_cast<A>(arrivals[from.node].count.in_units_of(all.exponent) / all.value);
  }

  GRAPHATTN_INLINE A one_over_length(int32_t hop) const {
    return hop > 0 ? 1 / static_cast<A>(lesser(hop, max_hops)) : 0;
  }

  GRAPHATTN_INLINE int64_t table_offset(int32_t edge, int32_t hop) const {
    return (edge * max_hops + hop - 1) * heads;
  }

  // `table` is [edges, max_hops, heads], and `out` is [pairs, heads].
  void forward(const A* table, A* out) const;
  void backward(const A* grad, A* grad_table) const;  // `grad_table` arrives zeroed.
};

}  // namespace graphattn
