// What the double's runtime and a kernel compiled for the host know of each other.
#pragma once

namespace hipdouble {

constexpr int kMaxWave = 64;
constexpr int kLaneBytes = 128;  // the most that a lane hands to a collective
constexpr int kLdsBytes = 64 << 10;
constexpr int kGuardBytes = 256;  // after dynamic shared memory

struct Index {
  unsigned x, y, z;
};

// Context is what the running thread sees of its launch.
struct Context {
  Index thread, block, block_size, grid_size;
  void (*barrier)();
  // fault ends the launch with an error, and does not return.
  void (*fault)();
  // gather waits for the wave, and returns what each of its lanes passed, bytes apart.
  const void *(*gather)(const void *mine, int bytes);
};

// Module is the symbol that a library exports for each of its kernels.
struct Module {
  void (*entry)(const void *args);
  int args_size, max_threads;
  Context **context;
  char *static_shared, *static_shared_end, *dynamic_shared;
  bool *busy;  // copies of the double in one process share a library
};

}  // namespace hipdouble
