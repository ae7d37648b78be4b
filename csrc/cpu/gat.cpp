#include "common/gat.h"

#include <memory>

#include "cpu/edges.h"
#include "cpu/parallel.h"

namespace graphattn {

using namespace cpu;

namespace {

constexpr int64_t kScoreWork = 64;  // An edge's score and exponential, in multiply-adds.

// Row `row` of a term of the score.
template <class T, class Group>
GRAPHATTN_INLINE Vec<T> term(const T* values, int64_t row, Group group) {
  return values ? group.get(values, row) : Vec<T>{};
}

template <class T, class Group>
GRAPHATTN_INLINE Vec<T> term(const T* values, int64_t row, int64_t later_row, Group group) {
  if (values) prefetch(group.values(values, later_row));
  return term(values, row, group);
}

template <class T>
struct Forward {
  Gat<T> op;
  ScoreTerms<const T> scores;
  T *out, *sums, *stats;

  // One pass over a target's edges, with a running maximum that rescales the sums so far.
  template <class Group>
  GRAPHATTN_INLINE void visit(int64_t target, Group group) const {
    const Vec<T> own_score = term(scores.dst, target, group);
    T* sum = group.features(out, target);
    Vec<T> largest = lowest<T>(), total{};
    for_each_batch(op.incoming, target, [&](Batch batch) GRAPHATTN_LAMBDA {
      Vec<T> weights[kEdgeBatch];
      const Vec<T> previous = largest;
      for (int k = 0; k < batch.count; ++k) {
        const Entry entry = batch.entries[k], later = batch.later[k];
        const Vec<T> z = own_score + term(scores.src, entry.node, later.node, group) +
                         term(scores.edge, entry.edge, later.edge, group);
        weights[k] = leaky_relu(z, op.slope);
        largest = max(largest, weights[k]);
      }
      if (!batch.is_first) {
        const Vec<T> rescale = exp_nonpositive(previous - largest);
        total *= rescale;
        group.for_each([&](int head, Offset at)
                           GRAPHATTN_LAMBDA { store(sum + at, load(sum + at) * rescale[head]); });
      }
      Vec<T> batch_total{};
      for (int k = 0; k < batch.count; ++k) {
        const Vec<T> weight = exp_nonpositive(weights[k] - largest);
        batch_total += weight;
        weights[k] = drop<T>(op.dropout, batch.entries[k].edge, group.first, weight);
      }
      total += batch_total;
      group.accumulate(sum, batch.is_first ? nullptr : sum, batch.count,
                       [&](int64_t k, int head, Offset at) GRAPHATTN_LAMBDA {
                         return weights[k][head] * gather<Lines::kAll>(op.x, group, batch, k, at);
                       });
    });

    const Vec<T> scale = 1 / (total + kSoftmaxEpsilon);
    group.set(stats, 2 * target, largest);
    group.set(stats, 2 * target + 1, scale);
    // Storing the product either way keeps it out of an FMA, so inference has training's bits.
    T* unbiased = sums ? group.features(sums, target) : sum;
    group.for_each([&](int head, Offset at) GRAPHATTN_LAMBDA {
      const Vec<T> value = load(sum + at) * scale[head];
      store(unbiased + at, value);
      if (op.bias) store(sum + at, value + load(group.features(op.bias) + at));
    });
  }
};

// All that backward needs of a target for one group of heads, side by side for a single fetch.
template <class T>
struct alignas(64) Target {
  Vec<T> score, largest, scale;
  Vec<T> mean_grad;  // The weighted mean of its weights' gradients, which equals grad . sums.
};

template <class T>
struct Backward {
  Gat<T> op;
  Adjacency outgoing;
  ScoreTerms<const T> scores;
  const Target<T>* targets;
  const T* grad;
  T* grad_x;
  ScoreTerms<T> grad_scores;

