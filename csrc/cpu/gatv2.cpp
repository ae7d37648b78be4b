#include "common/gatv2.h"

#include "cpu/edges.h"
#include "cpu/parallel.h"

namespace graphattn {

using namespace cpu;

namespace {

// A row's own features plus an edge's projected ones, for each edge of a batch.
template <class T, class Group>
class OwnFeatures {
 public:
  OwnFeatures(const Gatv2<T>& op, Group group)
      : op_(op),
        group_(group),
        stride_(op.edge_dim ? group.size() : 0),
        sums_(kEdgeBatch * stride_) {}

  GRAPHATTN_INLINE void compute(const T* own, const Batch& batch) {
    first_ = op_.edge_dim ? sums_.data() : own;
    for (int k = 0; op_.edge_dim && k < batch.count; ++k) {
      const T* attr = op_.edge_attr + batch.entries[k].edge * op_.edge_dim;
      prefetch(op_.edge_attr + batch.later[k].edge * op_.edge_dim);
      group_.accumulate(sums_.data() + k * stride_, own, op_.edge_dim,
                        [&](int64_t f, int, Offset at) GRAPHATTN_LAMBDA {
                          return attr[f] * load(group_.features(op_.edge_weight, f) + at);
                        });
    }
  }

  const T* operator[](int k) const { return first_ + k * stride_; }

 private:
  const Gatv2<T>& op_;
  Group group_;
  int64_t stride_;
  std::vector<T> sums_;
  const T* first_ = nullptr;
};

// Let u = grad_score * leaky_relu'(z) for each edge and channel. Each summand of z then has the
// gradient att * u, and as leaky_relu(z) = z * leaky_relu'(z), it gives `att` the gradient
// summand * u. So both follow from sums of u: per source, per target, and per edge feature.
//
// This turns a sum of u in `out` into the gradient of `summand`, and adds to that of `att`.
template <class T>
GRAPHATTN_INLINE void finish(const T* att, const T* summand, T* out, T* grad_att, int64_t size) {
  for (int64_t at = 0; at < size; at += kLanes<T>) {
    const Vec<T> sum = load(out + at);
    store(grad_att + at, load(grad_att + at) + sum * load(summand + at));
    store(out + at, sum * load(att + at));
  }
}

// The sums of u for the nodes at one end of the edges.
template <class T>
struct Sweep {
  Gatv2<T> op;
  Adjacency adjacency;
  const T *own, *others, *grad;
  T *grad_own, *grad_att;
  T* edge_sums;  // Null at one of the two ends, so that each edge is counted once.
  T* grad_edge_attr;

  template <class Group>
  void run(int64_t begin, int64_t end, Group group) const {
    OwnFeatures<T, Group> mine(op, group);
    std::vector<T> stored(edge_sums ? kEdgeBatch * group.size() : 0);
    for (int64_t row = begin; row < end; ++row) {
      T* out = group.features(grad_own, row);
      for_each_batch(adjacency, row, [&](Batch batch) GRAPHATTN_LAMBDA {
        mine.compute(group.features(own, row), batch);
        Vec<T> grads[kEdgeBatch];
        for (int k = 0; k < batch.count; ++k) {
          grads[k] = group.get(grad, batch.entries[k].edge);
          prefetch(group.values(grad, batch.later[k].edge));
        }
        const auto u = [&, slope = op.slope](int64_t k, int head, Offset at) GRAPHATTN_LAMBDA {
          const Vec<T> z = load(mine[k] + at) + gather<Lines::kAll>(others, group, batch, k, at);
          return grads[k][head] * leaky_relu_backward(splat<T>(1), z, slope);
        };
        group.accumulate(out, batch.is_first ? nullptr : out, batch.count, u);
        if (!edge_sums) return;
        for (int k = 0; k < batch.count; ++k) {
          T* edge = stored.data() + k * group.size();
          group.for_each([&](int head, Offset at)
                             GRAPHATTN_LAMBDA { store(edge + at, u(k, head, at)); });
        }
        visit_edge_features(batch, group, stored.data());
      });
      finish(group.features(op.att), group.features(own, row), out, group.features(grad_att),
             group.size());
    }
  }

