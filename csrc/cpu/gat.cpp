#include "common/gat.h"

#include <memory>

#include "cpu/heads.h"
#include "cpu/parallel.h"

namespace graphattn {

using namespace cpu;

namespace {

constexpr int64_t kScoreWork = 64;  // An edge's score and exponential, in multiply-adds.

// Row `index` of a [rows, heads] term of the score.
template <class T, class Group>
GRAPHATTN_INLINE Vec<T> term(const T* values, int64_t index, int64_t heads, Group group) {
  return values ? group.load_from(values + index * heads) : Vec<T>{};
}

// One pass over a target's edges, with a running maximum that rescales the sums so far.
template <class T, class Group>
GRAPHATTN_INLINE void attend(const Gat<T>& op, ScoreTerms<const T> scores, int64_t target,
                             Group group, T* out, T* stats) {
  const int64_t heads = op.heads, width = heads * group.channels();
  const Vec<T> own_score = term(scores.dst, target, heads, group);
  Vec<T> largest = lowest<T>(), sum{};
  for_each_batch(
      op.incoming, target,
      [&](const Entry* entries, int count, bool is_first, bool is_last) GRAPHATTN_LAMBDA {
        Vec<T> weights[kEdgeBatch];
        const Vec<T> previous = largest;
        for (int k = 0; k < count; ++k) {
          const Vec<T> z = term(scores.src, entries[k].node, heads, group) + own_score +
                           term(scores.edge, entries[k].edge, heads, group);
          weights[k] = leaky_relu(z, op.slope);
          largest = max(largest, weights[k]);
        }
        Vec<T> rescale = is_first ? Vec<T>{} : exp_nonpositive(previous - largest), batch_sum{};
        for (int k = 0; k < count; ++k) {
          const Vec<T> weight = exp_nonpositive(weights[k] - largest);
          batch_sum += weight;
          weights[k] = drop<T>(op.dropout, entries[k].edge, group.first, weight);
        }
        sum = sum * rescale + batch_sum;
        if (is_last) {
          const Vec<T> scale = 1 / (sum + kSoftmaxEpsilon);
          rescale *= scale;
          for (int k = 0; k < count; ++k) weights[k] *= scale;
          group.store_to(stats, largest);
          group.store_to(stats + heads, scale);
        }
        const T* x = op.x;
        group.sum_over_edges(
            out, count,
            [&](int head, int64_t at)
                GRAPHATTN_LAMBDA { return is_first ? Vec<T>{} : load(out + at) * rescale[head]; },
            [&](int k, int head, int64_t at) GRAPHATTN_LAMBDA {
              return weights[k][head] * load(x + entries[k].node * width + at);
            });
      });
}

// All that backward needs of a target for one group of heads, side by side for a single fetch.
template <class T>
struct alignas(64) Target {
  Vec<T> score, largest, scale;
  Vec<T> mean_grad;  // The weighted mean of its weights' gradients, which equals grad . out.
};

template <class T>
struct Backward {
  const Gat<T>& op;
  const Adjacency& outgoing;
  ScoreTerms<const T> scores;
  const Target<T>* targets;  // [groups, targets]
  const T* grad;
  T* grad_x;
  ScoreTerms<T> grad_scores;

