// Breadth-first search by one warp from each node. The order within a level varies from run to run,
// so whatever is computed from it pulls from its neighbours, in the order of the adjacency.
#pragma once

#include "common/paths.h"
#include "cuda/rows.h"

namespace graphattn::cuda {

constexpr int kSharedNodes = 128;  // A graph up to this size is searched in shared memory.
constexpr int kSearchesPerBlock = kThreads / kWarp;

// What searches know of each node. In global memory, these are arrays over all pairs.
struct Traces {
  int32_t* distance;
  int32_t* queue;     // The nodes that were reached, by distance.
  Arrival* arrivals;  // Null if only distances are wanted.

  GRAPHATTN_DEVICE Traces from(int64_t pair) const {
    return {distance + pair, queue + pair, arrivals ? arrivals + pair : nullptr};
  }
};

// The length that an array of Traces needs if only large graphs use it.
inline int64_t pairs_if_large(const Blocks& blocks) {
  return blocks.pairs > kSharedNodes * kSharedNodes ? blocks.pairs : 0;
}

// Calls body(entry) for each edge of a node, with nodes numbered within their graph.
template <class Body>
GRAPHATTN_DEVICE void for_each_neighbour(const Adjacency& adjacency, Block graph, int32_t node,
                                         Body body) {
  Edges::of_row(adjacency, graph.first + node).for_each([&](Entry entry) {
    const int64_t other = entry.node - graph.first;
    if (0 <= other && other < graph.size) body(Entry{static_cast<int32_t>(other), entry.edge});
  });
}

class Search {
 public:
  struct Shared {
    Arrival arrivals[kSharedNodes];
    int32_t distance[kSharedNodes], queue[kSharedNodes];
    int32_t reached;
  };

  Block graph;
  int32_t start;
  Traces traces;

  GRAPHATTN_DEVICE Search(Block graph, int32_t start, const Adjacency& outgoing, Traces global)
      : graph(graph), start(start) {
    Shared& shared = shared_memory<Shared>()[threadIdx.x / kWarp];
    traces = is_small() ? Traces{shared.distance, shared.queue, shared.arrivals}
                        : global.from(first_pair());
    if (lane() == 0) {
      traces.queue[0] = start;
      shared.reached = 1;
    }
    each(graph.size,
         [&](int64_t node) { traces.distance[node] = node == start ? 0 : kUnreachable; });
    for (int32_t begin = 0;; begin = reached_, ++levels_) {
      reached_ = shared.reached;
      __syncwarp();  // Every lane has read the count before it grows.
      if (begin == reached_) return;
      each(reached_ - begin, [&](int64_t k) {
        for_each_neighbour(outgoing, graph, traces.queue[begin + k], [&](Entry to) {
          if (atomicCAS(traces.distance + to.node, kUnreachable, levels_ + 1) == kUnreachable) {
            traces.queue[atomicAdd(&shared.reached, 1)] = to.node;
          }
        });
      });
    }
  }

  GRAPHATTN_DEVICE int64_t first_pair() const { return graph.pair(start, 0); }
  GRAPHATTN_DEVICE int32_t levels() const { return levels_; }

  // Shares body(0), ..., body(count - 1) among the lanes, and waits for all of them.
  template <class Body>
  GRAPHATTN_DEVICE void each(int64_t count, Body body) const {
    for (int64_t k = lane(); k < count; k += kWarp) body(k);
    __syncwarp();
  }

  // Calls body(node, column) for the nodes that are `hop` edges from the start.
  template <class Body>
  GRAPHATTN_DEVICE void each_at(int32_t hop, int64_t columns, Body body) const {
    const auto first_at = [&](int32_t level) {
      return first_where(reached_,
                         [&](int64_t k) { return traces.distance[traces.queue[k]] >= level; });
    };
    const int64_t begin = first_at(hop);
    each((first_at(hop + 1) - begin) * columns,
         [&](int64_t k) { body(traces.queue[begin + k / columns], k % columns); });
  }

  // Makes sure that the distances and arrivals are in global memory.
  GRAPHATTN_DEVICE void save(Traces global) const {
    each(is_small() ? graph.size : 0, [&](int64_t node) {
      global.distance[first_pair() + node] = traces.distance[node];
      if (global.arrivals) global.arrivals[first_pair() + node] = traces.arrivals[node];
    });
  }

 private:
  static GRAPHATTN_DEVICE int lane() { return threadIdx.x % kWarp; }
  GRAPHATTN_DEVICE bool is_small() const { return graph.size <= kSharedNodes; }

  int32_t reached_ = 0, levels_ = 0;
};

template <class Body>
GRAPHATTN_KERNEL search_kernel(Blocks blocks, Adjacency outgoing, Traces global, Body body) {
  const int64_t node = int64_t{blockIdx.x} * kSearchesPerBlock + threadIdx.x / kWarp;
  if (node >= blocks.nodes) return;
  const Block graph = blocks[blocks.graph_of(node)];
  if (node < graph.first || node >= graph.first + graph.size) return;
  body(Search(graph, static_cast<int32_t>(node - graph.first), outgoing, global));
}

template <class Body>
void for_each_search(const Blocks& blocks, const Adjacency& outgoing, Traces global,
                     const Body& body) {
  launch(search_kernel<Body>, ceil_div(blocks.nodes, kSearchesPerBlock),
         kSearchesPerBlock * sizeof(Search::Shared), blocks, outgoing, global, body);
}

}  // namespace graphattn::cuda