  template <class Group>
  void visit_edge_features(const Batch& batch, Group group, T* u) const {
    for (int64_t f = 0; f < op.edge_dim; ++f) {
      T* sum = group.features(edge_sums, f);
      group.accumulate(sum, sum, batch.count, [&](int64_t k, int, Offset at) GRAPHATTN_LAMBDA {
        return op.edge_attr[batch.entries[k].edge * op.edge_dim + f] *
               load(u + k * group.size() + at);
      });
    }
    for (int k = 0; grad_edge_attr && k < batch.count; ++k) {
      T* grad_z = u + k * group.size();
      group.for_each([&](int, Offset at) GRAPHATTN_LAMBDA {
        store(grad_z + at, load(grad_z + at) * load(group.features(op.att) + at));
      });
      for (int64_t f = 0; f < op.edge_dim; ++f) {
        grad_edge_attr[batch.entries[k].edge * op.edge_dim + f] +=
            sum_lanes<T>(group.dot(grad_z, group.features(op.edge_weight, f)));
      }
    }
  }
};

template <class T, class Group>
void score_rows(const Gatv2<T> op, int64_t begin, int64_t end, Group group, T* scores) {
  OwnFeatures<T, Group> mine(op, group);
  const T* att = group.features(op.att);
  for (int64_t row = begin; row < end; ++row) {
    for_each_batch(op.incoming, row, [&](Batch batch) GRAPHATTN_LAMBDA {
      mine.compute(group.features(op.x_dst, row), batch);
      for (int k = 0; k < batch.count; ++k) {
        const Vec<T> score = group.sum_per_head([&](Offset at) GRAPHATTN_LAMBDA {
          const Vec<T> z = load(mine[k] + at) + gather<Lines::kAll>(op.x_src, group, batch, k, at);
          return leaky_relu(z, op.slope) * load(att + at);
        });
        group.set(scores, batch.entries[k].edge, score);
        prefetch(group.values(scores, batch.later[k].edge));
      }
    });
  }
}

}  // namespace

template <class T>
void Gatv2<T>::forward(A* scores) const {
  const auto schedule = Schedule::by_edges(incoming, heads * channels * (2 + edge_dim));
  schedule.run([&](int64_t, int64_t begin, int64_t end) {
    for_each_group<T>(heads, channels,
                      [&](auto group) { score_rows(*this, begin, end, group, scores); });
  });
}

template <class T>
void Gatv2<T>::backward(const Adjacency& outgoing, const A* grad, Gradients grads) const {
  const int64_t width = heads * channels;
  const auto sweep = [&](const Adjacency& adjacency, const T* own, const T* others, T* grad_own,
                         T* grad_att, int64_t features) {
    const auto schedule = Schedule::by_edges(adjacency, width * (2 + edge_dim));
    PrivateSums<T> att_sums(schedule, width), edge_sums(schedule, features * width);
    schedule.run([&](int64_t worker, int64_t begin, int64_t end) {
      const Sweep<T> pass{*this,
                          adjacency,
                          own,
                          others,
                          grad,
                          grad_own,
                          att_sums[worker],
                          features ? edge_sums[worker] : nullptr,
                          grads.edge_attr};
      for_each_group<T>(heads, channels, [&](auto group) { pass.run(begin, end, group); });
    });
    att_sums.sum_into(grad_att);
    edge_sums.sum_into(grads.edge_weight);
  };

  std::vector<T> att_from_sources(width);
  sweep(outgoing, x_src, x_dst, grads.x_src, att_from_sources.data(), 0);
  sweep(incoming, x_dst, x_src, grads.x_dst, grads.att, edge_dim);
  for (int64_t at = 0; at < width; ++at) grads.att[at] += att_from_sources[at];
  for (int64_t f = 0; f < edge_dim; ++f) {
    finish(att, edge_weight + f * width, grads.edge_weight + f * width, grads.att, width);
  }
}

GRAPHATTN_INSTANTIATE(Gatv2);

}  // namespace graphattn
