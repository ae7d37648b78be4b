#include "common/device.h"

#include <sys/mman.h>

#include <atomic>

#include "cpu/parallel.h"
#include "cpu/simd.h"
#include "ops/call.h"

namespace graphattn::device {

const int kVectorBytes = cpu::kBytes;

std::shared_ptr<void> select(int) { return nullptr; }

// malloc maps large blocks afresh, and a fault per small page then costs more than most kernels do.
void will_fill([[maybe_unused]] void* memory, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  const auto address = reinterpret_cast<uintptr_t>(memory);
  const uintptr_t begin = (address + kHugePage - 1) & -kHugePage,
                  end = (address + bytes) & -kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

bool uses_every_entry(const Adjacency& adjacency) {
  return adjacency.ptr[adjacency.rows] == adjacency.edges;
}

void validate(const Adjacency& adjacency) {
  const int64_t* ptr = adjacency.ptr;
  const int64_t used = ptr[adjacency.rows];
  const bool fits = adjacency.entries ? used <= adjacency.edges : used == adjacency.edges;
  require(ptr[0] == 0 && fits && std::is_sorted(ptr, ptr + adjacency.rows + 1),
          "'ptr' must rise from 0 to the number of entries, ", adjacency.edges);
  if (!adjacency.entries) return;

  std::atomic<bool> valid = true;
  cpu::Schedule::uniform(used, 1).run([&](int64_t, int64_t begin, int64_t end) {
    uint32_t node = 0, edge = 0;  // Unsigned, so that a negative index is too large.
    for (const Entry* entry = adjacency.entries + begin; entry < adjacency.entries + end; ++entry) {
      node = std::max(node, static_cast<uint32_t>(entry->node));
      edge = std::max(edge, static_cast<uint32_t>(entry->edge));
    }
    if (node >= adjacency.nodes || edge >= adjacency.edges || (node | edge) > INT32_MAX) {
      valid = false;
    }
  });
  require<std::out_of_range>(valid, "'entries' holds a node or an edge that does not exist");
}

void validate(const Blocks& blocks) {
  int64_t nodes = 0, pairs = 0;
  for (int64_t graph = 0; graph < blocks.graphs; ++graph) {
    const Block block = blocks[graph];
    require(blocks.ptr[graph] == nodes && blocks.ptr[graph + 1] == nodes + block.size &&
                blocks.pair_ptr[graph] == pairs,
            "'offsets' is inconsistent at graph ", graph);
    nodes += block.size;
    pairs += block.size * block.size;
  }
  require(nodes == blocks.nodes && pairs == blocks.pairs, "'offsets' describes ", nodes,
          " nodes and ", pairs, " pairs, not ", blocks.nodes, " and ", blocks.pairs);
}

void validate_edges_stay_within(const Blocks& blocks, const Adjacency& adjacency) {
  for (int64_t graph = 0; graph < blocks.graphs; ++graph) {
    const int64_t first = blocks.ptr[graph], last = blocks.ptr[graph + 1];
    const auto stays = [&](Entry entry) { return first <= entry.node && entry.node < last; };
    require(std::all_of(adjacency.entries + adjacency.ptr[first],
                        adjacency.entries + adjacency.ptr[last], stays),
            "an edge leaves graph ", graph);
  }
}

}  // namespace graphattn::device
