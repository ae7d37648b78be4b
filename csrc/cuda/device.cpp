#include "common/device.h"

namespace graphattn::device {

const int kVectorBytes = 16;

void will_fill(void*, int64_t) {}

// Reading structure back would stall the host. `Edges` and `Blocks` clamp what they read instead.
bool uses_every_entry(const Adjacency&) { return false; }
void validate(const Adjacency&) {}
void validate(const Blocks&) {}
void validate_edges_stay_within(const Blocks&, const Adjacency&) {}

}  // namespace graphattn::device
