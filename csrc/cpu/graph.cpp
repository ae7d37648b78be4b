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
};

template <class Index>
void check_range(Endpoints<Index> ends, int64_t edges, const char* name) {
  std::atomic<bool> valid = true;
  Schedule::uniform(edges, 1).run([&](int64_t, int64_t begin, int64_t end) {
    int64_t invalid = 0;
    for (int64_t edge = begin; edge < end; ++edge) invalid += !ends.is_valid(edge);
    if (invalid) valid = false;
  });
  for (int64_t edge = 0; !valid && edge < edges; ++edge) {
    require<std::out_of_range>(ends.is_valid(edge), "'", name, "' holds the index ",
                               ends.index[edge], ", outside [0, ", ends.nodes, ")");
  }
}

template <class Index>
std::pair<Tensor, Tensor> compress(const Call& call, Endpoints<Index> rows,
                                   Endpoints<Index> columns, int64_t edges, bool replace_loops) {
  const int64_t loops = replace_loops ? lesser(rows.nodes, columns.nodes) : 0;
  Tensor ptr_tensor = call.empty<int64_t>({rows.nodes + 1});
  Tensor entries_tensor = call.empty<int32_t>({edges + loops, 2});
  int64_t* ptr = data<int64_t>(ptr_tensor);
  Entry* entries = data<Entry>(entries_tensor);

  // Each part of the edge list has its own counters, which must not outnumber the edges.
  const int64_t parts = workers_for(8 * edges, edges / (rows.nodes + 1));
  std::vector<int32_t> cursors(parts * rows.nodes);
  const auto for_each_edge = [&](auto body) {
    for_each_task(parts, [&](int64_t part) {
      int32_t* cursor = cursors.data() + part * rows.nodes;
      const Index *row = rows.index, *column = columns.index;
      const bool keep_loops = !replace_loops;
      for (int64_t e = edges * part / parts, end = edges * (part + 1) / parts; e < end; ++e) {
        if (keep_loops || row[e] != column[e]) {
          body(cursor[row[e]], Entry{static_cast<int32_t>(column[e]), static_cast<int32_t>(e)});
        }
      }
    });
  };

  for_each_edge([](int32_t& count, Entry) { ++count; });
  int32_t used = 0;
  for (int32_t row = 0; row < rows.nodes; ++row) {
    ptr[row] = used;
    for (int64_t part = 0; part < parts; ++part) {
      used += std::exchange(cursors[part * rows.nodes + row], used);
    }
    if (row < loops) entries[used++] = {row, static_cast<int32_t>(edges + row)};
  }
  ptr[rows.nodes] = used;
  for_each_edge([entries](int32_t& cursor, Entry entry) { entries[cursor++] = entry; });
  std::fill(entries + used, entries + edges + loops, Entry{0, 0});
  return {ptr_tensor, entries_tensor};
}

std::tuple<Tensor, Tensor, Tensor, Tensor> build_graph(const Tensor& source, const Tensor& target,
                                                       int64_t sources, int64_t targets,
                                                       bool replace_loops, bool transpose,
                                                       int64_t blame) {
  const char* name = blame == kBlameIndex ? "index" : "edge_index";
  const auto build = [&](auto scalar) {
    using Index = decltype(scalar);
    Call call(source);
    const int64_t edges = size(source, "source", 1, 0);
    require(0 <= lesser(sources, targets) && greater(sources, targets) < INT32_MAX - edges,
            "cannot index ", edges, " edges from ", sources, " to ", targets, " nodes");
    const Endpoints<Index> from{call.input<Index>(source, "source", {edges}), sources};
    const Endpoints<Index> to{call.input<Index>(target, "target", {edges}), targets};
    check_range(from, edges, name);
    check_range(to, edges, name);
    const auto [ptr, entries] = compress(call, to, from, edges, replace_loops);
    if (!transpose) {
      return std::tuple(ptr, entries, call.empty<int64_t>({0}), call.empty<int32_t>({0, 2}));
    }
    const auto [ptr_t, entries_t] = compress(call, from, to, edges, replace_loops);
    return std::tuple(ptr, entries, ptr_t, entries_t);
  };
  return source.scalar_type() == ScalarType::Int ? build(int32_t{}) : build(int64_t{});
}

}  // namespace

GRAPHATTN_REGISTER(library) { library.impl("build_graph", TORCH_BOX(&build_graph)); }

}  // namespace graphattn::cpu
