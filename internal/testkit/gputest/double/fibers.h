// Runs a block's threads as fibers, in the least forgiving order: each runs on until it
// must wait, and a whole wave reaches the barrier before the next starts. Odd blocks go
// backwards. So a missing barrier reads stale or poisoned memory.
#pragma once
#include <sched.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>

#include "module.h"

namespace hipdouble {

constexpr int kMaxThreads = 1024;
constexpr int kPoison = 0xFF;

// Fibers runs one grid at a time.
class Fibers {
 public:
  // run returns false if a block wrote past its dynamic shared memory, or made a misaligned access.
  static bool run(Module &module, const void *args, Index grid, unsigned threads, int shared_bytes, int wave) {
    while (__atomic_test_and_set(module.busy, __ATOMIC_ACQUIRE)) sched_yield();
    module_ = &module, args_ = args, wave_ = wave;
    context_ = {{}, {}, {threads, 1, 1}, grid, barrier, fault, gather};
    *module.context = &context_;
    sound_ = true;
    char *const guard = module.dynamic_shared + shared_bytes;
    Index &block = context_.block;
    for (block.z = 0; block.z < grid.z; block.z++)
      for (block.y = 0; block.y < grid.y; block.y++)
        for (block.x = 0; block.x < grid.x && sound_; block.x++) {
          memset(module.static_shared, kPoison, module.static_shared_end - module.static_shared);
          memset(module.dynamic_shared, kPoison, shared_bytes + kGuardBytes);
          run_block(threads, (block.x + block.y + block.z) % 2);
          sound_ &= std::count(guard, guard + kGuardBytes, char(kPoison)) == kGuardBytes;
        }
    __atomic_clear(module.busy, __ATOMIC_RELEASE);
    return sound_;
  }

 private:
  enum Status { kReady, kAtBarrier, kDone };
  struct Fiber {
    void *resume[5];
    Status status;
    bool started;
  };
  static constexpr int kStackBytes = 256 << 10;

  static void run_block(int threads, bool backwards) {
    const int waves = (threads + wave_ - 1) / wave_;
    for (int t = 0; t < threads; t++) fibers_[t].status = kReady;
    for (bool waiting = true; waiting;) {
      for (int w = 0; w < waves; w++) {
        const int first = (backwards ? waves - 1 - w : w) * wave_;
        run_wave(first, std::min(wave_, threads - first), backwards);
      }
      waiting = false;
      for (int t = 0; t < threads; t++)
        if (fibers_[t].status == kAtBarrier) fibers_[t].status = kReady, waiting = true;
    }
  }

  // Each round takes the wave's lanes to their next gather.
  static void run_wave(int first, int lanes, bool backwards) {
    do {
      gathering_ = false, round_ ^= 1;
      for (int l = 0; l < lanes; l++) {
        context_.thread.x = first + (backwards ? lanes - 1 - l : l);
        if (current().status == kReady) resume();
      }
    } while (gathering_);
  }

  static void barrier() { yield(kAtBarrier); }

  static void fault() {
    sound_ = false;
    current() = {{}, kDone, false};
    jump(scheduler_);
  }

  static const void *gather(const void *mine, int bytes) {
    unsigned char *all = lanes_[round_];
    if (!gathering_) memset(all, kPoison, wave_ * bytes);
    gathering_ = true;
    memcpy(all + context_.thread.x % wave_ * bytes, mine, bytes);
    yield(kReady);
    return all;
  }

  static Fiber &current() { return fibers_[context_.thread.x]; }

  // setcontext makes a system call, so it only starts a fiber. After that they jump.
  [[gnu::noipa]] static void jump(void **to) { __builtin_longjmp(to, 1); }

  [[gnu::noipa]] static void resume() {
    if (__builtin_setjmp(scheduler_)) return;
    if (current().started) jump(current().resume);
    start();
  }

  [[gnu::noipa]] static void yield(Status status) {
    current().status = status;
    if (!__builtin_setjmp(current().resume)) jump(scheduler_);
  }

  [[gnu::noipa]] static void start() {
    static ucontext_t fiber;
    current().started = true;
    getcontext(&fiber);
    fiber.uc_stack.ss_size = kStackBytes;
    fiber.uc_stack.ss_sp = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    // Stacks that start at one offset in their pages would share one set of the cache.
    fiber.uc_stack.ss_size -= context_.thread.x % 64 * 64;
    makecontext(&fiber, serve, 0);
    setcontext(&fiber);
  }

  static void serve() {
    for (;;) {
      module_->entry(args_);
      yield(kDone);
    }
  }

  static inline Module *module_;
  static inline const void *args_;
  static inline Context context_;
  static inline int wave_, round_;
  static inline bool gathering_, sound_;
  static inline void *scheduler_[5];
  static inline Fiber fibers_[kMaxThreads];
  alignas(kLaneBytes) static inline unsigned char lanes_[2][kMaxWave * kLaneBytes];
};

}  // namespace hipdouble
