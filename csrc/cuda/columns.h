// Sums over all nodes or edges, as parameters' gradients are: in two stages, in a fixed order.
#pragma once

#include "cuda/team.h"
#include "cuda/vector.h"

namespace graphattn::cuda {

// Enough parts to fill a GPU with threads, but each with several items to sum.
inline int64_t count_parts(int64_t items, int64_t columns) {
  constexpr int64_t kEnoughThreads = 1 << 17, kLeastItems = 8;
  return lesser(ceil_div(items, kLeastItems), ceil_div(kEnoughThreads, columns));
}

template <class A>
struct SumParts {
  const A* partials;  // [parts, size]
  int64_t parts, size;
  A* out;

  GRAPHATTN_DEVICE void operator()(Cell cell) const {
    A sum = 0;
    for (int64_t part = cell.column; part < parts; part += kWarp) {
      sum += partials[part * size + cell.row];
    }
    sum = Team{kWarp}.sum(sum);
    if (cell.column == 0) out[cell.row] = sum;
  }
};

template <class A>
void sum_parts(const A* partials, int64_t parts, int64_t size, A* out) {
  for_each_cell(size, kWarp, SumParts<A>{partials, parts, size, out});
}

template <class T, class Term>
struct SumSomeRows {
  Term term;
  int64_t rows, parts, size;
  Acc<T>* partials;

  GRAPHATTN_DEVICE void operator()(Cell cell) const {
    const int64_t at = int64_t{cell.column} * kLanes<T>;
    Vec<T> sum{};
    for (int64_t row = cell.row; row < rows; row += parts) sum += term(row, at);
    sum.store(partials + cell.row * size + at);
  }
};

// out[at] = the sum over rows of term(row, at), for each vector of `out`.
template <class T, class Term>
void sum_rows(int64_t rows, int64_t size, const Term& term, Acc<T>* out) {
  const int64_t columns = size / kLanes<T>, parts = count_parts(rows, columns);
  const Scratch<Acc<T>> partials(parts * size);
  for_each_cell(parts, columns, SumSomeRows<T, Term>{term, rows, parts, size, partials.data()});
  sum_parts(partials.data(), parts, size, out);
}

template <class T, class Stored>
struct StoredRows {
  const Stored* values;
  int64_t size;

  GRAPHATTN_DEVICE Vec<T> operator()(int64_t row, int64_t at) const {
    return Vec<T>::load(values + row * size + at);
  }
};

template <class T, class Stored>
void sum_stored_rows(const Stored* values, int64_t rows, int64_t size, Acc<T>* out) {
  sum_rows<T>(rows, size, StoredRows<T, Stored>{values, size}, out);
}

}  // namespace graphattn::cuda
