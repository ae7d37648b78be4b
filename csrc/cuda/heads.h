// How the threads of a row divide its [heads, channels] features when a head needs a dot product.
#pragma once

#include "cuda/team.h"
#include "cuda/vector.h"

namespace graphattn::cuda {

template <class T>
struct HeadTeams {
  int64_t heads, channels;
  Team team;

  HeadTeams(int64_t heads, int64_t channels)
      : heads(heads), channels(channels), team(Team::for_items(channels / kLanes<T>)) {}

  int64_t columns() const { return heads * team.size; }

  // A slice is the channels that a team covers with one vector each. Only wide heads have several.
  GRAPHATTN_INLINE int slice() const { return team.size * kLanes<T>; }

  GRAPHATTN_DEVICE int head(Cell cell) const { return cell.column / team.size; }

  // The sum of term(at) over the vectors of a head, with `at` counted from the start of the row.
  template <class Term>
  GRAPHATTN_DEVICE Acc<T> sum(int head, Term term) const {
    Acc<T> sum = 0;
    for (int64_t c = team.rank() * kLanes<T>; c < channels; c += slice()) {
      sum += term(head * channels + c);
    }
    return team.sum(sum);
  }

  template <class U, class V>
  GRAPHATTN_DEVICE Acc<T> dot(int head, const U* a, const V* b) const {
    return sum(head, [&](int64_t at) { return Vec<T>::load(a + at).dot(Vec<T>::load(b + at)); });
  }
};

}  // namespace graphattn::cuda
