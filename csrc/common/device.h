// What the device-independent code in ops/ needs from cpu/ or cuda/, besides the kernels.
#pragma once

#include <memory>

#include "common/structure.h"

namespace graphattn::device {

// Kernels move features in vectors of this size; Python pads each head to a whole number of them.
extern const int kVectorBytes;

// Makes a device current for as long as the result lives.
std::shared_ptr<void> select(int index);

// Called on each new output, before a kernel fills it.
void will_fill(void* memory, int64_t bytes);

// Whether it is known, without a wait, that no entry is unused.
bool uses_every_entry(const Adjacency& adjacency);

// Throw on corrupt structure. A GPU cannot without stalling the host; its kernels clamp instead.
void validate(const Adjacency& adjacency);
void validate(const Blocks& blocks);
void validate_edges_stay_within(const Blocks& blocks, const Adjacency& adjacency);

}  // namespace graphattn::device
