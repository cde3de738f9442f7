// HIP's kernel language for the host compiler. Like hiprtc, it offers no headers.
//
// A source can tell which target is played from AMD's own macros, such as __gfx90a__,
// __GFX9__ and __AMDGCN_WAVEFRONT_SIZE, and that it is the double from HIP_DOUBLE.
#pragma once
#include "module.h"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
// One block runs at a time. Static shared memory is all of a module's .bss, which the
// runtime fills with NaN before each block.
#define __shared__ static

extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

typedef __SIZE_TYPE__ size_t;

namespace hipdouble {

__attribute__((section(".data"))) static Context *context;
__attribute__((section(".data"))) static bool busy;
__attribute__((section(".data"), aligned(256)))
char dynamic_shared[kLdsBytes + kGuardBytes] asm("hipdouble_dynamic_shared");

constexpr int kWave = __AMDGCN_WAVEFRONT_SIZE;

inline int lane() { return context->thread.x % kWave; }

// gather is the hook for whatever a wave does together. Every lane calls it with its
// own value, and gets the values of all kWave lanes, which stay valid until its next
// gather or barrier. A lane that does not take part gives NaN.
template <typename T>
const T *gather(const T &mine) {
  static_assert(sizeof(T) <= kLaneBytes && alignof(T) <= kLaneBytes);
  return static_cast<const T *>(context->gather(&mine, sizeof(T)));
}

template <typename Args, void (*Kernel)(Args)>
void enter(const void *args) {
  Kernel(*static_cast<const Args *>(args));
}

template <auto Kernel, typename Args>
constexpr Module describe(void (*)(Args), int max_threads) {
  return {enter<Args, Kernel>, sizeof(Args), max_threads, &context, __bss_start, _end, dynamic_shared, &busy};
}

}  // namespace hipdouble

// -fsanitize=alignment calls this on a misaligned access.
extern "C" void __ubsan_handle_type_mismatch_v1_abort(void *, void *) { hipdouble::context->fault(); }

#define threadIdx (hipdouble::context->thread)
#define blockIdx (hipdouble::context->block)
#define blockDim (hipdouble::context->block_size)
#define gridDim (hipdouble::context->grid_size)

constexpr int warpSize = hipdouble::kWave;

inline void __syncthreads() { hipdouble::context->barrier(); }
inline void __threadfence() {}

template <typename T>
T __shfl(T value, int from, int width = warpSize) {
  return hipdouble::gather(value)[((hipdouble::lane() & -width) + (from & (width - 1))) % warpSize];
}

template <typename T>
T __shfl_xor(T value, int mask, int width = warpSize) {
  const int lane = hipdouble::lane(), from = lane ^ mask;
  return hipdouble::gather(value)[from < (lane & -width) + width ? from % warpSize : lane];
}

template <typename T>
T __shfl_down(T value, unsigned delta, int width = warpSize) {
  const int lane = hipdouble::lane();
  return hipdouble::gather(value)[(lane % width + delta < width ? lane + delta : lane) % warpSize];
}

template <typename T>
T __shfl_up(T value, unsigned delta, int width = warpSize) {
  const int lane = hipdouble::lane();
  return hipdouble::gather(value)[lane % width >= delta ? lane - delta : lane];
}

// Threads give way only at a barrier or a gather, so plain arithmetic is atomic.
template <typename T, typename U>
T atomicAdd(T *address, U value) {
  const T old = *address;
  *address = old + value;
  return old;
}

template <typename T, typename U>
auto min(T a, U b) { return b < a ? b : a; }
template <typename T, typename U>
auto max(T a, U b) { return a < b ? b : a; }

inline float sqrt(float a) { return __builtin_sqrtf(a); }
inline double sqrt(double a) { return __builtin_sqrt(a); }
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }

#include "builtins.h"
