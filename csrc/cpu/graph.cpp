// Compressed rows from an unsorted edge list, by a stable counting sort. GPUs use torch's radix
// sort instead (scatter/graph.py), so this op has no part in ops/.

#include <atomic>

#include "cpu/parallel.h"
#include "ops/call.h"

namespace graphattn::cpu {
namespace {

constexpr int64_t kBlameIndex = 2;  // As in scatter/graph.py.

template <class Index>
struct Endpoints {
  const Index* index;
  int64_t nodes;

  bool is_valid(int64_t edge) const {
    return static_cast<uint64_t>(index[edge]) < static_cast<uint64_t>(nodes);
  }

  void require_valid(int64_t edge, const char* name) const {
    require<std::out_of_range>(is_valid(edge), "'", name, "' holds the index ", index[edge],
                               ", outside [0, ", nodes, ")");
  }
};

// Sorts the edges by one of their ends. Each part of the edge list has counters of its own.
template <class Index>
class Sorter {
 public:
  Sorter(const Call& call, Endpoints<Index> rows, Endpoints<Index> columns, int64_t edges,
         int64_t loops, int64_t parts)
      : ptr(call.empty<int64_t>({rows.nodes + 1})),
        entries(call.empty<int32_t>({edges + loops, 2})),
        rows_(rows),
        columns_(columns),
        edges_(edges),
        loops_(loops),
        cursors_(parts) {}

  // False if an end is out of range.
  bool count(int64_t part) {
    cursors_[part].resize(rows_.nodes);  // By the part's own thread, so into that thread's cache.
    int32_t* counts = cursors_[part].data();
    for (int64_t edge = first(part), end = first(part + 1); edge < end; ++edge) {
      if (!rows_.is_valid(edge) || !columns_.is_valid(edge)) return false;
      counts[rows_.index[edge]] += is_kept(edge);
    }
    return true;
  }

  // Turns the counts into positions, and writes all but the listed edges.
  void lay_out() {
    int64_t* starts = data<int64_t>(ptr);
    Entry* sorted = data<Entry>(entries);
    int32_t used = 0;
    for (int32_t row = 0; row < rows_.nodes; ++row) {
      starts[row] = used;
      for (auto& cursors : cursors_) used += std::exchange(cursors[row], used);
      if (row < loops_) sorted[used++] = {row, static_cast<int32_t>(edges_ + row)};
    }
    starts[rows_.nodes] = used;
    std::fill(sorted + used, sorted + edges_ + loops_, Entry{0, 0});
  }

  void place(int64_t part) {
    constexpr int64_t kAhead = 24;  // Stores leave in order, so each miss would hold up the rest.
    Entry* sorted = data<Entry>(entries);
    int32_t* cursors = cursors_[part].data();
    for (int64_t edge = first(part), end = first(part + 1); edge < end; ++edge) {
      __builtin_prefetch(sorted + cursors[rows_.index[lesser(edge + kAhead, end - 1)]]);
      if (!is_kept(edge)) continue;
      const auto column = static_cast<int32_t>(columns_.index[edge]);
      sorted[cursors[rows_.index[edge]]++] = {column, static_cast<int32_t>(edge)};
    }
  }

  const Tensor ptr, entries;

 private:
  int64_t first(int64_t part) const {
    return edges_ * part / static_cast<int64_t>(cursors_.size());
  }

  bool is_kept(int64_t edge) const {
    return loops_ == 0 || rows_.index[edge] != columns_.index[edge];
  }

  Endpoints<Index> rows_, columns_;
  int64_t edges_, loops_;
  std::vector<std::vector<int32_t>> cursors_;  // [parts, rows]
};

std::tuple<Tensor, Tensor, Tensor, Tensor> build_graph(const Tensor& source, const Tensor& target,
                                                       int64_t sources, int64_t targets,
                                                       bool replace_loops, bool transpose,
                                                       int64_t blame) {
  const auto build = [&](auto scalar) {
    using Index = decltype(scalar);
    Call call(source);
    const int64_t edges = size(source, "source", 1, 0), most_nodes = greater(sources, targets);
    require(0 <= lesser(sources, targets) && most_nodes < INT32_MAX - edges, "cannot index ", edges,
            " edges from ", sources, " to ", targets, " nodes");
    const Endpoints<Index> from{call.input<Index>(source, "source", {edges}), sources};
    const Endpoints<Index> to{call.input<Index>(target, "target", {edges}), targets};
    const int64_t loops = replace_loops ? lesser(sources, targets) : 0;

    // Threads take a direction each before they share one, as they then share cache lines too.
    // The parts' counters must not outnumber the edges.
    const int64_t directions = transpose ? 2 : 1, workers = workers_for(16 * directions * edges);
    const int64_t parts = clamp(edges / (most_nodes + 1), 1, greater(workers / directions, 1));
    std::vector<Sorter<Index>> sorters;
    sorters.emplace_back(call, to, from, edges, loops, parts);
    if (transpose) sorters.emplace_back(call, from, to, edges, loops, parts);
    const auto for_each_part = [&](int64_t count, auto body) {
      for_each_task(directions * count, workers,
                    [&](int64_t task) { body(sorters[task / count], task % count); });
    };

    std::atomic<bool> valid = true;
    for_each_part(parts, [&](auto& sorter, int64_t part) {
      if (!sorter.count(part)) valid = false;
    });
    for (const auto& ends : {from, to}) {
      for (int64_t edge = 0; !valid && edge < edges; ++edge) {
        ends.require_valid(edge, blame == kBlameIndex ? "index" : "edge_index");
      }
    }
    for_each_part(1, [](auto& sorter, int64_t) { sorter.lay_out(); });
    for_each_part(parts, [](auto& sorter, int64_t part) { sorter.place(part); });

    return std::tuple(sorters[0].ptr, sorters[0].entries,
                      transpose ? sorters[1].ptr : call.empty<int64_t>({0}),
                      transpose ? sorters[1].entries : call.empty<int32_t>({0, 2}));
  };
  return source.scalar_type() == ScalarType::Int ? build(int32_t{}) : build(int64_t{});
}

}  // namespace

GRAPHATTN_REGISTER(library) { library.impl("build_graph", TORCH_BOX(&build_graph)); }

}  // namespace graphattn::cpu
