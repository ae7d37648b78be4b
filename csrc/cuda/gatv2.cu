#include "common/gatv2.h"
#include "cuda/columns.h"
#include "cuda/heads.h"
#include "cuda/rows.h"

namespace graphattn {

using namespace cuda;

namespace {

// One vector of an edge's z, the argument of leaky_relu, and of what follows from it.
template <class T>
struct EdgeVector {
  const Gatv2<T>& op;
  int64_t at;

  GRAPHATTN_DEVICE int64_t width() const { return op.heads * op.channels; }

  template <class Stored>
  GRAPHATTN_DEVICE Vec<T> of(const Stored* rows, int64_t row = 0) const {
    return Vec<T>::load(rows + row * width() + at);
  }

  // `ends` is the sum of the source's and the target's features.
  GRAPHATTN_DEVICE Vec<T> z(Vec<T> ends, int32_t edge) const {
    for (int64_t f = 0; f < op.edge_dim; ++f) {
      ends += of(op.edge_weight, f) * op.edge_attr[edge * op.edge_dim + f];
    }
    return ends;
  }

  GRAPHATTN_DEVICE Vec<T> z(int64_t target, Entry entry) const {
    return z(of(op.x_src, entry.node) + of(op.x_dst, target), entry.edge);
  }

  GRAPHATTN_DEVICE Vec<T> activated(Vec<T> z) const {
    return Vec<T>::make([&](int i) { return leaky_relu(z[i], op.slope); });
  }

  // The gradient of z, but for the factor `att`.
  GRAPHATTN_DEVICE Vec<T> slopes(Vec<T> z, Acc<T> grad) const {
    return Vec<T>::make([&](int i) { return leaky_relu_backward(grad, z[i], op.slope); });
  }

  GRAPHATTN_DEVICE Vec<T> grad_z(int64_t target, Entry entry, const Acc<T>* grad) const {
    return slopes(z(target, entry), grad[entry.edge * op.heads + at / op.channels]) * of(op.att);
  }
};

// A team per edge and head.
template <class T>
struct Score {
  Gatv2<T> op;
  HeadTeams<T> teams;
  Acc<T>* scores;

  GRAPHATTN_DEVICE void operator()(Cell cell, Entry entry) const {
    const int head = teams.head(cell);
    const Acc<T> score = teams.sum(head, [&](int64_t at) {
      const EdgeVector<T> vector{op, at};
      return vector.activated(vector.z(cell.row, entry)).dot(vector.of(op.att));
    });
    if (teams.team.rank() == 0) scores[entry.edge * op.heads + head] = score;
  }
};

// A thread per vector of the nodes at one end of the edges.
template <class T>
struct NodeGradients {
  using A = Acc<T>;

  struct Sum {
    Vec<T> slopes, grad_att;

    GRAPHATTN_DEVICE void operator+=(const Sum& other) {
      slopes += other.slopes;
      grad_att += other.grad_att;
    }
  };

  struct Fetched {
    Vec<T> other;
    A grad;
  };

  Gatv2<T> op;
  const A* grad;
  const T *own, *others;
  T* grad_own;
  A* att_terms;  // Each row's term in the gradient of `att`. Null for one of the two ends.

  GRAPHATTN_DEVICE Sum reduce(Cell cell, Edges edges) const {
    const EdgeVector<T> vector{op, int64_t{cell.column} * kLanes<T>};
    const int64_t head = vector.at / op.channels;
    const Vec<T> mine = vector.of(own, cell.row);
    Sum sum{};
    edges.for_each(
        [&](Entry entry) {
          return Fetched{vector.of(others, entry.node), grad[entry.edge * op.heads + head]};
        },
        [&](Entry entry, const Fetched& fetched) {
          const Vec<T> z = vector.z(mine + fetched.other, entry.edge);
          const Vec<T> slopes = vector.slopes(z, fetched.grad);
          sum += {slopes, slopes * z};
        });
    return sum;
  }

