#include "common/softmax.h"

#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace graphattn {

using namespace cpu;

namespace {

// Calls body(for_each_edge, lanes) for each group and each vector of columns. `for_each_edge` takes
// a function of the offset at which an edge's part of those columns starts.
template <class T, class Body>
void for_each_group(const Softmax<T>& op, Body body) {
  const Adjacency groups = op.groups;
  const int64_t columns = op.columns;
  Schedule::by_edges(groups, 16 * columns).run([&](int64_t, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for_each_vector<T>(columns, [&](int64_t first, int lanes) GRAPHATTN_LAMBDA {
        const auto for_each_edge = [&](auto visit) GRAPHATTN_LAMBDA {
          for (int64_t k = groups.ptr[row]; k < groups.ptr[row + 1]; ++k) {
            visit((groups.entries ? groups.entries[k].edge : k) * columns + first);
          }
        };
        body(for_each_edge, lanes);
      });
    }
  });
}

}  // namespace

template <class T>
void Softmax<T>::forward(const T* src, T* out) const {
  for_each_group(*this, [=](auto for_each_edge, int lanes) GRAPHATTN_LAMBDA {
    Vec<T> largest = splat(-std::numeric_limits<T>::infinity()), sum{};
    for_each_edge([&](int64_t at) { largest = max(largest, load(src + at, lanes)); });
    for_each_edge([&](int64_t at) {
      const Vec<T> weight = exp_nonpositive(load(src + at, lanes) - largest);
      store(out + at, weight, lanes);
      sum += weight;
    });
    const Vec<T> scale = 1 / (sum + kSoftmaxEpsilon);
    for_each_edge([&](int64_t at) { store(out + at, load(out + at, lanes) * scale, lanes); });
  });
}

template <class T>
void Softmax<T>::backward(const T* grad, const T* out, T* grad_src) const {
  for_each_group(*this, [=](auto for_each_edge, int lanes) GRAPHATTN_LAMBDA {
    Vec<T> mean{};
    for_each_edge([&](int64_t at) { mean += load(grad + at, lanes) * load(out + at, lanes); });
    for_each_edge([&](int64_t at) {
      store(grad_src + at, load(out + at, lanes) * (load(grad + at, lanes) - mean), lanes);
    });
  });
}

GRAPHATTN_INSTANTIATE(Softmax);

}  // namespace graphattn
