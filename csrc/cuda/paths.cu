#include "common/paths.h"
#include "cuda/search.h"

namespace graphattn {

using namespace cuda;

namespace {

struct SaveDistances {
  Traces global;

  GRAPHATTN_DEVICE void operator()(const Search& search) const { search.save(global); }
};

class TraceMemory {
 public:
  TraceMemory(const Blocks& blocks, int64_t saved_pairs)
      : distance_(saved_pairs), queue_(pairs_if_large(blocks)), arrivals_(saved_pairs) {}

  Traces traces() const { return {distance_.data(), queue_.data(), arrivals_.data()}; }

 private:
  Scratch<int32_t> distance_, queue_;
  Scratch<Arrival> arrivals_;
};

// Calls body(entry) for the neighbours of `node` that are `hop` edges from the start.
template <class Body>
GRAPHATTN_DEVICE void for_each_step(const Search& search, const Adjacency& adjacency, int32_t node,
                                    int32_t hop, Body body) {
  for_each_neighbour(adjacency, search.graph, node, [&](Entry entry) {
    if (search.traces.distance[entry.node] == hop) body(entry);
  });
}

template <class A>
GRAPHATTN_DEVICE void find_arrivals(const PathEncoding<A>& op, const Search& search) {
  Arrival* arrivals = search.traces.arrivals;
  search.each(search.graph.size, [&](int64_t node) {
    arrivals[node] = node == search.start ? Arrival::start() : Arrival::none();
  });
  for (int32_t hop = 1; hop < search.levels(); ++hop) {
    search.each_at(hop, 1, [&](int32_t to, int64_t) {
      for_each_step(search, op.incoming, to, hop - 1,
                    [&](Entry from) { op.arrive(arrivals, from, to); });
    });
  }
}

// Divides each node's row by the length of its paths.
template <class A>
GRAPHATTN_DEVICE void average(const PathEncoding<A>& op, const Search& search, const A* rows,
                              A* out) {
  search.each(search.graph.size * op.heads, [&](int64_t at) {
    out[at] = op.one_over_length(search.traces.distance[at / op.heads]) * rows[at];
  });
}

template <class A>
struct Encode {
  PathEncoding<A> op;
  const A* table;
  A* out;

  GRAPHATTN_DEVICE void operator()(const Search& search) const {
    find_arrivals(op, search);
    A* sums = out + search.first_pair() * op.heads;
    search.each(search.graph.size * op.heads, [&](int64_t at) { sums[at] = 0; });
    for (int32_t hop = 1; hop < search.levels(); ++hop) {
      search.each_at(hop, op.heads, [&](int32_t to, int64_t head) {
        A sum = 0;
        for_each_step(search, op.incoming, to, hop - 1, [&](Entry from) {
          const A share = op.share(search.traces.arrivals, from, to);
          if (share == 0) return;
          sum += share * sums[from.node * op.heads + head];
          if (hop <= op.max_hops) sum += share * table[op.table_offset(from.edge, hop) + head];
        });
        sums[to * op.heads + head] = sum;
      });
    }
    average(op, search, sums, sums);
  }
};

// Backward first finds the gradient of each pair's sum, from the far end of each search.
template <class A>
struct DifferentiateSums {
  PathEncoding<A> op;
  const A* grad;
  Traces global;
  A* grad_sums;

  GRAPHATTN_DEVICE void operator()(const Search& search) const {
    find_arrivals(op, search);
    search.save(global);
    A* sums = grad_sums + search.first_pair() * op.heads;
    average(op, search, grad + search.first_pair() * op.heads, sums);
    for (int32_t hop = search.levels() - 2; hop > 0; --hop) {
      search.each_at(hop, op.heads, [&](int32_t from, int64_t head) {
        A sum = 0;
        for_each_step(search, op.outgoing, from, hop + 1, [&](Entry to) {
          const A share = op.share(search.traces.arrivals, Entry{from, to.edge}, to.node);
          if (share != 0) sum += share * sums[to.node * op.heads + head];
        });
        sums[from * op.heads + head] += sum;
      });
    }
  }
};

// Then a thread per edge and head collects from every start, so that no sum is shared.
template <class A>
struct DifferentiateTable {
  PathEncoding<A> op;
  Traces global;
  const A* grad_sums;
  A* grad_table;

  GRAPHATTN_DEVICE void operator()(Cell cell) const {
    walk(op.incoming, cell.row, cell.row + 1, [&](int64_t target, Entry entry) {
      const Block graph = op.blocks[op.blocks.graph_of(target)];
      const int64_t from = entry.node - graph.first, to = target - graph.first;
      if (lesser(from, to) < 0 || greater(from, to) >= graph.size) return;
      for (int64_t start = 0; start < graph.size; ++start) {
        const int64_t first = graph.pair(start, 0);
        const int32_t hop = global.distance[first + to];
        if (hop < 1 || hop > op.max_hops || global.distance[first + from] != hop - 1) continue;
        const A share =
            op.share(global.arrivals + first, Entry{static_cast<int32_t>(from), entry.edge}, to);
        if (share == 0) continue;
        grad_table[op.table_offset(entry.edge, hop) + cell.column] +=
            share * grad_sums[(first + to) * op.heads + cell.column];
      }
    });
  }
};

}  // namespace

void shortest_paths(const Blocks& blocks, const Adjacency& outgoing, int32_t* distance) {
  const Scratch<int32_t> queue(pairs_if_large(blocks));
  const Traces global{distance, queue.data(), nullptr};
  for_each_search(blocks, outgoing, global, SaveDistances{global});
}

template <class A>
void PathEncoding<A>::forward(const A* table, A* out) const {
  const TraceMemory memory(blocks, pairs_if_large(blocks));
  for_each_search(blocks, outgoing, memory.traces(), Encode<A>{*this, table, out});
}

template <class A>
void PathEncoding<A>::backward(const A* grad, A* grad_table) const {
  const TraceMemory memory(blocks, blocks.pairs);
  const Traces global = memory.traces();
  const Scratch<A> grad_sums(blocks.pairs * heads);
  for_each_search(blocks, outgoing, global,
                  DifferentiateSums<A>{*this, grad, global, grad_sums.data()});
  for_each_cell(incoming.edges, heads,
                DifferentiateTable<A>{*this, global, grad_sums.data(), grad_table});
}

GRAPHATTN_INSTANTIATE_FULL(PathEncoding);

}  // namespace graphattn
