#include "common/attention.h"

#include "cpu/matmul.h"
#include "cpu/parallel.h"

namespace graphattn {

using namespace cpu;

namespace {

constexpr int64_t kQueryBatch = 16;

// Attention for one vector of heads in one graph, a batch of queries at a time.
template <class T>
class Pass {
 public:
  using Op = Attention<T>;

  explicit Pass(const Op& op) : op_(op), channels_(op.channels), heads_(op.heads) {}

  void select(Block block, int64_t first_head, int lanes) {
    block_ = block;
    head_ = first_head;
    lanes_ = lanes;
    keys_ = gather(key_buffer_, op_.qkv + op_.offset(block.first, Op::kKey), 3, block.size);
    values_ = gather(value_buffer_, op_.qkv + op_.offset(block.first, Op::kValue), 3, block.size);
  }

  void forward(int64_t first_row, int64_t rows, T* out, T* stats) {
    const int64_t size = block_.size, node = block_.first + first_row;
    const Matrix<T> weights = logits(first_row, rows);
    const Matrix<T> sums = result_buffer_.shaped(rows, channels_);
    Vec<T> scales[kQueryBatch];
    for (int64_t i = 0; i < rows; ++i) {
      Vec<T>* row = &weights(i, 0);
      Vec<T> largest = lowest<T>(), sum{};
      for (int64_t j = 0; j < size; ++j) largest = max(largest, row[j]);
      for (int64_t j = 0; j < size; ++j) {
        const Vec<T> weight = exp_nonpositive(row[j] - largest);
        sum += weight;
        row[j] = drop<T>(op_.dropout, block_.pair(first_row + i, j), head_, weight);
      }
      scales[i] = 1 / (sum + kSoftmaxEpsilon);
      put(stats, 2 * (node + i), largest);
      put(stats, 2 * (node + i) + 1, scales[i]);
    }
    multiply(sums, Write::kAssign, weights, values_, rows, size, channels_);
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t c = 0; c < channels_; ++c)
        put(out, (node + i) * channels_ + c, sums(i, c) * scales[i]);
    }
  }

  // `grad_kv` is [size, 2 * channels]: the gradients of keys and values so far.
  void backward(int64_t first_row, int64_t rows, const T* out, const T* stats, const T* grad,
                T* grad_qkv, T* grad_bias, Matrix<T> grad_kv) {
    const int64_t size = block_.size, node = block_.first + first_row;
    const Matrix<T> weights = logits(first_row, rows);
    const Matrix<T> grads = gather(grad_buffer_, grad + node * channels_ * heads_, 1, rows);
    const Matrix<T> grad_logits = grad_logit_buffer_.shaped(rows, size);
    multiply(grad_logits, Write::kAssign, grads, values_.transposed(), rows, channels_, size);
    for (int64_t i = 0; i < rows; ++i) {
      const Vec<T> largest = get(stats, 2 * (node + i)), scale = get(stats, 2 * (node + i) + 1);
      Vec<T> mean_grad{};
      for (int64_t c = 0; c < channels_; ++c)
        mean_grad += grads(i, c) * get(out, (node + i) * channels_ + c);
      Vec<T>*row = &weights(i, 0), *grad_row = &grad_logits(i, 0);
      for (int64_t j = 0; j < size; ++j) {
        const int64_t pair = block_.pair(first_row + i, j);
        const Vec<T> weight = exp_nonpositive(row[j] - largest) * scale;
        row[j] = drop<T>(op_.dropout, pair, head_, weight);
        grad_row[j] = row[j] * grad_row[j] - weight * mean_grad;
        if (grad_bias) put(grad_bias, pair, grad_row[j]);
      }
    }
    const Matrix<T> grad_queries = result_buffer_.shaped(rows, channels_);
    multiply(grad_queries, Write::kAssign, grad_logits, keys_, rows, size, channels_);
    multiply(grad_kv, Write::kAdd, grad_logits.transposed(), queries_, size, rows, channels_);
    multiply(grad_kv.from(0, channels_), Write::kAdd, weights.transposed(), grads, size, rows,
             channels_);
    for (int64_t i = 0; i < rows; ++i) {
      T* target = grad_qkv + op_.offset(node + i, Op::kQuery);
      for (int64_t c = 0; c < channels_; ++c) put(target, c, grad_queries(i, c) * op_.scale);
    }
  }

 private:
  // Row `index` of an array whose last dimension is the heads.
  Vec<T> get(const T* values, int64_t index) const {
    return load(values + index * heads_ + head_, lanes_);
  }
  void put(T* values, int64_t index, Vec<T> vector) const {
    store(values + index * heads_ + head_, vector, lanes_);
  }

