// Loops over one node's [heads, channels] features. Scores take one vector lane per head, so heads
// are handled in groups of a vector's lanes.
#pragma once

#include <algorithm>

#include "cpu/simd.h"

namespace graphattn::cpu {

// A vector's place in a node's features. The step is a constant once loops are unrolled.
struct Offset {
  int64_t start;
  int step;

  template <class T>
  friend GRAPHATTN_INLINE T* operator+(T* features, Offset at) {
    T* first = features + at.start;
    asm("" : "+r"(first));  // Or GCC keeps each start + step in a register, and runs out of them.
    return first + at.step;
  }
};

// `Vectors` per head and the `Count` of heads are 0 where they are known only at run time.
template <class T, int Vectors, int Count>
class HeadGroup {
 public:
  HeadGroup(int64_t heads, int64_t channels, int64_t first, int count)
      : first(first), heads_(heads), vectors_(channels / kLanes<T>), count_(count) {}

  const int64_t first;

  // Of the group's features.
  int64_t size() const { return count() * channels(); }

  // The group's part of a row of [rows, heads] values, or of [rows, heads, channels] features.
  template <class U>
  U* values(U* all, int64_t row) const {
    return all + first + row * heads_;
  }

  template <class U>
  U* features(U* all, int64_t row = 0) const {
    return all + first * channels() + row * (heads_ * channels());
  }

  Vec<T> get(const T* all, int64_t row) const { return load(values(all, row), count()); }
  void set(T* all, int64_t row, Vec<T> vector) const { store(values(all, row), vector, count()); }

  // Calls body(head, offset) for each vector of the group.
  template <class Body>
  GRAPHATTN_INLINE void for_each(Body body) const {
    for_each_tile([&](auto tile) GRAPHATTN_LAMBDA {
      tile.for_each([&](int, int head, Offset at) GRAPHATTN_LAMBDA { body(head, at); });
    });
  }

  // Lane h is the sum of term(offset) over the vectors of the group's head h.
  template <class Term>
  GRAPHATTN_INLINE Vec<T> sum_per_head(Term term) const {
    Vec<T> sums[kLanes<T>];
    unroll<kLanes<T>>([&](int head) GRAPHATTN_LAMBDA {
      sums[head] = Vec<T>{};
      if (head >= count()) return;
      if constexpr (Vectors > 0) {
        unroll<Vectors>([&](int v) GRAPHATTN_LAMBDA {
          const Vec<T> value = term(Offset{0, (head * Vectors + v) * kLanes<T>});
          sums[head] = v == 0 ? value : sums[head] + value;
        });
      } else {
        for (int64_t at = head * channels(); at < (head + 1) * channels(); at += kLanes<T>) {
          sums[head] += term(Offset{at, 0});
        }
      }
    });
    return sum_each<T>(sums);
  }

  GRAPHATTN_INLINE Vec<T> dot(const T* a, const T* b) const {
    return sum_per_head([&](Offset at) GRAPHATTN_LAMBDA { return load(a + at) * load(b + at); });
  }

  // out = `initial` (zero if null) + the sum of term(k, head, offset) for each k below `terms`.
  template <class Term>
  GRAPHATTN_INLINE void accumulate(T* out, const T* initial, int64_t terms, Term term) const {
    for_each_tile([&](auto tile) GRAPHATTN_LAMBDA {
      Vec<T> sums[tile.kSize] = {};
      if (initial) {
        tile.for_each([&](int i, int, Offset at)
                          GRAPHATTN_LAMBDA { sums[i] = load(initial + at); });
      }
      for (int64_t k = 0; k < terms; ++k) {
        tile.for_each([&](int i, int head, Offset at)
                          GRAPHATTN_LAMBDA { sums[i] += term(k, head, at); });
      }
      tile.for_each([&](int i, int, Offset at) GRAPHATTN_LAMBDA { store(out + at, sums[i]); });
    });
  }

 private:
  // As many vectors as can stay in registers: several narrow heads, or a part of a wide one.
  template <int Heads, int Width>
  struct Tile {
    static constexpr int kSize = Heads * Width;

    int head;
    int64_t start;

    template <class Body>
    GRAPHATTN_INLINE void for_each(Body body) const {
      unroll<kSize>(
          [&](int i) GRAPHATTN_LAMBDA { body(i, head + i / Width, Offset{start, i * kLanes<T>}); });
    }
  };

  template <class Body>
  GRAPHATTN_INLINE void for_each_tile(Body body) const {
    constexpr int kMost = 8;
    if constexpr (Vectors > 0) {
      constexpr int kHeads = std::min(kMost / Vectors, kLanes<T>);
      int h = 0;
      for (; h + kHeads <= count(); h += kHeads) body(Tile<kHeads, Vectors>{h, h * channels()});
      for (; h < count(); ++h) body(Tile<1, Vectors>{h, h * channels()});
    } else {
      for (int h = 0; h < count(); ++h) {
        int64_t at = h * channels();
        const int64_t end = at + channels();
        for (; at + kMost * kLanes<T> <= end; at += kMost * kLanes<T>) body(Tile<1, kMost>{h, at});
        for (; at + 3 * kLanes<T> <= end; at += 3 * kLanes<T>) body(Tile<1, 3>{h, at});
        for (; at < end; at += kLanes<T>) body(Tile<1, 1>{h, at});
      }
    }
  }

  int count() const { return Count ? Count : count_; }
  int64_t channels() const { return (Vectors ? Vectors : vectors_) * kLanes<T>; }

  int64_t heads_, vectors_;
  int count_;
};

// Calls `body` with each group. Narrow fp32 heads get unrolled code; wide ones amortise their
// loops.
template <class T, class Body>
void for_each_group(int64_t heads, int64_t channels, Body body) {
  for_each_vector<T>(heads, [&](int64_t first, int count) {
    const auto unrolled = [&](auto vectors) {
      if (count == kLanes<T>)
        return body(HeadGroup<T, vectors, kLanes<T>>(heads, channels, first, count));
      body(HeadGroup<T, vectors, 0>(heads, channels, first, count));
    };
    if constexpr (std::is_same_v<T, float>) {
      if (channels == 1 * kLanes<T>) return unrolled(std::integral_constant<int, 1>{});
      if (channels == 2 * kLanes<T>) return unrolled(std::integral_constant<int, 2>{});
      if (channels == 4 * kLanes<T>) return unrolled(std::integral_constant<int, 4>{});
    }
    body(HeadGroup<T, 0, 0>(heads, channels, first, count));
  });
}

}  // namespace graphattn::cpu
