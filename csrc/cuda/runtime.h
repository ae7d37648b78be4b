// What the kernels' host code borrows from torch, kept out of nvcc's sight to compile quickly.
#pragma once

#include <cstdint>
#include <memory>

namespace graphattn::cuda {

void* current_stream();

// From torch's caching allocator: safe to free once the last kernel that uses it is queued.
std::shared_ptr<void> allocate(int64_t bytes);

// An uninitialised array on the current device.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t size) : memory_(size > 0 ? allocate(size * sizeof(T)) : nullptr) {}
  T* data() const { return static_cast<T*>(memory_.get()); }

 private:
  std::shared_ptr<void> memory_;
};

}  // namespace graphattn::cuda
