#include "common/softmax.h"
#include "cuda/rows.h"
#include "cuda/running_softmax.h"

namespace graphattn {

using namespace cuda;

namespace {

// An [edges, columns] input.
template <class T>
struct PerEdge {
  const T* values;
  int64_t columns;

  GRAPHATTN_DEVICE int64_t offset(Cell cell, Entry entry) const {
    return entry.edge * columns + cell.column;
  }
  GRAPHATTN_DEVICE Acc<T> operator()(Cell cell, Entry entry) const {
    return static_cast<Acc<T>>(values[offset(cell, entry)]);
  }
};

template <class A>
struct Normaliser {
  A largest, scale;
};

template <class T>
struct FindNormalisers {
  using A = Acc<T>;

  struct Sum : RunningSoftmax<A> {
    GRAPHATTN_DEVICE void operator+=(Sum other) { this->merge(other); }
  };

  PerEdge<T> src;
  Normaliser<A>* normalisers;

  GRAPHATTN_DEVICE Sum reduce(Cell cell, Edges edges) const {
    Sum sum;
    edges.for_each([&](Entry entry) { return src(cell, entry); },
                   [&](Entry, A score) { sum.add(score); });
    return sum;
  }

  GRAPHATTN_DEVICE void finish(Cell cell, Sum sum) const {
    // As in PyG, a group of nothing but -inf gives NaN.
    const A largest = sum.sum == 0 ? -std::numeric_limits<A>::infinity() : sum.largest;
    normalisers[cell.row * src.columns + cell.column] = {largest, sum.scale()};
  }
};

template <class T>
struct Normalise {
  PerEdge<T> src;
  const Normaliser<Acc<T>>* normalisers;
  T* out;

  GRAPHATTN_DEVICE void operator()(Cell cell, Entry entry) const {
    const auto [largest, scale] = normalisers[cell.row * src.columns + cell.column];
    out[src.offset(cell, entry)] = static_cast<T>(std::exp(src(cell, entry) - largest) * scale);
  }
};

template <class T>
struct FindMeanGradients {
  using Sum = Acc<T>;

  PerEdge<T> grad, out;
  Sum* means;

  GRAPHATTN_DEVICE Sum reduce(Cell cell, Edges edges) const {
    Sum sum = 0;
    edges.for_each([&](Entry entry) { return grad(cell, entry) * out(cell, entry); },
                   [&](Entry, Sum term) { sum += term; });
    return sum;
  }

  GRAPHATTN_DEVICE void finish(Cell cell, Sum sum) const {
    means[cell.row * out.columns + cell.column] = sum;
  }
};

template <class T>
struct Differentiate {
  FindMeanGradients<T> in;
  T* grad_src;

  GRAPHATTN_DEVICE void operator()(Cell cell, Entry entry) const {
    const Acc<T> mean = in.means[cell.row * in.out.columns + cell.column];
    grad_src[in.out.offset(cell, entry)] =
        static_cast<T>(in.out(cell, entry) * (in.grad(cell, entry) - mean));
  }
};

}  // namespace

template <class T>
void Softmax<T>::forward(const T* src, T* out) const {
  const Scratch<Normaliser<Acc<T>>> normalisers(groups.rows * columns);
  reduce_rows(groups, columns, FindNormalisers<T>{{src, columns}, normalisers.data()});
  for_each_edge(groups, columns, Normalise<T>{{src, columns}, normalisers.data(), out});
}

template <class T>
void Softmax<T>::backward(const T* grad, const T* out, T* grad_src) const {
  const Scratch<Acc<T>> means(groups.rows * columns);
  const FindMeanGradients<T> find{{grad, columns}, {out, columns}, means.data()};
  reduce_rows(groups, columns, find);
  for_each_edge(groups, columns, Differentiate<T>{find, grad_src});
}

GRAPHATTN_INSTANTIATE(Softmax);

}  // namespace graphattn
