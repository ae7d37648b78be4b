// Small matrix products whose elements are vectors, so that each lane is a product of its own.
#pragma once

#include <vector>

#include "cpu/simd.h"

namespace graphattn::cpu {

template <class T>
struct Matrix {
  Vec<T>* data;
  int64_t row_stride, column_stride;

  Vec<T>& operator()(int64_t row, int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
  Matrix from(int64_t row, int64_t column) const {
    return {&(*this)(row, column), row_stride, column_stride};
  }
};

// Storage for a matrix, reused from graph to graph.
template <class T>
class MatrixBuffer {
 public:
  // The contents are unspecified.
  Matrix<T> shaped(int64_t rows, int64_t columns) {
    if (static_cast<int64_t>(values_.size()) < rows * columns) values_.resize(rows * columns);
    return {values_.data(), columns, 1};
  }

  Matrix<T> zeros(int64_t rows, int64_t columns) {
    values_.assign(rows * columns, Vec<T>{});
    return {values_.data(), columns, 1};
  }

 private:
  std::vector<Vec<T>> values_;
};

enum class Write { kAssign, kAdd };

template <int Rows, int Columns, class T>
void multiply_tile(Matrix<T> out, Write write, Matrix<T> a, Matrix<T> b, int64_t inner) {
  Vec<T> sums[Rows * Columns];
  const auto each = [&](auto body) GRAPHATTN_LAMBDA {
    unroll<Rows * Columns>([&](int k) GRAPHATTN_LAMBDA { body(sums[k], k % Rows, k / Rows); });
  };
  each([&](Vec<T>& sum, int i, int j)
           GRAPHATTN_LAMBDA { sum = write == Write::kAdd ? out(i, j) : Vec<T>{}; });
  for (int64_t k = 0; k < inner; ++k) {
    each([&](Vec<T>& sum, int i, int j) GRAPHATTN_LAMBDA { sum += a(i, k) * b(k, j); });
  }
  each([&](Vec<T>& sum, int i, int j) GRAPHATTN_LAMBDA { out(i, j) = sum; });
}

template <int Rows, class T>
void multiply_rows(Matrix<T> out, Write write, Matrix<T> a, Matrix<T> b, int64_t inner,
                   int64_t columns) {
  int64_t j = 0;
  for (; j + 5 <= columns; j += 5)
    multiply_tile<Rows, 5>(out.from(0, j), write, a, b.from(0, j), inner);
  for (; j + 2 <= columns; j += 2)
    multiply_tile<Rows, 2>(out.from(0, j), write, a, b.from(0, j), inner);
  if (j < columns) multiply_tile<Rows, 1>(out.from(0, j), write, a, b.from(0, j), inner);
}

// out[rows, columns] (+)= a[rows, inner] b[inner, columns]. A 2 x 5 tile fits in 16 registers.
template <class T>
void multiply(Matrix<T> out, Write write, Matrix<T> a, Matrix<T> b, int64_t rows, int64_t inner,
              int64_t columns) {
  int64_t i = 0;
  for (; i + 2 <= rows; i += 2)
    multiply_rows<2>(out.from(i, 0), write, a.from(i, 0), b, inner, columns);
  if (i < rows) multiply_rows<1>(out.from(i, 0), write, a.from(i, 0), b, inner, columns);
}

}  // namespace graphattn::cpu