  // One pass over a source's edges, recomputing their weights.
  template <class Group>
  GRAPHATTN_INLINE void visit(int64_t source, Group group) const {
    const Vec<T> own_score = term(scores.src, source, group);
    const T* x = group.features(op.x, source);
    T* sum = group.features(grad_x, source);
    Vec<T> grad_own_score{};
    for_each_batch(outgoing, source, [&](Batch batch) GRAPHATTN_LAMBDA {
      // An edge's grad_z is gain * (grad . x) - loss.
      Vec<T> weights[kEdgeBatch], gain[kEdgeBatch], loss[kEdgeBatch];
      for (int k = 0; k < batch.count; ++k) {
        const Entry entry = batch.entries[k], later = batch.later[k];
        const Target<T>& target = targets[entry.node];
        prefetch(&targets[later.node].score);
        prefetch(&targets[later.node].scale);
        const Vec<T> z =
            own_score + target.score + term(scores.edge, entry.edge, later.edge, group);
        const Vec<T> slope = leaky_relu_backward(splat<T>(1), z, op.slope);
        const Vec<T> weight =
            exp_nonpositive(leaky_relu(z, op.slope) - target.largest) * target.scale;
        weights[k] = drop<T>(op.dropout, entry.edge, group.first, weight);
        gain[k] = slope * weights[k];
        loss[k] = slope * weight * target.mean_grad;
      }
      group.accumulate(sum, batch.is_first ? nullptr : sum, batch.count,
                       [&](int64_t k, int head, Offset at) GRAPHATTN_LAMBDA {
                         return weights[k][head] * gather<Lines::kEven>(grad, group, batch, k, at);
                       });
      for (int k = 0; k < batch.count; ++k) {
        const Entry entry = batch.entries[k], later = batch.later[k];
        const Vec<T> dot = group.sum_per_head([&](Offset at) GRAPHATTN_LAMBDA {
          return load(x + at) * gather<Lines::kOdd>(grad, group, batch, k, at);
        });
        const Vec<T> grad_z = gain[k] * dot - loss[k];
        grad_own_score += grad_z;
        if (T* grad_dst = grad_scores.dst) {
          group.set(grad_dst, entry.node, group.get(grad_dst, entry.node) + grad_z);
          prefetch(group.values(grad_dst, later.node));
        }
        if (grad_scores.edge) {
          group.set(grad_scores.edge, entry.edge, grad_z);
          prefetch(group.values(grad_scores.edge, later.edge));
        }
      }
    });
    if (grad_scores.src) group.set(grad_scores.src, source, grad_own_score);
  }
};

}  // namespace

template <class T>
void Gat<T>::project(const A* att, int64_t count, A* scores) const {
  const int64_t nodes = incoming.nodes;
  Schedule::uniform(nodes, count * heads * channels).run([&](int64_t, int64_t begin, int64_t end) {
    for_each_group<T>(heads, channels, [&](auto group) {
      for (int64_t node = begin; node < end; ++node) {
        for (int64_t k = 0; k < count; ++k) {
          const Vec<T> score = group.dot(group.features(x, node), group.features(att, k));
          group.set(scores, k * nodes + node, score);
        }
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
  schedule.run([&](int64_t worker, int64_t begin, int64_t end) {
    for_each_group<T>(heads, channels, [&](auto group) {
      for (int64_t node = begin; node < end; ++node) {
        const T* own = group.features(x, node);
        T* out = group.features(grad_x, node);
        for (int64_t k = 0; k < count; ++k) {
          const T* grad = group.values(grad_scores, k * nodes + node);
          const T* vector = group.features(att, k);
          T* sum = group.features(sums[worker], k);
          group.for_each([&](int head, Offset at) GRAPHATTN_LAMBDA {
            const T factor = grad[head];
            store(sum + at, load(sum + at) + factor * load(own + at));
            store(out + at, load(out + at) + factor * load(vector + at));
          });
        }
      }
    });
  });
  sums.sum_into(grad_att);
}

template <class T>
void Gat<T>::forward(ScoreTerms<const A> scores, T* out, A* sums, A* stats) const {
  const auto schedule = Schedule::by_edges(incoming, heads * channels + kScoreWork);
  schedule.run([&](int64_t, int64_t begin, int64_t end) {
    for_each_group<T>(heads, channels, [&](auto group) {
      const Forward<T> pass{*this, scores, out, sums, stats};
      for (int64_t target = begin; target < end; ++target) pass.visit(target, group);
    });
  });
}

template <class T>
void Gat<T>::backward(const Adjacency& outgoing, ScoreTerms<const A> scores, const A* sums,
                      const A* stats, const T* grad, Gradients grads) const {
  const int64_t rows = incoming.rows, width = heads * channels;
  const std::unique_ptr<Target<T>[]> targets(new Target<T>[ceil_div(heads, kLanes<T>) * rows]);
  const auto targets_of = [&](auto group) {
    return targets.get() + group.first / kLanes<T> * rows;
  };
  const auto by_rows = Schedule::uniform(rows, 2 * width);
  PrivateSums<T> grad_bias(by_rows, bias ? width : 0);
  by_rows.run([&](int64_t worker, int64_t begin, int64_t end) {
    for_each_group<T>(heads, channels, [&](auto group) {
      for (int64_t row = begin; row < end; ++row) {
        const T* own = group.features(grad, row);
        targets_of(group)[row] = {term(scores.dst, row, group), group.get(stats, 2 * row),
                                  group.get(stats, 2 * row + 1),
                                  group.dot(own, group.features(sums, row))};
        if (!bias) continue;
        T* sum = group.features(grad_bias[worker]);
        group.for_each([&](int, Offset at)
                           GRAPHATTN_LAMBDA { store(sum + at, load(sum + at) + load(own + at)); });
      }
    });
  });
  grad_bias.sum_into(grads.bias);

  // Each worker sums the targets' score gradients privately, at no more cost than its share of
  // work.
  const int64_t max_workers = channels + outgoing.edges / (rows + 1);
  const auto schedule = Schedule::by_edges(outgoing, 2 * width + kScoreWork, max_workers);
  PrivateSums<T> grad_dst(schedule, grads.scores.dst ? rows * heads : 0);
  schedule.run([&](int64_t worker, int64_t begin, int64_t end) {
    for_each_group<T>(heads, channels, [&](auto group) {
      Backward<T> pass{*this, outgoing, scores, targets_of(group), grad, grads.x, grads.scores};
      if (grads.scores.dst) pass.grad_scores.dst = grad_dst[worker];
      for (int64_t source = begin; source < end; ++source) pass.visit(source, group);
    });
  });
  grad_dst.sum_into(grads.scores.dst);
}

GRAPHATTN_INSTANTIATE(Gat);

}  // namespace graphattn
