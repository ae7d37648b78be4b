#include "common/attention.h"
#include "cuda/running_softmax.h"
#include "cuda/tiles.h"

namespace graphattn {

using namespace cuda;

namespace {

template <class T>
struct Inputs : Attention<T> {
  using A = Acc<T>;
  using Part = typename Attention<T>::Part;

  // One part of `qkv` or of its gradient.
  template <class U>
  GRAPHATTN_DEVICE PerNode<U> part_of(U* data, Part part) const {
    return {data + this->offset(0, part), this->offset(1, this->kQuery)};
  }
  GRAPHATTN_DEVICE PerNode<const T> part(Part part) const { return part_of(this->qkv, part); }

  template <class U>
  GRAPHATTN_DEVICE PerNode<U> like_out(U* data) const {
    return {data, this->channels * this->heads};
  }

  GRAPHATTN_DEVICE A logit(A dot, int64_t pair, int head) const {
    return dot * this->scale + (this->bias ? this->bias[pair * this->heads + head] : 0);
  }
};

template <class T>
GRAPHATTN_KERNEL attend(Inputs<T> op, Tiling tiling, T* out, Acc<T>* stats) {
  using A = Acc<T>;
  const Tiler<A> tiler(tiling);
  const auto query = tiler.load(op.part(op.kQuery));
  typename Tiler<A>::Registers sum{};
  RunningSoftmax<A> softmax;
  tiler.for_each_node(
      op.part(op.kKey), op.part(op.kValue), [&](int64_t other, const A* key, const A* value) {
        const int64_t pair = tiler.graph.pair(tiler.row, other);
        const auto factors = softmax.add(op.logit(tiler.dot(query, key), pair, tiler.head));
        const A weight = factors.new_sum * op.dropout.template factor<A>(pair, tiler.head);
        tiler.add(sum, value, weight, factors.old_sum);
      });
  tiler.store(op.like_out(out), sum, softmax.scale());
  if (!tiler.is_leader()) return;
  stats[2 * tiler.node() * op.heads + tiler.head] = softmax.largest;
  stats[(2 * tiler.node() + 1) * op.heads + tiler.head] = softmax.scale();
}

// Backward visits each pair twice, from its query and from its key, so that no sum is shared.
template <class T>
struct Backward : Inputs<T> {
  using A = Acc<T>;

  struct Pair {
    A dropped_weight, grad_logit;
  };

  const T *out, *grad;
  const A* stats;
  T* grad_qkv;
  A* grad_bias;
  A* mean_grads;  // [nodes, heads]: grad . out, which the queries' pass leaves for the keys'.

  GRAPHATTN_DEVICE Pair differentiate(int64_t query_node, int64_t pair, int head, A query_dot_key,
                                      A grad_dot_value, A mean_grad) const {
    const A* own = stats + 2 * query_node * this->heads + head;
    const A weight = std::exp(this->logit(query_dot_key, pair, head) - own[0]) * own[this->heads];
    const A dropped = weight * this->dropout.template factor<A>(pair, head);
    return {dropped, dropped * grad_dot_value - weight * mean_grad};
  }
};

template <class T>
GRAPHATTN_KERNEL differentiate_queries(Backward<T> op, Tiling tiling) {
  using A = Acc<T>;
  const Tiler<A> tiler(tiling);
  const auto query = tiler.load(op.part(op.kQuery)), grad = tiler.load(op.like_out(op.grad));
  const A mean_grad = tiler.dot(grad, tiler.load(op.like_out(op.out)));
  typename Tiler<A>::Registers sum{};
  tiler.for_each_node(
      op.part(op.kKey), op.part(op.kValue), [&](int64_t other, const A* key, const A* value) {
        const int64_t pair = tiler.graph.pair(tiler.row, other);
        const A query_dot_key = tiler.dot(query, key), grad_dot_value = tiler.dot(grad, value);
        const auto result = op.differentiate(tiler.node(), pair, tiler.head, query_dot_key,
                                             grad_dot_value, mean_grad);
        tiler.add(sum, key, result.grad_logit);
        if (op.grad_bias && tiler.is_leader()) {
          op.grad_bias[pair * op.heads + tiler.head] = result.grad_logit;
        }
      });
  tiler.store(op.part_of(op.grad_qkv, op.kQuery), sum, op.scale);
  if (tiler.is_leader()) op.mean_grads[tiler.node() * op.heads + tiler.head] = mean_grad;
}

template <class T>
GRAPHATTN_KERNEL differentiate_keys(Backward<T> op, Tiling tiling) {
  using A = Acc<T>;
  const Tiler<A> tiler(tiling);
  const auto key = tiler.load(op.part(op.kKey)), value = tiler.load(op.part(op.kValue));
  typename Tiler<A>::Registers grad_key{}, grad_value{};
  tiler.for_each_node(
      op.part(op.kQuery), op.like_out(op.grad), [&](int64_t other, const A* query, const A* grad) {
        const int64_t node = tiler.graph.first + other;
        const A query_dot_key = tiler.dot(key, query), grad_dot_value = tiler.dot(value, grad);
        const auto result =
            op.differentiate(node, tiler.graph.pair(other, tiler.row), tiler.head, query_dot_key,
                             grad_dot_value, op.mean_grads[node * op.heads + tiler.head]);
        tiler.add(grad_key, query, result.grad_logit);
        tiler.add(grad_value, grad, result.dropped_weight);
      });
  tiler.store(op.part_of(op.grad_qkv, op.kKey), grad_key, op.scale);
  tiler.store(op.part_of(op.grad_qkv, op.kValue), grad_value);
}

}  // namespace

template <class T>
void Attention<T>::forward(T* out, A* stats) const {
  const Tiling tiling(blocks, heads, channels, sizeof(A));
  launch(attend<T>, tiling.grid(), tiling.shared_bytes, Inputs<T>{*this}, tiling, out, stats);
}

template <class T>
void Attention<T>::backward(const T* out, const A* stats, const T* grad, T* grad_qkv,
                            A* grad_bias) const {
  const Tiling tiling(blocks, heads, channels, sizeof(A));
  const Scratch<A> mean_grads(blocks.nodes * heads);
  const Backward<T> op{{*this}, out, grad, stats, grad_qkv, grad_bias, mean_grads.data()};
  launch(differentiate_queries<T>, tiling.grid(), tiling.shared_bytes, op, tiling);
  launch(differentiate_keys<T>, tiling.grid(), tiling.shared_bytes, op, tiling);
}

GRAPHATTN_INSTANTIATE(Attention);

}  // namespace graphattn
