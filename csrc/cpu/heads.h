// Loops over one node's [heads, channels] features. Scores take one vector lane per head, so heads
// are handled in groups of a vector's lanes.
#pragma once

#include <algorithm>

#include "common/structure.h"
#include "cpu/simd.h"

namespace graphattn::cpu {

// Edges are taken this many at a time, which keeps their weights and features in the L1 cache.
constexpr int kEdgeBatch = 32;

// `Vectors` is the number of vectors per head, or 0 if it is known only at run time.
template <class T, int Vectors>
struct HeadGroup {
  int64_t first;
  int count;
  int64_t runtime_vectors;

  int64_t vectors() const { return Vectors ? Vectors : runtime_vectors; }
  int64_t channels() const { return vectors() * kLanes<T>; }

  // One value per head, from or to an array of all heads.
  Vec<T> load_from(const T* values) const { return load(values + first, count); }
  void store_to(T* values, Vec<T> vector) const { store(values + first, vector, count); }

  // Lane h is the sum of term(offset) over the vectors of the group's head h.
  template <class Term>
  GRAPHATTN_INLINE Vec<T> sum_per_head(Term term) const {
    Vec<T> sums[kLanes<T>];
    unroll<kLanes<T>>([&](int head) GRAPHATTN_LAMBDA {
      sums[head] = Vec<T>{};
      if (head >= count) return;
      const int64_t start = (first + head) * channels();
      sums[head] = term(start);
      for (int64_t v = 1; v < vectors(); ++v) sums[head] += term(start + v * kLanes<T>);
    });
    return sum_each<T>(sums);
  }

  GRAPHATTN_INLINE Vec<T> dot(const T* a, const T* b) const {
    return sum_per_head([&](int64_t at) GRAPHATTN_LAMBDA { return load(a + at) * load(b + at); });
  }

  // Calls body(head, offset) for each vector of the group.
  template <class Body>
  GRAPHATTN_INLINE void for_each(Body body) const {
    for (int head = 0; head < count; ++head) {
      for (int64_t v = 0; v < vectors(); ++v)
        body(head, (first + head) * channels() + v * kLanes<T>);
    }
  }

  // out[offset] = initial(head, offset) + the sum of term(edge, head, offset) over `edges` edges.
  template <class Initial, class Term>
  GRAPHATTN_INLINE void sum_over_edges(T* out, int edges, Initial initial, Term term) const {
    const auto tile = [&](auto heads, auto width, int head, int64_t vector) GRAPHATTN_LAMBDA {
      constexpr int kWidth = decltype(width)::value, kSize = decltype(heads)::value * kWidth;
      const int64_t start = (first + head) * channels() + vector * kLanes<T>;
      Vec<T> sums[kSize];
      const auto each = [&](auto body) GRAPHATTN_LAMBDA {
        unroll<kSize>([&](int k) GRAPHATTN_LAMBDA {
          body(sums[k], head + k / kWidth, start + k * kLanes<T>);
        });
      };
      each([&](Vec<T>& sum, int h, int64_t at) GRAPHATTN_LAMBDA { sum = initial(h, at); });
      for (int edge = 0; edge < edges; ++edge) {
        each([&](Vec<T>& sum, int h, int64_t at) GRAPHATTN_LAMBDA { sum += term(edge, h, at); });
      }
      each([&](Vec<T>& sum, int, int64_t at) GRAPHATTN_LAMBDA { store(out + at, sum); });
    };

    // A tile's sums stay in registers: several narrow heads, or a part of a wide one.
    if constexpr (Vectors > 0) {
      constexpr int kHeads = std::min(kTile / Vectors, kLanes<T>);
      int head = 0;
      for (; head + kHeads <= count; head += kHeads) tile(Size<kHeads>{}, Size<Vectors>{}, head, 0);
      for (; head < count; ++head) tile(Size<1>{}, Size<Vectors>{}, head, 0);
    } else {
      for (int head = 0; head < count; ++head) {
        int64_t v = 0;
        for (; v + kTile <= vectors(); v += kTile) tile(Size<1>{}, Size<kTile>{}, head, v);
        for (; v + 3 <= vectors(); v += 3) tile(Size<1>{}, Size<3>{}, head, v);
        for (; v < vectors(); ++v) tile(Size<1>{}, Size<1>{}, head, v);
      }
    }
  }

 private:
  static constexpr int kTile = 8;

  template <int N>
  using Size = std::integral_constant<int, N>;
};

template <class T, int Vectors>
struct Heads {
  int64_t count, runtime_vectors;

  // Elements per node.
  int64_t width() const { return count * (Vectors ? Vectors : runtime_vectors) * kLanes<T>; }

  template <class Body>
  GRAPHATTN_INLINE void for_each_group(Body body) const {
    for_each_vector<T>(count, [&](int64_t first, int lanes) GRAPHATTN_LAMBDA {
      body(HeadGroup<T, Vectors>{first, lanes, runtime_vectors});
    });
  }
};

// Calls `body` with a `Heads`. Narrow fp32 heads get unrolled code; wide ones amortise their loops.
template <class T, class Body>
void with_heads(int64_t heads, int64_t channels, Body body) {
  const int64_t vectors = channels / kLanes<T>;
  if constexpr (std::is_same_v<T, float>) {
    if (vectors == 1) return body(Heads<T, 1>{heads, vectors});
    if (vectors == 2) return body(Heads<T, 2>{heads, vectors});
    if (vectors == 4) return body(Heads<T, 4>{heads, vectors});
  }
  body(Heads<T, 0>{heads, vectors});
}

// Calls body(entries, count, is_first, is_last) for each batch of a row; once if it is empty.
template <class Body>
GRAPHATTN_INLINE void for_each_batch(const Adjacency& adjacency, int64_t row, Body body) {
  const int64_t begin = adjacency.ptr[row], end = adjacency.ptr[row + 1];
  int64_t at = begin;
  do {
    const int count = static_cast<int>(lesser(kEdgeBatch, end - at));
    body(adjacency.entries + at, count, at == begin, at + count == end);
    at += count;
  } while (at < end);
}

}  // namespace graphattn::cpu