  GRAPHATTN_DEVICE void finish(Cell cell, const Sum& sum) const {
    const EdgeVector<T> vector{op, int64_t{cell.column} * kLanes<T>};
    const int64_t at = cell.row * vector.width() + vector.at;
    (sum.slopes * vector.of(op.att)).store(grad_own + at);
    if (att_terms) sum.grad_att.store(att_terms + at);
  }
};

// A thread per vector and part of the edges, with sums of its own.
template <class T>
struct WeightGradient {
  Gatv2<T> op;
  const Acc<T>* grad;
  int64_t edges_per_part;
  Acc<T>* partials;  // [parts, edge_dim, heads, channels]

  GRAPHATTN_DEVICE void operator()(Cell cell) const {
    const EdgeVector<T> vector{op, int64_t{cell.column} * kLanes<T>};
    const int64_t width = vector.width(), begin = cell.row * edges_per_part;
    Acc<T>* sums = partials + cell.row * op.edge_dim * width + vector.at;
    for (int64_t f = 0; f < op.edge_dim; ++f) Vec<T>{}.store(sums + f * width);
    walk(op.incoming, begin, begin + edges_per_part, [&](int64_t target, Entry entry) {
      const Vec<T> grad_z = vector.grad_z(target, entry, grad);
      for (int64_t f = 0; f < op.edge_dim; ++f) {
        const Vec<T> term = grad_z * op.edge_attr[entry.edge * op.edge_dim + f];
        (Vec<T>::load(sums + f * width) + term).store(sums + f * width);
      }
    });
  }
};

// A team per edge, across all heads.
template <class T>
struct AttributeGradient {
  Gatv2<T> op;
  Team team;
  const Acc<T>* grad;
  Acc<T>* grad_attr;

  GRAPHATTN_DEVICE void operator()(Cell cell, Entry entry) const {
    const int64_t width = op.heads * op.channels;
    for (int64_t first = 0; first < width; first += team.size * kLanes<T>) {
      const EdgeVector<T> vector{op, first + team.rank() * kLanes<T>};
      const bool is_spare = vector.at >= width;
      const Vec<T> grad_z = is_spare ? Vec<T>{} : vector.grad_z(cell.row, entry, grad);
      for (int64_t f = 0; f < op.edge_dim; ++f) {
        const Acc<T> sum = team.sum(is_spare ? 0 : grad_z.dot(vector.of(op.edge_weight, f)));
        if (team.rank() == 0) grad_attr[entry.edge * op.edge_dim + f] += sum;
      }
    }
  }
};

}  // namespace

template <class T>
void Gatv2<T>::forward(A* scores) const {
  const HeadTeams<T> teams(heads, channels);
  for_each_edge(incoming, teams.columns(), Score<T>{*this, teams, scores});
}

template <class T>
void Gatv2<T>::backward(const Adjacency& outgoing, const A* grad, Gradients grads) const {
  const int64_t width = heads * channels, columns = width / kLanes<T>;
  const Scratch<A> att_terms(incoming.rows * width);
  reduce_rows(outgoing, columns, NodeGradients<T>{*this, grad, x_src, x_dst, grads.x_src, nullptr});
  reduce_rows(incoming, columns,
              NodeGradients<T>{*this, grad, x_dst, x_src, grads.x_dst, att_terms.data()});
  sum_stored_rows<T>(att_terms.data(), incoming.rows, width, grads.att);
  if (edge_dim == 0) return;

  const int64_t parts = incoming.rows ? count_parts(incoming.edges / edge_dim + 1, columns) : 0;
  const Scratch<A> partials(parts * edge_dim * width);
  const int64_t edges_per_part = ceil_div(incoming.edges, greater(parts, 1));
  for_each_cell(parts, columns, WeightGradient<T>{*this, grad, edges_per_part, partials.data()});
  sum_parts(partials.data(), parts, edge_dim * width, grads.edge_weight);
  if (!grads.edge_attr) return;

  const Team team = Team::for_items(columns);
  for_each_edge(incoming, team.size, AttributeGradient<T>{*this, team, grad, grads.edge_attr});
}

GRAPHATTN_INSTANTIATE(Gatv2);

}  // namespace graphattn
