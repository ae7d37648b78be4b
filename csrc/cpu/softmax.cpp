#include "common/softmax.h"

#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace graphattn {

using namespace cpu;

namespace {

// One group's part of a vector of columns.
struct Group {
  Adjacency groups;
  int64_t row, columns, first;

  // Calls body(offset) for each edge. Listed edges are scattered, so the first pass over each array
  // names it, to have later edges fetched meanwhile.
  template <class Body, class... T>
  GRAPHATTN_INLINE void for_each(Body body, const T*... arrays) const {
    constexpr int64_t kAhead = 32;
    for (int64_t k = groups.ptr[row]; k < groups.ptr[row + 1]; ++k) {
      if (groups.entries) {
        [[maybe_unused]] const Entry later =
            groups.entries[lesser(k + kAhead, groups.ptr[groups.rows] - 1)];
        (__builtin_prefetch(arrays + later.edge * columns + first), ...);
      }
      body((groups.entries ? groups.entries[k].edge : k) * columns + first);
    }
  }
};

// Calls body(group, lanes) for each group and each vector of columns.
template <class T, class Body>
void for_each_group(const Softmax<T>& op, Body body) {
  Schedule::by_edges(op.groups, 16 * op.columns).run([&](int64_t, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for_each_vector<T>(op.columns, [&](int64_t first, int lanes) GRAPHATTN_LAMBDA {
        body(Group{op.groups, row, op.columns, first}, lanes);
      });
    }
  });
}

}  // namespace

template <class T>
void Softmax<T>::forward(const T* src, T* out) const {
  for_each_group(*this, [=](Group group, int lanes) GRAPHATTN_LAMBDA {
    Vec<T> largest = splat(-std::numeric_limits<T>::infinity()), sum{};
    group.for_each([&](int64_t at) { largest = max(largest, load(src + at, lanes)); }, src);
    group.for_each(
        [&](int64_t at) {
          const Vec<T> weight = exp_nonpositive(load(src + at, lanes) - largest);
          store(out + at, weight, lanes);
          sum += weight;
        },
        out);
    const Vec<T> scale = 1 / (sum + kSoftmaxEpsilon);
    group.for_each([&](int64_t at) { store(out + at, load(out + at, lanes) * scale, lanes); });
  });
}

template <class T>
void Softmax<T>::backward(const T* grad, const T* out, T* grad_src) const {
  for_each_group(*this, [=](Group group, int lanes) GRAPHATTN_LAMBDA {
    Vec<T> mean{};
    group.for_each([&](int64_t at) { mean += load(grad + at, lanes) * load(out + at, lanes); },
                   grad, out);
    group.for_each(
        [&](int64_t at) {
          store(grad_src + at, load(out + at, lanes) * (load(grad + at, lanes) - mean), lanes);
        },
        grad_src);
  });
}

GRAPHATTN_INSTANTIATE(Softmax);

}  // namespace graphattn
