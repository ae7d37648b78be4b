// Walking a row's edges. Their far ends are scattered over memory, so while a kernel computes on
// one edge, it asks the cache for what a later one needs.
#pragma once

#include "common/structure.h"
#include "cpu/heads.h"

namespace graphattn::cpu {

// Edges are taken this many at a time, which keeps their weights and features in the L1 cache.
constexpr int kEdgeBatch = 32;

struct Batch {
  const Entry* entries;
  const Entry* later;  // As many entries again, further on in this row or in the next ones.
  int count;
  bool is_first, is_last;
};

// Calls `body` with each batch of a row; once if the row is empty.
template <class Body>
GRAPHATTN_INLINE void for_each_batch(const Adjacency& adjacency, int64_t row, Body body) {
  constexpr int kAhead = 16;
  const int64_t begin = adjacency.ptr[row], end = adjacency.ptr[row + 1];
  int64_t at = begin;
  do {
    const int count = static_cast<int>(lesser(kEdgeBatch, end - at));
    const int64_t later = lesser(at + kAhead, adjacency.ptr[adjacency.rows] - count);
    body(Batch{adjacency.entries + at, adjacency.entries + later, count, at == begin,
               at + count == end});
    at += count;
  } while (at < end);
}

GRAPHATTN_INLINE void prefetch(const void* address) { __builtin_prefetch(address); }

// Which of a later node's cache lines to ask for. A kernel that reads the features twice asks for
// half of them each time: a burst of requests would stall it as surely as the misses do.
enum class Lines { kAll, kEven, kOdd };

// A vector of the features at the far end of edge `k`.
template <Lines Wanted, class T, class Group>
GRAPHATTN_INLINE Vec<T> gather(const T* all, Group group, const Batch& batch, int64_t k,
                               Offset at) {
  constexpr int kLine = 64 / sizeof(T);
  const bool is_wanted = Wanted == Lines::kAll || at.step / kLine % 2 == (Wanted == Lines::kOdd);
  if (is_wanted && at.step % kLine == 0) prefetch(group.features(all, batch.later[k].node) + at);
  return load(group.features(all, batch.entries[k].node) + at);
}

}  // namespace graphattn::cpu
