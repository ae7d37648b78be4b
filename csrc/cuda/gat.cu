#include "common/gat.h"
#include "cuda/columns.h"
#include "cuda/heads.h"
#include "cuda/rows.h"
#include "cuda/running_softmax.h"

namespace graphattn {

using namespace cuda;

namespace {

// One element of a [rows, heads] term of the score.
template <class A>
GRAPHATTN_DEVICE A term(const A* values, int64_t row, int64_t heads, int head) {
  return values ? values[row * heads + head] : 0;
}

// A team per node and head.
template <class T>
struct Project {
  HeadTeams<T> teams;
  const T* x;
  const Acc<T>* att;
  int64_t count, nodes;
  Acc<T>* scores;

  GRAPHATTN_DEVICE void operator()(Cell cell) const {
    const int64_t width = teams.heads * teams.channels;
    const int head = teams.head(cell);
    for (int64_t k = 0; k < count; ++k) {
      const Acc<T> score = teams.dot(head, x + cell.row * width, att + k * width);
      if (teams.team.rank() == 0) scores[(k * nodes + cell.row) * teams.heads + head] = score;
    }
  }
};

// A node's term in the gradient of `att`. The threads of its first row also add to `grad_x`.
template <class T>
struct ProjectBackward {
  Gat<T> op;
  const Acc<T>* att;
  int64_t count;
  const Acc<T>* grad_scores;
  T* grad_x;

  GRAPHATTN_DEVICE Vec<T> operator()(int64_t node, int64_t at_in_att) const {
    const int64_t width = op.heads * op.channels, own = at_in_att >= width;
    const int64_t at = at_in_att - own * width, head = at / op.channels;
    const auto grad = [&](int64_t k) {
      return grad_scores[(k * op.incoming.nodes + node) * op.heads + head];
    };
    if (own == 0) {
      Vec<T> sum = Vec<T>::load(grad_x + node * width + at);
      for (int64_t k = 0; k < count; ++k) sum += Vec<T>::load(att + k * width + at) * grad(k);
      sum.store(grad_x + node * width + at);
    }
    return Vec<T>::load(op.x + node * width + at) * grad(own);
  }
};

// A thread per target and vector. Each recomputes its head's weights, which costs less than the
// wait for the features, and so no thread ever waits for another.
template <class T>
struct Attend {
  using A = Acc<T>;

  struct Sum {
    RunningSoftmax<A> softmax;
    Vec<T> weighted{};

    GRAPHATTN_DEVICE void operator+=(const Sum& other) {
      const auto factors = softmax.merge(other.softmax);
      weighted = weighted * factors.old_sum + other.weighted * factors.new_sum;
    }
  };

  struct Source {
    A score, edge_score;
    Vec<T> x;
  };

  Gat<T> op;
  ScoreTerms<const A> scores;
  T* out;
  A *sums, *stats;

  GRAPHATTN_DEVICE int vectors_per_head() const { return op.channels / kLanes<T>; }

  GRAPHATTN_DEVICE Sum reduce(Cell cell, Edges edges) const {
    const int head = cell.column / vectors_per_head();
    const A own_score = term(scores.dst, cell.row, op.heads, head);
    const T* x = op.x + int64_t{cell.column} * kLanes<T>;
    Sum sum;
    edges.for_each(
        [&](Entry entry) {
          return Source{term(scores.src, entry.node, op.heads, head),
                        term(scores.edge, entry.edge, op.heads, head),
                        Vec<T>::load(x + entry.node * op.heads * op.channels)};
        },
        [&](Entry entry, const Source& source) {
          const A z = source.score + own_score + source.edge_score;
          const auto factors = sum.softmax.add(leaky_relu(z, op.slope));
          const A weight = factors.new_sum * op.dropout.template factor<A>(entry.edge, head);
          sum.weighted = sum.weighted * factors.old_sum + source.x * weight;
        });
    return sum;
  }

  GRAPHATTN_DEVICE void finish(Cell cell, const Sum& sum) const {
    const A scale = sum.softmax.scale();
    const int64_t at = int64_t{cell.column} * kLanes<T>;
    const int64_t first = cell.row * op.heads * op.channels;
    const Vec<T> value = sum.weighted * scale;
    (op.bias ? value + Vec<T>::load(op.bias + at) : value).store(out + first + at);
    if (sums) value.store(sums + first + at);
    if (cell.column % vectors_per_head() != 0) return;
    A* own = stats + cell.row * 2 * op.heads + cell.column / vectors_per_head();
    own[0] = sum.softmax.largest;
    own[op.heads] = scale;
  }
};

// All that backward needs of a target's head, side by side for a single load.
template <class A>
struct alignas(16) Target {
  A score, largest, scale;
  A mean_grad;  // The weighted mean of its weights' gradients, which equals grad . sums.
};

template <class T>
struct GatherTargets {
  HeadTeams<T> teams;
  const Acc<T>*scores, *stats, *sums;
  const T* grad;
  Target<Acc<T>>* targets;

  GRAPHATTN_DEVICE void operator()(Cell cell) const {
    const int64_t heads = teams.heads, first = cell.row * heads * teams.channels;
    const int head = teams.head(cell);
    const Acc<T> mean_grad = teams.dot(head, grad + first, sums + first);
    if (teams.team.rank() != 0) return;
    targets[cell.row * heads + head] = {term(scores, cell.row, heads, head),
                                        term(stats, 2 * cell.row, heads, head),
                                        term(stats, 2 * cell.row + 1, heads, head), mean_grad};
  }
};

// A team per source and slice of a head. The first slice also differentiates the scores.
template <class T>
struct AttendBackward {
  using A = Acc<T>;

