// What differs between AMD's and NVIDIA's compilers. Neither has headers.

#define DEVICE __device__ __forceinline__

typedef long long int64;
typedef REAL Real;

extern __shared__ __attribute__((aligned(16))) char sharedMemory[];

// Each vendor defines these in the way that suits its compiler:
//
//   Guard, guard(valid)            a condition; two combine with &
//   loadIf(guard, values, offset)  values[offset], or 0 if the guard is false, when it may read values[0]
//   inItsTurn(value)               the value; what depends on it is not computed early and held in registers
#ifdef FINDCONV_AMD

// The compiler moves the loads of an unrolled loop to its top, even if they then spill.
constexpr bool hoistsLoads = true;
// On RDNA a barrier waits for every load in flight.
constexpr bool loadsPassBarriers = WAVE_SIZE == 64;

// A masked load is a branch here, and a bool takes scarce scalar registers. So a guard is
// all ones or all zeros, in a vector register where the compiler cannot see which.
typedef int Guard;

DEVICE Guard guard(bool valid) {
  Guard mask = -int(valid);
  asm("" : "+v"(mask));
  return mask;
}

DEVICE int masked(int value, Guard mask) { return value & mask; }

DEVICE float masked(float value, Guard mask) {
  return __builtin_bit_cast(float, __builtin_bit_cast(int, value) & mask);
}

DEVICE double masked(double value, Guard mask) {
  return __builtin_bit_cast(double, __builtin_bit_cast(int64, value) & mask);
}

template <typename T>
DEVICE T loadIf(Guard mask, const T* values, int64 offset) {
  return masked(values[unsigned(offset) & mask], mask);
}

DEVICE int inItsTurn(int value) {
#if __has_builtin(__builtin_amdgcn_sched_barrier)
  __builtin_amdgcn_sched_barrier(0);
#endif
  asm volatile("" : "+v"(value));
  return value;
}

#else

constexpr bool hoistsLoads = false, loadsPassBarriers = true;

typedef bool Guard;

DEVICE Guard guard(bool valid) { return valid; }

template <typename T>
DEVICE T loadIf(Guard valid, const T* values, int64 offset) {
  return valid ? values[offset] : T(0);
}

DEVICE int inItsTurn(int value) { return value; }

#endif