  // One pass over a source's edges, recomputing their weights.
  template <class Group>
  GRAPHATTN_INLINE void visit(int64_t source, Group group) const {
    const int64_t heads = op.heads, width = heads * group.channels();
    const Target<T>* group_targets = targets + group.first / kLanes<T> * outgoing.nodes;
    const Vec<T> own_score = term(scores.src, source, heads, group);
    const T* x = op.x + source * width;
    T* out = grad_x + source * width;
    Vec<T> grad_own_score{};
    for_each_batch(
        outgoing, source,
        [&](const Entry* entries, int count, bool is_first, bool) GRAPHATTN_LAMBDA {
          Vec<T> z[kEdgeBatch], weights[kEdgeBatch], dropped[kEdgeBatch];
          for (int k = 0; k < count; ++k) {
            const Target<T>& target = group_targets[entries[k].node];
            z[k] = own_score + target.score + term(scores.edge, entries[k].edge, heads, group);
            weights[k] =
                exp_nonpositive(leaky_relu(z[k], op.slope) - target.largest) * target.scale;
            dropped[k] = drop<T>(op.dropout, entries[k].edge, group.first, weights[k]);
          }
          group.sum_over_edges(
              out, count,
              [&](int, int64_t at)
                  GRAPHATTN_LAMBDA { return is_first ? Vec<T>{} : load(out + at); },
              [&](int k, int head, int64_t at) GRAPHATTN_LAMBDA {
                return dropped[k][head] * load(grad + entries[k].node * width + at);
              });
          for (int k = 0; k < count; ++k) {
            const Entry entry = entries[k];
            const Vec<T> grad_logit = dropped[k] * group.dot(grad + entry.node * width, x) -
                                      weights[k] * group_targets[entry.node].mean_grad;
            const Vec<T> grad_z = leaky_relu_backward(grad_logit, z[k], op.slope);
            grad_own_score += grad_z;
            if (grad_scores.dst) {
              T* sum = grad_scores.dst + entry.node * heads;
              group.store_to(sum, group.load_from(sum) + grad_z);
            }
            if (grad_scores.edge) group.store_to(grad_scores.edge + entry.edge * heads, grad_z);
          }
        });
    if (grad_scores.src) group.store_to(grad_scores.src + source * heads, grad_own_score);
  }
};

}  // namespace

template <class T>
void Gat<T>::project(const A* att, int64_t count, A* scores) const {
  with_heads<T>(heads, channels, [&](auto layout) {
    const int64_t nodes = incoming.nodes, width = layout.width();
    Schedule::uniform(nodes, count * width).run([&](int64_t, int64_t begin, int64_t end) {
      for (int64_t node = begin; node < end; ++node) {
        layout.for_each_group([&](auto group) GRAPHATTN_LAMBDA {
          for (int64_t k = 0; k < count; ++k) {
            group.store_to(scores + (k * nodes + node) * heads,
                           group.dot(x + node * width, att + k * width));
          }
        });
      }
    });
  });
}

template <class T>
void Gat<T>::project_backward(const A* att, int64_t count, const A* grad_scores, T* grad_x,
                              A* grad_att) const {
  const int64_t nodes = incoming.nodes, width = heads * channels;
  const auto schedule = Schedule::uniform(nodes, 2 * count * width);
  PrivateSums<T> sums(schedule, count * width);
  with_heads<T>(heads, channels, [&](auto layout) {
    schedule.run([&](int64_t worker, int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += kEdgeBatch) {
        const int batch = static_cast<int>(lesser(kEdgeBatch, end - first));
        layout.for_each_group([&](auto group) GRAPHATTN_LAMBDA {
          const auto grad = [&](int64_t k, int n, int head) GRAPHATTN_LAMBDA {
            return grad_scores[(k * nodes + first + n) * heads + group.first + head];
          };
          for (int64_t k = 0; k < count; ++k) {
            T* sum = sums[worker] + k * width;
            group.sum_over_edges(
                sum, batch, [&](int, int64_t at) GRAPHATTN_LAMBDA { return load(sum + at); },
                [&](int n, int head, int64_t at) GRAPHATTN_LAMBDA {
                  return grad(k, n, head) * load(x + (first + n) * width + at);
                });
          }
          for (int n = 0; n < batch; ++n) {
            T* out = grad_x + (first + n) * width;
            group.sum_over_edges(
                out, static_cast<int>(count),
                [&](int, int64_t at) GRAPHATTN_LAMBDA { return load(out + at); },
                [&](int k, int head, int64_t at)
                    GRAPHATTN_LAMBDA { return grad(k, n, head) * load(att + k * width + at); });
          }
        });
      }
    });
  });
  sums.sum_into(grad_att);
}

template <class T>
void Gat<T>::forward(ScoreTerms<const A> scores, T* out, A* stats) const {
  const int64_t width = heads * channels;
  const auto schedule = Schedule::by_edges(incoming, width + kScoreWork);
  with_heads<T>(heads, channels, [&](auto layout) {
    schedule.run([&](int64_t, int64_t begin, int64_t end) {
      for (int64_t target = begin; target < end; ++target) {
        layout.for_each_group([&](auto group) GRAPHATTN_LAMBDA {
          attend(*this, scores, target, group, out + target * width, stats + target * 2 * heads);
        });
      }
    });
  });
}

template <class T>
void Gat<T>::backward(const Adjacency& outgoing, ScoreTerms<const A> scores, const T* out,
                      const A* stats, const T* grad, T* grad_x, ScoreTerms<A> grad_scores) const {
  const int64_t rows = incoming.rows, width = heads * channels;
  const std::unique_ptr<Target<T>[]> targets(new Target<T>[ceil_div(heads, kLanes<T>) * rows]);
  // Each worker sums the targets' score gradients privately, at no more cost than its share of
  // work.
  const int64_t max_workers = channels + outgoing.edges / (rows + 1);
  const auto schedule = Schedule::by_edges(outgoing, 2 * width + kScoreWork, max_workers);
  PrivateSums<T> grad_dst(schedule, grad_scores.dst ? rows * heads : 0);

  with_heads<T>(heads, channels, [&](auto layout) {
    Schedule::uniform(rows, width).run([&](int64_t, int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        layout.for_each_group([&](auto group) GRAPHATTN_LAMBDA {
          targets[group.first / kLanes<T> * rows + row] = {
              term(scores.dst, row, heads, group), term(stats, 2 * row, heads, group),
              term(stats, 2 * row + 1, heads, group),
              group.dot(grad + row * width, out + row * width)};
        });
      }
    });
    schedule.run([&](int64_t worker, int64_t begin, int64_t end) {
      Backward<T> pass{*this, outgoing, scores, targets.get(), grad, grad_x, grad_scores};
      if (grad_scores.dst) pass.grad_scores.dst = grad_dst[worker];
      for (int64_t source = begin; source < end; ++source) {
        layout.for_each_group([&](auto group) GRAPHATTN_LAMBDA { pass.visit(source, group); });
      }
    });
  });
  grad_dst.sum_into(grad_scores.dst);
}

GRAPHATTN_INSTANTIATE(Gat);

}  // namespace graphattn
