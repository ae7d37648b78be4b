#include "common/gatv2.h"

#include "cpu/heads.h"
#include "cpu/parallel.h"

namespace graphattn {

using namespace cpu;

namespace {

// For each edge of a batch, a row's own features plus the edge's projected ones.
template <class T>
class OwnFeatures {
 public:
  explicit OwnFeatures(const Gatv2<T>& op)
      : op_(op), width_(op.heads * op.channels), buffer_(op.edge_dim ? kEdgeBatch * width_ : 0) {}

  template <class Group>
  GRAPHATTN_INLINE void compute(const T* own, const Entry* entries, int count, Group group) {
    first_ = op_.edge_dim ? buffer_.data() : own;
    stride_ = op_.edge_dim ? width_ : 0;
    for (int k = 0; op_.edge_dim && k < count; ++k) {
      const T* attr = op_.edge_attr + entries[k].edge * op_.edge_dim;
      group.sum_over_edges(
          buffer_.data() + k * width_, static_cast<int>(op_.edge_dim),
          [&](int, int64_t at) GRAPHATTN_LAMBDA { return load(own + at); },
          [&](int f, int, int64_t at)
              GRAPHATTN_LAMBDA { return attr[f] * load(op_.edge_weight + f * width_ + at); });
    }
  }

  const T* operator[](int k) const { return first_ + k * stride_; }

 private:
  const Gatv2<T>& op_;
  int64_t width_, stride_ = 0;
  std::vector<T> buffer_;
  const T* first_ = nullptr;
};

// Let u = grad_score * leaky_relu'(z) for each edge and channel. Each summand of z then has the
// gradient att * u, and as leaky_relu(z) = z * leaky_relu'(z), it gives `att` the gradient
// summand * u. So both follow from sums of u: per source, per target, and per edge feature.
template <class T, class Layout>
class Backward {
 public:
  Backward(const Gatv2<T>& op, Layout layout, const T* grad)
      : op_(op),
        layout_(layout),
        grad_(grad),
        own_(op),
        u_(op.edge_dim ? kEdgeBatch * layout.width() : 0) {}

  // `edge_sums` is null in one of the two directions, so that each edge is counted once.
  void visit(const Adjacency& adjacency, int64_t row, const T* own, const T* others, T* out,
             T* grad_att, T* edge_sums, T* grad_edge_attr) {
    const int64_t width = layout_.width();
    layout_.for_each_group([&](auto group) GRAPHATTN_LAMBDA {
      for_each_batch(
          adjacency, row,
          [&](const Entry* entries, int count, bool is_first, bool) GRAPHATTN_LAMBDA {
            own_.compute(own, entries, count, group);
            Vec<T> grads[kEdgeBatch];
            for (int k = 0; k < count; ++k)
              grads[k] = group.load_from(grad_ + entries[k].edge * op_.heads);
            const auto u = [&, slope = op_.slope](int k, int head, int64_t at) GRAPHATTN_LAMBDA {
              const Vec<T> z = load(own_[k] + at) + load(others + entries[k].node * width + at);
              return grads[k][head] * leaky_relu_backward(splat<T>(1), z, slope);
            };
            group.sum_over_edges(
                out, count,
                [&](int, int64_t at)
                    GRAPHATTN_LAMBDA { return is_first ? Vec<T>{} : load(out + at); },
                u);
            if (!edge_sums) return;
            for (int k = 0; k < count; ++k) {
              group.for_each([&](int head, int64_t at)
                                 GRAPHATTN_LAMBDA { store(&u_[k * width + at], u(k, head, at)); });
            }
            visit_edge_features(entries, count, group, edge_sums, grad_edge_attr);
          });
    });
    finish(op_, own, out, grad_att);
  }

  // Turns the sum of u in `out` into the gradient of `summand`, and adds to that of `att`.
  static void finish(const Gatv2<T>& op, const T* summand, T* out, T* grad_att) {
    for (int64_t at = 0; at < op.heads * op.channels; at += kLanes<T>) {
      const Vec<T> sum = load(out + at);
      store(grad_att + at, load(grad_att + at) + sum * load(summand + at));
      store(out + at, sum * load(op.att + at));
    }
  }

