// Runs one block at a time, each thread a fiber. The first thread that can run always does, and for
// as long as it can: the order least like a real warp's, so that a missing barrier changes results.
// EMULATOR_ORDER=reverse starts from the last block and the last thread.
#include <sanitizer/asan_interface.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "cuda/launch.h"

constexpr size_t kSharedBytes = 48 * 1024;  // What every GPU grants without being asked.

dim3 threadIdx, blockIdx;
uint4 graphattn::cuda::dynamic_shared[kSharedBytes / sizeof(uint4)];

// swapcontext makes a system call each time, and the tests switch a hundred million times.
extern "C" void switch_stack(void** saved, void* next);
asm(R"(
  .pushsection .text
switch_stack:
  push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx
  ret
  .popsection
)");

namespace {

using graphattn::cuda::kThreads;
using graphattn::cuda::kWarp;

enum class State { kReady, kAtBlockBarrier, kAtWarpBarrier, kDone };

struct Thread {
  State state;
  unsigned members;  // Of the warp barrier that it waits at.
  uint64_t offered;  // To a shuffle.
  void* stack_pointer;
  alignas(16) void* stack[16 * 1024];
};

const bool reverse = std::string_view(getenv("EMULATOR_ORDER") ?: "") == "reverse";
Thread threads[kThreads];
void* scheduler;
const std::function<void()>* kernel;
int first_ready;  // No thread before this place in the order can run.

int in_order(int place, int count) { return reverse ? count - 1 - place : place; }

void require(bool condition, const char* fault) {
  if (condition) return;
  fprintf(stderr, "emulator: %s (block %u, thread %u)\n", fault, blockIdx.x, threadIdx.x);
  abort();
}

void wake(int thread) {
  threads[thread].state = State::kReady;
  first_ready = graphattn::lesser(first_ready, in_order(thread, kThreads));
}

void wait(State state) {
  threads[threadIdx.x].state = state;
  switch_stack(&threads[threadIdx.x].stack_pointer, scheduler);
}

void fiber() {
  for (;;) {
    (*kernel)();
    wait(State::kDone);
  }
}

void start_fiber(Thread& thread) {
  constexpr int kSavedRegisters = 6;
  void** entry = std::end(thread.stack) - 2;  // Aligned as if `fiber` had been called.
  *entry = reinterpret_cast<void*>(&fiber);
  thread.stack_pointer = entry - kSavedRegisters;
}

bool all_are(State state) {
  for (const Thread& thread : threads) {
    if (thread.state != state) return false;
  }
  return true;
}

void run_block() {
  do {
    for (int thread = 0; thread < kThreads; ++thread) wake(thread);
    while (first_ready < kThreads) {
      threadIdx.x = in_order(first_ready++, kThreads);
      Thread& thread = threads[threadIdx.x];
      if (!thread.stack_pointer) start_fiber(thread);
      if (thread.state == State::kReady) switch_stack(&scheduler, thread.stack_pointer);
    }
  } while (all_are(State::kAtBlockBarrier));
  require(all_are(State::kDone), "some threads wait at a barrier that others never reach");
}

}  // namespace

void __syncthreads() { wait(State::kAtBlockBarrier); }

void __syncwarp(unsigned members) {
  const int lane = threadIdx.x % kWarp, first = threadIdx.x - lane;
  require(members >> lane & 1, "a thread is not in its own mask");
  threads[threadIdx.x].members = members;
  for (unsigned rest = members & ~(1u << lane); rest; rest &= rest - 1) {
    const Thread& other = threads[first + __builtin_ctz(rest)];
    if (other.state != State::kAtWarpBarrier || other.members != members) {
      return wait(State::kAtWarpBarrier);
    }
  }
  for (unsigned rest = members; rest; rest &= rest - 1) wake(first + __builtin_ctz(rest));
  wait(State::kReady);
}

uint64_t emulator::shuffle_xor(unsigned members, uint64_t bits, int distance) {
  const unsigned source = threadIdx.x ^ distance;
  require(distance < kWarp && members >> source % kWarp & 1, "a shuffle reads outside its mask");
  threads[threadIdx.x].offered = bits;
  __syncwarp(members);
  bits = threads[source].offered;
  __syncwarp(members);
  return bits;
}

cudaError_t emulator::run(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  const size_t bytes = config.dynamicSmemBytes;
  if (config.gridDim.x == 0 || config.blockDim.x != kThreads || bytes > kSharedBytes) {
    return cudaErrorInvalidConfiguration;
  }
  ASAN_POISON_MEMORY_REGION(graphattn::cuda::dynamic_shared, kSharedBytes);
  ASAN_UNPOISON_MEMORY_REGION(graphattn::cuda::dynamic_shared, bytes);
  kernel = &thread;
  for (unsigned place = 0; place < config.gridDim.x; ++place) {
    blockIdx.x = in_order(place, config.gridDim.x);
    memset(graphattn::cuda::dynamic_shared, 0xFF, bytes);  // NaN, or an index of -1.
    run_block();
  }
  return cudaSuccess;
}
