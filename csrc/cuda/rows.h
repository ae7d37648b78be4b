// Reductions over each row's edges: balanced, and in a fixed order without atomics.
//
// A thread takes one column of one row. A row with more than kChunk edges is a hub, whose own
// thread stops at the first multiple of kChunk in the array of entries. Each chunk from there on
// has threads of its own, and their sums are merged in a tree.
#pragma once

#include "common/structure.h"
#include "cuda/launch.h"

namespace graphattn::cuda {

constexpr int64_t kChunk = 256;
constexpr int64_t kFanIn = 32;  // The chunks of a span, which are merged ahead of the row's thread.
constexpr int64_t kSpan = kFanIn * kChunk;

// A range of entries. Whatever the adjacency holds, all that this hands out is in bounds.
struct Edges {
  static constexpr int kInFlight = 4;

  const Adjacency& adjacency;
  int64_t begin, end;

  static GRAPHATTN_DEVICE Edges of_row(const Adjacency& adjacency, int64_t row) {
    const int64_t begin = clamp(adjacency.ptr[row], 0, adjacency.edges);
    return {adjacency, begin, clamp(adjacency.ptr[row + 1], begin, adjacency.edges)};
  }

  GRAPHATTN_DEVICE bool is_hub() const { return end - begin > kChunk; }

  GRAPHATTN_DEVICE Entry operator[](int64_t position) const {
    if (!adjacency.entries) return {0, static_cast<int32_t>(position)};
    const Entry entry = adjacency.entries[position];
    return {below(entry.node, adjacency.nodes), below(entry.edge, adjacency.edges)};
  }

  template <class Use>
  GRAPHATTN_DEVICE void for_each(Use use) const {
    for (int64_t position = begin; position < end; ++position) use((*this)[position]);
  }

  // Calls use(entry, fetch(entry)), fetching for several edges first so that their loads overlap.
  template <class Fetch, class Use>
  GRAPHATTN_DEVICE void for_each(Fetch fetch, Use use) const {
    for (int64_t first = begin; first < end; first += kInFlight) {
      Entry entries[kInFlight];
      decltype(fetch(Entry{})) fetched[kInFlight];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) entries[k] = (*this)[lesser(first + k, end - 1)];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) fetched[k] = fetch(entries[k]);
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        if (first + k < end) use(entries[k], fetched[k]);
      }
    }
  }

 private:
  static GRAPHATTN_DEVICE int32_t below(int32_t index, int64_t bound) {
    return static_cast<uint32_t>(index) < bound ? index : 0;
  }
};

// The row that holds an entry, or the last row for an unused one. Needs at least one row.
GRAPHATTN_DEVICE int64_t row_at(const Adjacency& adjacency, int64_t position) {
  return first_where(adjacency.rows - 1,
                     [&](int64_t row) { return adjacency.ptr[row + 1] > position; });
}

// A Reduction has
//   a type Sum, with +=;
//   Sum reduce(Cell, Edges), for any part of a row;
//   void finish(Cell, Sum), for the whole row.
template <class Reduction>
struct RowReduction {
  using Sum = typename Reduction::Sum;

  Adjacency adjacency;
  Reduction reduction;
  int64_t columns;
  Sum* partials;  // [chunks, columns]

  GRAPHATTN_DEVICE Sum& partial(int64_t position, int column) const {
    return partials[position / kChunk * columns + column];
  }
};

template <class Reduction>
struct ReduceChunks : RowReduction<Reduction> {
  GRAPHATTN_DEVICE void operator()(Cell cell) const {
    const int64_t begin = cell.row * kChunk, row = row_at(this->adjacency, begin);
    const Edges all = Edges::of_row(this->adjacency, row);
    if (!all.is_hub() || begin >= all.end) return;
    const Edges chunk{this->adjacency, begin, lesser(begin + kChunk, all.end)};
    this->partial(begin, cell.column) = this->reduction.reduce({row, cell.column}, chunk);
  }
};

// Leaves the sum of a span that lies within one row in its first chunk.
template <class Reduction>
struct MergeSpans : RowReduction<Reduction> {
  GRAPHATTN_DEVICE void operator()(Cell cell) const {
    const int64_t begin = cell.row * kSpan;
    if (Edges::of_row(this->adjacency, row_at(this->adjacency, begin)).end < begin + kSpan) return;
    auto sum = this->partial(begin, cell.column);
    for (int64_t at = begin + kChunk; at < begin + kSpan; at += kChunk) {
      sum += this->partial(at, cell.column);
    }
    this->partial(begin, cell.column) = sum;
  }
};

template <class Reduction>
struct ReduceRows : RowReduction<Reduction> {
  GRAPHATTN_DEVICE void operator()(Cell cell) const {
    const Edges all = Edges::of_row(this->adjacency, cell.row);
    int64_t at = all.is_hub() ? ceil_div(all.begin, kChunk) * kChunk : all.end;
    auto sum = this->reduction.reduce(cell, {this->adjacency, all.begin, at});
    for (; at < all.end; at += at % kSpan == 0 && at + kSpan <= all.end ? kSpan : kChunk) {
      sum += this->partial(at, cell.column);
    }
    this->reduction.finish(cell, sum);
  }
};

template <class Reduction>
void reduce_rows(const Adjacency& adjacency, int64_t columns, const Reduction& reduction) {
  if (adjacency.rows == 0) return;
  const int64_t chunks = adjacency.edges > kChunk ? ceil_div(adjacency.edges, kChunk) : 0;
  const Scratch<typename Reduction::Sum> partials(chunks * columns);
  const RowReduction<Reduction> plan{adjacency, reduction, columns, partials.data()};
  for_each_cell(chunks, columns, ReduceChunks<Reduction>{plan});
  for_each_cell(adjacency.edges / kSpan, columns, MergeSpans<Reduction>{plan});
  for_each_cell(adjacency.rows, columns, ReduceRows<Reduction>{plan});
}

// Calls body(row, entry) for each entry of [begin, end) that is in use.
template <class Body>
GRAPHATTN_DEVICE void walk(const Adjacency& adjacency, int64_t begin, int64_t end, Body body) {
  end = lesser(end, adjacency.edges);
  for (int64_t row = row_at(adjacency, begin); row < adjacency.rows && begin < end; ++row) {
    const Edges part{adjacency, begin, clamp(adjacency.ptr[row + 1], begin, end)};
    part.for_each([&](Entry entry) { body(row, entry); });
    if (part.end == begin) row = greater(row, row_at(adjacency, begin) - 1);  // Past empty rows.
    begin = part.end;
  }
}

// Work that is independent for each edge needs no rows: each thread takes a few edges.
template <class Body>
struct VisitEdges {
  static constexpr int64_t kEdges = 16;

  Adjacency adjacency;
  Body body;

  GRAPHATTN_DEVICE void operator()(Cell cell) const {
    walk(adjacency, cell.row * kEdges, (cell.row + 1) * kEdges,
         [&](int64_t row, Entry entry) { body(Cell{row, cell.column}, entry); });
  }
};

template <class Body>
void for_each_edge(const Adjacency& adjacency, int64_t columns, const Body& body) {
  if (adjacency.rows == 0) return;
  for_each_cell(ceil_div(adjacency.edges, VisitEdges<Body>::kEdges), columns,
                VisitEdges<Body>{adjacency, body});
}

}  // namespace graphattn::cuda