 private:
  template <class Group>
  void visit_edge_features(const Entry* entries, int count, Group group, T* sums, T* grad_attr) {
    const int64_t width = layout_.width(), edge_dim = op_.edge_dim;
    for (int64_t f = 0; f < edge_dim; ++f) {
      T* sum = sums + f * width;
      group.sum_over_edges(
          sum, count, [&](int, int64_t at) GRAPHATTN_LAMBDA { return load(sum + at); },
          [&](int k, int, int64_t at) GRAPHATTN_LAMBDA {
            return op_.edge_attr[entries[k].edge * edge_dim + f] * load(&u_[k * width + at]);
          });
    }
    for (int k = 0; grad_attr && k < count; ++k) {
      T* grad_z = &u_[k * width];
      group.for_each(
          [&](int, int64_t at) { store(grad_z + at, load(grad_z + at) * load(op_.att + at)); });
      for (int64_t f = 0; f < edge_dim; ++f) {
        grad_attr[entries[k].edge * edge_dim + f] +=
            sum_lanes<T>(group.dot(grad_z, op_.edge_weight + f * width));
      }
    }
  }

  const Gatv2<T>& op_;
  Layout layout_;
  const T* grad_;
  OwnFeatures<T> own_;
  std::vector<T> u_;
};

}  // namespace

template <class T>
void Gatv2<T>::forward(A* scores) const {
  const auto schedule = Schedule::by_edges(incoming, heads * channels * (2 + edge_dim));
  with_heads<T>(heads, channels, [&](auto layout) {
    const int64_t width = layout.width();
    schedule.run([&](int64_t, int64_t begin, int64_t end) {
      OwnFeatures<T> own(*this);
      for (int64_t row = begin; row < end; ++row) {
        layout.for_each_group([&](auto group) GRAPHATTN_LAMBDA {
          for_each_batch(
              incoming, row, [&](const Entry* entries, int count, bool, bool) GRAPHATTN_LAMBDA {
                own.compute(x_dst + row * width, entries, count, group);
                for (int k = 0; k < count; ++k) {
                  const T *mine = own[k], *other = x_src + entries[k].node * width;
                  const Vec<T> score = group.sum_per_head([&](int64_t at) GRAPHATTN_LAMBDA {
                    return leaky_relu(load(mine + at) + load(other + at), slope) * load(att + at);
                  });
                  group.store_to(scores + entries[k].edge * heads, score);
                }
              });
        });
      }
    });
  });
}

template <class T>
void Gatv2<T>::backward(const Adjacency& outgoing, const A* grad, Gradients grads) const {
  const int64_t width = heads * channels;
  with_heads<T>(heads, channels, [&](auto layout) {
    using Pass = Backward<T, decltype(layout)>;
    const auto sweep = [&](const Adjacency& adjacency, const T* own, const T* others, T* out,
                           T* grad_att, int64_t features) {
      const auto schedule = Schedule::by_edges(adjacency, width * (2 + edge_dim));
      PrivateSums<T> att_sums(schedule, width), edge_sums(schedule, features * width);
      schedule.run([&](int64_t worker, int64_t begin, int64_t end) {
        Pass pass(*this, layout, grad);
        for (int64_t row = begin; row < end; ++row) {
          pass.visit(adjacency, row, own + row * width, others, out + row * width, att_sums[worker],
                     features ? edge_sums[worker] : nullptr, grads.edge_attr);
        }
      });
      att_sums.sum_into(grad_att);
      edge_sums.sum_into(grads.edge_weight);
    };

    std::vector<T> att_from_sources(width);
    sweep(outgoing, x_src, x_dst, grads.x_src, att_from_sources.data(), 0);
    sweep(incoming, x_dst, x_src, grads.x_dst, grads.att, edge_dim);
    for (int64_t at = 0; at < width; ++at) grads.att[at] += att_from_sources[at];
    for (int64_t f = 0; f < edge_dim; ++f) {
      Pass::finish(*this, edge_weight + f * width, grads.edge_weight + f * width, grads.att);
    }
  });
}

GRAPHATTN_INSTANTIATE(Gatv2);

}  // namespace graphattn