  struct Sum {
    Vec<T> grad_x;
    A grad_score;

    GRAPHATTN_DEVICE void operator+=(const Sum& other) {
      grad_x += other.grad_x;
      grad_score += other.grad_score;
    }
  };

  struct Fetched {
    Target<A> target;
    A edge_score;
    Vec<T> grad;
  };

  struct Place {
    int head;
    int64_t channel;  // Past the last one, for the spare threads of a team.
  };

  Gat<T> op;
  HeadTeams<T> teams;
  int columns_per_head;
  ScoreTerms<const A> scores;
  const Target<A>* targets;
  const T* grad;
  T* grad_x;
  A *grad_src, *grad_edge;

  GRAPHATTN_DEVICE Place place(Cell cell) const {
    return {cell.column / columns_per_head, int64_t{cell.column % columns_per_head} * kLanes<T>};
  }

  GRAPHATTN_DEVICE Sum reduce(Cell cell, Edges edges) const {
    const int head = place(cell).head;
    const int64_t channel = place(cell).channel, width = op.heads * op.channels;
    const auto own_vector = [&](const T* row) {
      return channel < op.channels ? Vec<T>::load(row + head * op.channels + channel) : Vec<T>{};
    };
    const A own_score = term(scores.src, cell.row, op.heads, head);
    const Vec<T> x = own_vector(op.x + cell.row * width);
    Sum sum{};
    edges.for_each(
        [&](Entry entry) {
          return Fetched{targets[entry.node * op.heads + head],
                         term(scores.edge, entry.edge, op.heads, head),
                         own_vector(grad + entry.node * width)};
        },
        [&](Entry entry, const Fetched& fetched) {
          const Target<A>& target = fetched.target;
          const A z = own_score + target.score + fetched.edge_score;
          const A weight = std::exp(leaky_relu(z, op.slope) - target.largest) * target.scale;
          const A dropped = weight * op.dropout.template factor<A>(entry.edge, head);
          sum.grad_x += fetched.grad * dropped;
          if (channel >= teams.slice()) return;

          const A dot = op.channels <= teams.slice()
                            ? teams.team.sum(fetched.grad.dot(x))
                            : teams.dot(head, grad + entry.node * width, op.x + cell.row * width);
          const A grad_z =
              leaky_relu_backward(dropped * dot - weight * target.mean_grad, z, op.slope);
          sum.grad_score += grad_z;
          if (grad_edge && channel == 0) grad_edge[entry.edge * op.heads + head] = grad_z;
        });
    return sum;
  }

  GRAPHATTN_DEVICE void finish(Cell cell, const Sum& sum) const {
    const auto [head, channel] = place(cell);
    const int64_t at = cell.row * op.heads + head;
    if (channel < op.channels) sum.grad_x.store(grad_x + at * op.channels + channel);
    if (grad_src && channel == 0) grad_src[at] = sum.grad_score;
  }
};

// Sums an [edges, heads] array into each row.
template <class A>
struct SumEdges {
  using Sum = A;

  const A* values;
  int64_t heads;
  A* out;

  GRAPHATTN_DEVICE A reduce(Cell cell, Edges edges) const {
    A sum = 0;
    edges.for_each([&](Entry entry) { return values[entry.edge * heads + cell.column]; },
                   [&](Entry, A value) { sum += value; });
    return sum;
  }

  GRAPHATTN_DEVICE void finish(Cell cell, A sum) const {
    out[cell.row * heads + cell.column] = sum;
  }
};

}  // namespace

template <class T>
void Gat<T>::project(const A* att, int64_t count, A* scores) const {
  const HeadTeams<T> teams(heads, channels);
  for_each_cell(incoming.nodes, teams.columns(),
                Project<T>{teams, x, att, count, incoming.nodes, scores});
}

template <class T>
void Gat<T>::project_backward(const A* att, int64_t count, const A* grad_scores, T* grad_x,
                              A* grad_att) const {
  sum_rows<T>(incoming.nodes, count * heads * channels,
              ProjectBackward<T>{*this, att, count, grad_scores, grad_x}, grad_att);
}

template <class T>
void Gat<T>::forward(ScoreTerms<const A> scores, T* out, A* sums, A* stats) const {
  reduce_rows(incoming, heads * channels / kLanes<T>, Attend<T>{*this, scores, out, sums, stats});
}

template <class T>
void Gat<T>::backward(const Adjacency& outgoing, ScoreTerms<const A> scores, const A* sums,
                      const A* stats, const T* grad, Gradients grads) const {
  const HeadTeams<T> teams(heads, channels);
  const Scratch<Target<A>> targets(incoming.rows * heads);
  for_each_cell(incoming.rows, teams.columns(),
                GatherTargets<T>{teams, scores.dst, stats, sums, grad, targets.data()});
  if (bias) sum_stored_rows<T>(grad, incoming.rows, heads * channels, grads.bias);

  // The targets' gradients go by way of an [edges, heads] array, where atomics would reorder sums.
  const Scratch<A> per_edge(grads.scores.dst && !grads.scores.edge ? incoming.edges * heads : 0);
  A* grad_edge = grads.scores.edge ? grads.scores.edge : per_edge.data();
  const auto per_head = static_cast<int>(ceil_div(channels, teams.slice()) * teams.team.size);
  reduce_rows(outgoing, heads * per_head,
              AttendBackward<T>{*this, teams, per_head, scores, targets.data(), grad, grads.x,
                                grads.scores.src, grad_edge});
  if (grads.scores.dst)
    reduce_rows(incoming, heads, SumEdges<A>{grad_edge, heads, grads.scores.dst});
}

GRAPHATTN_INSTANTIATE(Gat);

}  // namespace graphattn
