// AMD's builtins and HIP's intrinsics, as far as the kernels use them.
//
// An instruction that a wave runs together, such as MFMA or WMMA, passes its lane's
// operands to hipdouble::gather (language.h), and computes that lane's results from
// those of all lanes. Define it only for the targets that have it.
#pragma once

inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned long long>(a) * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return __uint128_t(a) * b >> 64; }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

inline void __builtin_amdgcn_wave_barrier() { hipdouble::gather(0); }
inline int __builtin_amdgcn_readfirstlane(int value) { return hipdouble::gather(value)[0]; }

inline float __builtin_amdgcn_rcpf(float value) { return 1 / value; }

// The host's maths library stands in for the device's.
#define MATH_FUNCTION(name)                                           \
  inline float name##f(float a) { return __builtin_##name##f(a); } \
  inline double name(double a) { return __builtin_##name(a); }
MATH_FUNCTION(fabs) MATH_FUNCTION(floor) MATH_FUNCTION(ceil) MATH_FUNCTION(exp) MATH_FUNCTION(expm1) MATH_FUNCTION(log)
MATH_FUNCTION(log1p) MATH_FUNCTION(tanh) MATH_FUNCTION(erf) MATH_FUNCTION(sin) MATH_FUNCTION(cos)
#undef MATH_FUNCTION
inline float sqrtf(float a) { return __builtin_sqrtf(a); }
inline float powf(float a, float b) { return __builtin_powf(a, b); }
inline double pow(double a, double b) { return __builtin_pow(a, b); }

#include "matrix.h"
