// How attention divides its work. A block takes some nodes of one graph and a few heads, and a team
// keeps one node's head in registers. The graph's other nodes pass through shared memory, a tile at
// a time; a molecule fits in one.
#pragma once

#include "common/structure.h"
#include "cuda/team.h"

namespace graphattn::cuda {

constexpr int kMaxChannelsPerThread = 16;

struct Tiling {
  static constexpr int64_t kMaxHeads = 8, kMaxSharedBytes = 32 * 1024;

  Blocks blocks;
  int heads, channels;
  Team team;
  int own_channels;  // Of a thread: its rank, and every team.size-th after that.
  int block_heads, head_groups;
  int columns, rows;  // Of a block's threads.
  int tile_nodes;
  size_t shared_bytes;

  Tiling(const Blocks& blocks, int64_t heads, int64_t channels, size_t scalar_bytes)
      : blocks(blocks),
        heads(heads),
        channels(channels),
        team(Team::for_items(ceil_div(channels, kMaxChannelsPerThread))),
        own_channels(ceil_div(channels, team.size)),
        block_heads(Team::for_items(lesser(heads, lesser(kMaxHeads, kWarp / team.size))).size),
        head_groups(ceil_div(heads, block_heads)),
        columns(block_heads * team.size),
        rows(kThreads / columns) {
    if (own_channels > kMaxChannelsPerThread) {
      throw std::invalid_argument("attention on CUDA takes heads of at most 512 channels");
    }
    const int64_t node_bytes = 2 * own_channels * columns * scalar_bytes;
    tile_nodes = static_cast<int>(kMaxSharedBytes / node_bytes);
    shared_bytes = tile_nodes * node_bytes;
  }

  // Each graph gets one block more than it may need, so that the host need not know their sizes.
  GRAPHATTN_DEVICE int64_t first_slot(int64_t graph) const {
    return blocks.ptr[graph] / rows + graph;
  }
  int64_t grid() const {
    return blocks.nodes ? (blocks.nodes / rows + blocks.graphs) * head_groups : 0;
  }
};

// An array of [channels, heads] per node, with nodes `stride` apart.
template <class T>
struct PerNode {
  T* data;
  int64_t stride;
};

// One thread's view of a Tiling.
template <class A>
class Tiler {
 public:
  struct Registers {
    A values[kMaxChannelsPerThread];
  };

  // A node of the tile, offset to this thread's column.
  using Shared = const A*;

  Block graph;
  int64_t row;  // Within the graph.
  int head;

  GRAPHATTN_DEVICE explicit Tiler(const Tiling& tiling) : tiling_(tiling) {
    const int64_t slot = blockIdx.x / tiling.head_groups;
    const int64_t index = first_where(tiling.blocks.graphs - 1,
                                      [&](int64_t k) { return tiling.first_slot(k + 1) > slot; });
    const int64_t first_row = (slot - tiling.first_slot(index)) * tiling.rows;
    graph = tiling.blocks[index];
    if (first_row < 0 || first_row >= graph.size) graph.size = 0;
    row = greater(first_row, 0) + threadIdx.x / tiling.columns;
    head = blockIdx.x % tiling.head_groups * tiling.block_heads + column() / tiling.team.size;
  }

  // Spare threads only help to fill the tiles.
  GRAPHATTN_DEVICE bool is_active() const { return row < graph.size && head < tiling_.heads; }
  GRAPHATTN_DEVICE bool is_leader() const { return is_active() && tiling_.team.rank() == 0; }
  GRAPHATTN_DEVICE int64_t node() const { return graph.first + row; }

  template <class T>
  GRAPHATTN_DEVICE Registers load(PerNode<const T> array, A factor = 1) const {
    Registers result{};
    if (is_active()) each([&](int i) { result.values[i] = read(array, node(), i) * factor; });
    return result;
  }

  template <class T>
  GRAPHATTN_DEVICE void store(PerNode<T> array, const Registers& source, A factor = 1) const {
    each([&](int i) {
      if (is_active() && channel(i) < tiling_.channels) {
        array.data[offset(array, node(), i)] = static_cast<T>(source.values[i] * factor);
      }
    });
  }

  GRAPHATTN_DEVICE A dot(const Registers& a, const Registers& b) const {
    A sum = 0;
    each([&](int i) { sum += a.values[i] * b.values[i]; });
    return tiling_.team.sum(sum);
  }

  GRAPHATTN_DEVICE A dot(const Registers& a, Shared b) const {
    A sum = 0;
    each([&](int i) { sum += a.values[i] * b[i * tiling_.columns]; });
    return tiling_.team.sum(sum);
  }

  // sum = sum * keep + values * factor
  GRAPHATTN_DEVICE void add(Registers& sum, Shared values, A factor, A keep = 1) const {
    each([&](int i) {
      sum.values[i] = sum.values[i] * keep + values[i * tiling_.columns] * factor;
    });
  }

  // Calls body(other, its part of `a`, its part of `b`) for each node of the graph. Every thread of
  // the block must call this.
  template <class T, class Body>
  GRAPHATTN_DEVICE void for_each_node(PerNode<const T> a, PerNode<const T> b, Body body) const {
    const int part = tiling_.own_channels * tiling_.columns;
    A* tile = shared_memory<A>() + column();
    for (int64_t first = 0; first < graph.size; first += tiling_.tile_nodes) {
      const int count = static_cast<int>(lesser(tiling_.tile_nodes, graph.size - first));
      __syncthreads();  // The last tile has been used.
      for (int k = threadIdx.x / tiling_.columns; k < count; k += tiling_.rows) {
        for (int i = 0; head < tiling_.heads && i < tiling_.own_channels; ++i) {
          tile[2 * k * part + i * tiling_.columns] = read(a, graph.first + first + k, i);
          tile[(2 * k + 1) * part + i * tiling_.columns] = read(b, graph.first + first + k, i);
        }
      }
      __syncthreads();  // This one is full.
      for (int k = 0; is_active() && k < count; ++k) {
        body(first + k, tile + 2 * k * part, tile + (2 * k + 1) * part);
      }
    }
  }

 private:
  GRAPHATTN_DEVICE int column() const { return threadIdx.x & (tiling_.columns - 1); }
  GRAPHATTN_DEVICE int channel(int i) const { return i * tiling_.team.size + tiling_.team.rank(); }

  template <class T>
  GRAPHATTN_DEVICE int64_t offset(PerNode<T> array, int64_t node, int i) const {
    return node * array.stride + int64_t{channel(i)} * tiling_.heads + head;
  }

  template <class T>
  GRAPHATTN_DEVICE A read(PerNode<const T> array, int64_t node, int i) const {
    return channel(i) < tiling_.channels ? static_cast<A>(array.data[offset(array, node, i)]) : 0;
  }

  // Unrolled, so that Registers stay in registers.
  template <class Body>
  GRAPHATTN_DEVICE void each(Body body) const {
#pragma unroll
    for (int i = 0; i < kMaxChannelsPerThread; ++i) {
      if (i < tiling_.own_channels) body(i);
    }
  }

  const Tiling& tiling_;
};

}  // namespace graphattn::cuda
