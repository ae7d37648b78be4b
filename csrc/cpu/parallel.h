// Threading that is balanced by work instead of by rows, and gives the same bits on every run.
#pragma once

#include <torch/csrc/stable/ops.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "common/structure.h"

namespace graphattn::cpu {

// Calls body(task) for each of `tasks` tasks, on at most `workers` of torch's threads.
template <class Body>
void for_each_task(int64_t tasks, int64_t workers, const Body& body) {
  torch::stable::parallel_for(0, tasks, ceil_div(tasks, workers), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) body(task);
  });
}

// How many threads `work` is worth, in units of about one scalar multiply-add.
inline int64_t workers_for(int64_t work, int64_t limit = INT64_MAX) {
  constexpr int64_t kGrain = 1 << 16;
  return clamp(lesser(work / kGrain, limit), 1, torch::stable::get_num_threads());
}

// A fixed assignment of ranges of rows to workers. Since it does not depend on timing, workers can
// keep private sums that are added in order afterwards, in place of atomics.
class Schedule {
 public:
  // `work_before(row)` is the total work of the earlier rows.
  template <class Work>
  Schedule(int64_t rows, Work work_before, int64_t max_workers = INT64_MAX)
      : workers_(workers_for(work_before(rows), max_workers)) {
    const int64_t count = workers_ == 1 ? 1 : workers_ * kRangesPerWorker;
    const int64_t share = ceil_div(work_before(rows), count);
    for (int64_t begin = 0, end; begin < rows; begin = end) {
      const int64_t start = work_before(begin);
      const auto is_full = [&](int64_t n) { return work_before(begin + n + 2) - start > share; };
      end = begin + 1 + first_where(rows - begin - 1, is_full);
      ranges_.push_back({begin, end, work_before(end) - start, 0});
    }
    const auto is_hub = [&](const Range& range) { return range.work > 2 * share; };
    if (std::any_of(ranges_.begin(), ranges_.end(), is_hub)) {
      assign_heaviest_first();
    } else {
      assign_in_order(work_before(rows));
    }
  }

  static Schedule uniform(int64_t rows, int64_t work_per_row) {
    return {rows, [=](int64_t row) { return row * work_per_row; }};
  }

  // A row costs about as much as two of its edges.
  static Schedule by_edges(const Adjacency& adjacency, int64_t work_per_edge,
                           int64_t max_workers = INT64_MAX) {
    const auto work = [&](int64_t row) { return (adjacency.ptr[row] + 2 * row) * work_per_edge; };
    return {adjacency.rows, work, max_workers};
  }

  static Schedule by_pairs(const Blocks& blocks, int64_t work_per_pair,
                           int64_t max_workers = INT64_MAX) {
    const auto work = [&](int64_t node) {
      if (node == blocks.nodes) return blocks.pairs * work_per_pair;
      const Block block = blocks[blocks.graph_of(node)];
      return block.pair(node - block.first, 0) * work_per_pair;
    };
    return {blocks.nodes, work, max_workers};
  }

  int64_t workers() const { return workers_; }

  // Calls body(worker, begin, end) for each range.
  template <class Body>
  void run(const Body& body) const {
    for_each_task(workers_, workers_, [&](int64_t worker) {
      for (const Range& range : ranges_) {
        if (range.worker == worker) body(worker, range.begin, range.end);
      }
    });
  }

 private:
  static constexpr int64_t kRangesPerWorker = 16;

  struct Range {
    int64_t begin, end, work, worker;
  };

  // As torch's own ops divide rows, so that a worker finds its rows in its own cache.
  void assign_in_order(int64_t total) {
    int64_t done = 0;
    for (Range& range : ranges_) {
      range.worker = (done + range.work / 2) / (total / workers_ + 1);
      done += range.work;
    }
  }

  // Each range goes to the least loaded worker, so a hub's worker gets little else.
  void assign_heaviest_first() {
    std::stable_sort(ranges_.begin(), ranges_.end(),
                     [](const Range& a, const Range& b) { return a.work > b.work; });
    std::vector<int64_t> loads(workers_);
    for (Range& range : ranges_) {
      range.worker = std::min_element(loads.begin(), loads.end()) - loads.begin();
      loads[range.worker] += range.work;
    }
  }

  int64_t workers_;
  std::vector<Range> ranges_;
};

// Calls body(block, first_row, last_row) for each graph's part of the nodes [begin, end).
template <class Body>
void for_each_block(const Blocks& blocks, int64_t begin, int64_t end, Body body) {
  for (int64_t graph = blocks.graph_of(begin); begin < end; ++graph) {
    const Block block = blocks[graph];
    const int64_t last = lesser(end, block.first + block.size);
    if (last > begin) body(block, begin - block.first, last - block.first);
    begin = last;
  }
}

// One zeroed array per worker.
template <class T>
class PrivateSums {
 public:
  PrivateSums(const Schedule& schedule, int64_t size)
      : workers_(schedule.workers()),
        size_(size),
        stride_(size + kCacheLinePadding),
        values_(new T[workers_ * stride_]) {
    // A worker zeroes its own array, which would otherwise start out in another core's cache.
    for_each_task(workers_, workers_for(8 * workers_ * size),
                  [&](int64_t worker) { std::fill_n((*this)[worker], size, 0); });
  }

  T* operator[](int64_t worker) { return values_.get() + worker * stride_; }

  void sum_into(T* out) {
    Schedule::uniform(size_, 4 * workers_).run([&](int64_t, int64_t begin, int64_t end) {
      std::copy((*this)[0] + begin, (*this)[0] + end, out + begin);
      for (int64_t worker = 1; worker < workers_; ++worker) {
        const T* values = (*this)[worker];
        for (int64_t k = begin; k < end; ++k) out[k] += values[k];
      }
    });
  }

 private:
  static constexpr int64_t kCacheLinePadding = 1024 / sizeof(T);  // Prefetchers run ahead, too.

  int64_t workers_, size_, stride_;
  std::unique_ptr<T[]> values_;
};

}  // namespace graphattn::cpu
