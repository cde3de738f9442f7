// AMD's builtins and HIP's intrinsics, as far as the kernels use them.
//
// An instruction that a wave runs together, such as MFMA or WMMA, passes its lane's
// operands to hipdouble::gather (language.h), and computes that lane's results from
// those of all lanes. Define it only for the targets that have it.
#pragma once

inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned long long>(a) * b >> 32; }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

inline void __builtin_amdgcn_wave_barrier() { hipdouble::gather(0); }
inline int __builtin_amdgcn_readfirstlane(int value) { return hipdouble::gather(value)[0]; }

#include "matrix.h"
