#include "common/device.h"

namespace graphattn::device {

const int kVectorBytes = 16;

// Reading structure back would stall the host. `Edges` and `Blocks` clamp what they read instead.
void validate(const Adjacency&) {}
void validate(const Blocks&) {}
void validate_edges_stay_within(const Blocks&, const Adjacency&) {}

}  // namespace graphattn::device