  // Copies [rows, channels] out of an array in which each node has `parts` such rows.
  Matrix<T> gather(MatrixBuffer<T>& buffer, const T* source, int64_t parts, int64_t rows,
                   T factor = 1) const {
    const Matrix<T> matrix = buffer.shaped(rows, channels_);
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t c = 0; c < channels_; ++c)
        matrix(i, c) = get(source, i * parts * channels_ + c) * factor;
    }
    return matrix;
  }

  Matrix<T> logits(int64_t first_row, int64_t rows) {
    const int64_t size = block_.size;
    const T* first_query = op_.qkv + op_.offset(block_.first + first_row, Op::kQuery);
    queries_ = gather(query_buffer_, first_query, 3, rows, op_.scale);
    const Matrix<T> result = logit_buffer_.shaped(rows, size);
    for (int64_t k = 0; op_.bias && k < rows * size; ++k) {
      result.data[k] = get(op_.bias, block_.pair(first_row, k));
    }
    multiply(result, op_.bias ? Write::kAdd : Write::kAssign, queries_, keys_.transposed(), rows,
             channels_, size);
    return result;
  }

  const Op& op_;
  const int64_t channels_, heads_;
  Block block_{};
  int64_t head_ = 0;
  int lanes_ = 0;
  Matrix<T> queries_{}, keys_{}, values_{};
  MatrixBuffer<T> query_buffer_, key_buffer_, value_buffer_, grad_buffer_, result_buffer_;
  MatrixBuffer<T> logit_buffer_, grad_logit_buffer_;
};

// The gradients of one graph's keys and values, from some of its queries.
template <class T>
struct KeyValueSums {
  Block block;
  int64_t first_head;
  int lanes;
  MatrixBuffer<T> buffer;

  void write(const Attention<T>& op, T* grad_qkv, Write mode) {
    const Matrix<T> sums = buffer.shaped(block.size, 2 * op.channels);
    for (int64_t j = 0; j < block.size; ++j) {
      T* target = grad_qkv + op.offset(block.first + j, Attention<T>::kKey) + first_head;
      for (int64_t c = 0; c < 2 * op.channels; ++c, target += op.heads) {
        store(target, mode == Write::kAdd ? load(target, lanes) + sums(j, c) : sums(j, c), lanes);
      }
    }
  }
};

}  // namespace

template <class T>
void Attention<T>::forward(T* out, A* stats) const {
  Schedule::by_pairs(blocks, 2 * channels * heads).run([&](int64_t, int64_t begin, int64_t end) {
    Pass<T> pass(*this);
    for_each_block(blocks, begin, end, [&](Block block, int64_t first, int64_t last) {
      for_each_vector<T>(heads, [&](int64_t head, int lanes) {
        pass.select(block, head, lanes);
        for (int64_t row = first; row < last; row += kQueryBatch) {
          pass.forward(row, lesser(kQueryBatch, last - row), out, stats);
        }
      });
    });
  });
}

template <class T>
void Attention<T>::backward(const T* out, const A* stats, const T* grad, T* grad_qkv,
                            A* grad_bias) const {
  const auto schedule = Schedule::by_pairs(blocks, 5 * channels * heads);
  // A graph can be split between workers. Its first part writes, and the others are added last.
  std::vector<std::vector<KeyValueSums<T>>> later_parts(schedule.workers());
  schedule.run([&](int64_t worker, int64_t begin, int64_t end) {
    Pass<T> pass(*this);
    MatrixBuffer<T> buffer;
    for_each_block(blocks, begin, end, [&](Block block, int64_t first, int64_t last) {
      for_each_vector<T>(heads, [&](int64_t head, int lanes) {
        KeyValueSums<T> sums{block, head, lanes, std::move(buffer)};
        const Matrix<T> grad_kv = sums.buffer.zeros(block.size, 2 * channels);
        pass.select(block, head, lanes);
        for (int64_t row = first; row < last; row += kQueryBatch) {
          pass.backward(row, lesser(kQueryBatch, last - row), out, stats, grad, grad_qkv, grad_bias,
                        grad_kv);
        }
        if (first > 0) return later_parts[worker].push_back(std::move(sums));
        sums.write(*this, grad_qkv, Write::kAssign);
        buffer = std::move(sums.buffer);
      });
    });
  });
  for (auto& parts : later_parts) {
    for (KeyValueSums<T>& sums : parts) sums.write(*this, grad_qkv, Write::kAdd);
  }
}

GRAPHATTN_INSTANTIATE(Attention);

}  // namespace graphattn
