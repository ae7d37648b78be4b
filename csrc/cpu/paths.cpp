#include "common/paths.h"

#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace graphattn {

using namespace cpu;

namespace {

constexpr int64_t kSearchWork = 64;  // Of reaching one node, in multiply-adds.

// Breadth-first search from `start`. Calls step(from, to) for each edge that lies on a shortest
// path, and for all those into a node before any out of it.
template <class Step>
void search(const Adjacency& outgoing, Block block, int32_t start, int32_t* distance,
            std::vector<int32_t>& queue, Step step) {
  std::fill_n(distance, block.size, kUnreachable);
  queue.resize(block.size);
  queue[0] = start;
  distance[start] = 0;
  const int64_t* ptr = outgoing.ptr + block.first;
  for (int64_t head = 0, tail = 1; head < tail; ++head) {
    const int32_t from = queue[head], hop = distance[from] + 1;
    for (int64_t k = ptr[from]; k < ptr[from + 1]; ++k) {
      const auto to = static_cast<int32_t>(outgoing.entries[k].node - block.first);
      if (distance[to] == kUnreachable) {
        distance[to] = hop;
        queue[tail++] = to;
      }
      if (distance[to] == hop) step(Entry{from, outgoing.entries[k].edge}, to);
    }
  }
}

// The shortest paths from one start, as the list of their edges in breadth-first order.
struct Sweep {
  struct Step {
    Entry from;
    int32_t to;
  };

  std::vector<int32_t> distance, queue;
  std::vector<Arrival> arrivals;
  std::vector<Step> steps;

  template <class A>
  void trace(const PathEncoding<A>& op, Block block, int32_t start) {
    distance.resize(block.size);
    arrivals.assign(block.size, Arrival::none());
    arrivals[start] = Arrival::start();
    steps.clear();
    search(op.outgoing, block, start, distance.data(), queue, [&](Entry from, int32_t to) {
      op.arrive(arrivals.data(), from, to);
      steps.push_back({from, to});
    });
  }
};

// Calls body(block, start) for each node of [begin, end).
template <class Body>
void for_each_start(const Blocks& blocks, int64_t begin, int64_t end, Body body) {
  for_each_block(blocks, begin, end, [&](Block block, int64_t first, int64_t last) {
    for (int64_t start = first; start < last; ++start) body(block, static_cast<int32_t>(start));
  });
}

template <class A>
GRAPHATTN_INLINE void add_scaled(A* out, A factor, const A* values, int64_t size) {
  for_each_vector<A>(size, [&](int64_t at, int lanes) GRAPHATTN_LAMBDA {
    store(out + at, load(out + at, lanes) + factor * load(values + at, lanes), lanes);
  });
}

// Divides each node's row by the length of its paths.
template <class A>
void average(const PathEncoding<A>& op, const Sweep& sweep, const A* rows, A* out) {
  for (const int32_t hop : sweep.distance) {
    const A factor = op.one_over_length(hop);
    for_each_vector<A>(op.heads, [&](int64_t at, int lanes) GRAPHATTN_LAMBDA {
      store(out + at, factor * load(rows + at, lanes), lanes);
    });
    rows += op.heads;
    out += op.heads;
  }
}

}  // namespace

void shortest_paths(const Blocks& blocks, const Adjacency& outgoing, int32_t* distance) {
  Schedule::by_pairs(blocks, kSearchWork).run([&](int64_t, int64_t begin, int64_t end) {
    std::vector<int32_t> queue;
    for_each_start(blocks, begin, end, [&](Block block, int32_t start) {
      search(outgoing, block, start, distance + block.pair(start, 0), queue, [](Entry, int32_t) {});
    });
  });
}

template <class A>
void PathEncoding<A>::forward(const A* table, A* out) const {
  Schedule::by_pairs(blocks, kSearchWork + heads).run([&](int64_t, int64_t begin, int64_t end) {
    Sweep sweep;
    for_each_start(blocks, begin, end, [&](Block block, int32_t start) {
      sweep.trace(*this, block, start);
      A* sums = out + block.pair(start, 0) * heads;
      std::fill_n(sums, block.size * heads, A{0});
      for (const auto [from, to] : sweep.steps) {
        const A part = share(sweep.arrivals.data(), from, to);
        if (part == 0) continue;
        const int32_t hop = sweep.distance[to];
        add_scaled(sums + to * heads, part, sums + from.node * heads, heads);
        if (hop <= max_hops)
          add_scaled(sums + to * heads, part, table + table_offset(from.edge, hop), heads);
      }
      average(*this, sweep, sums, sums);
    });
  });
}

template <class A>
void PathEncoding<A>::backward(const A* grad, A* grad_table) const {
  // Each worker has a private table; together they stay within a few times the size of `grad`.
  const int64_t max_workers = 2 + 4 * blocks.pairs / (outgoing.edges * max_hops + 1);
  const auto schedule = Schedule::by_pairs(blocks, kSearchWork + heads, max_workers);
  PrivateSums<A> tables(schedule, outgoing.edges * max_hops * heads);
  schedule.run([&](int64_t worker, int64_t begin, int64_t end) {
    Sweep sweep;
    std::vector<A> grad_sums;
    for_each_start(blocks, begin, end, [&](Block block, int32_t start) {
      sweep.trace(*this, block, start);
      grad_sums.resize(block.size * heads);
      average(*this, sweep, grad + block.pair(start, 0) * heads, grad_sums.data());
      for (auto step = sweep.steps.rbegin(); step != sweep.steps.rend(); ++step) {
        const auto [from, to] = *step;
        const A part = share(sweep.arrivals.data(), from, to);
        if (part == 0) continue;
        const int32_t hop = sweep.distance[to];
        const A* grad_sum = grad_sums.data() + to * heads;
        add_scaled(grad_sums.data() + from.node * heads, part, grad_sum, heads);
        if (hop <= max_hops)
          add_scaled(tables[worker] + table_offset(from.edge, hop), part, grad_sum, heads);
      }
    });
  });
  tables.sum_into(grad_table);
}

GRAPHATTN_INSTANTIATE_FULL(PathEncoding);

}  // namespace graphattn
