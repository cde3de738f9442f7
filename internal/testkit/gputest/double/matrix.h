// AMD's matrix instructions, each for the targets that have it. All compute a 16×16 tile
// D = A·B + C, in which lane l holds column l%16, and gives row l%16 of A and column l%16 of B.
#pragma once

namespace hipdouble {

inline float widen(float value) { return value; }
inline float widen(_Float16 value) {
#ifdef __gfx90a__
  if (__builtin_fabsf(value) < 0x1p-14f) return 0;  // it has no subnormals
#endif
  return value;
}
inline float widen(short bfloat) { return __builtin_bit_cast(float, static_cast<unsigned>(bfloat) << 16); }

template <typename T, int count>
struct Operands {
  T a[count], b[count];
};

// matrix sums over the operands of the first `groups` groups of 16 lanes. row(v) is the
// row of the lane's sum v.
template <typename T, int groups, typename Vector, typename Sums, typename Row>
__attribute__((noinline, no_sanitize("alignment"))) Sums matrix(Vector a, Vector b, Sums sums, Row row) {
  constexpr int count = sizeof(Vector) / sizeof(T);
  Operands<T, count> mine;
  __builtin_memcpy(mine.a, &a, sizeof a);
  __builtin_memcpy(mine.b, &b, sizeof b);
  const Operands<T, count> *lanes = gather(mine);
  for (unsigned v = 0; v < sizeof sums / sizeof(float); v++) {
    // Where lanes must repeat one another's operands, each half of the wave uses its own.
    const int first = groups == 1 ? lane() / 16 * 16 : 0;
    for (int group = first; group < first + 16 * groups; group += 16) {
      for (int e = 0; e < count; e++) {
        sums[v] += widen(lanes[group + row(v)].a[e]) * widen(lanes[group + lane() % 16].b[e]);
      }
    }
  }
  return sums;
}

template <typename T, typename Vector, typename Sums>
Sums mfma(Vector a, Vector b, Sums sums) {
  return matrix<T, 4>(a, b, sums, [](int v) { return 4 * (lane() / 16) + v; });
}

template <typename T, typename Vector, typename Sums>
Sums wmma11(Vector a, Vector b, Sums sums) {
  return matrix<T, 1>(a, b, sums, [](int v) { return 2 * v + lane() / 16; });
}

template <typename T, typename Vector, typename Sums>
Sums wmma12(Vector a, Vector b, Sums sums) {
  return matrix<T, 2>(a, b, sums, [](int v) { return 8 * (lane() / 16) + v; });
}

// truncated keeps the ten bits of each mantissa that XF32 has.
template <typename Vector>
Vector truncated(Vector values) {
  for (int e = 0; e < 2; e++) {
    values[e] = __builtin_bit_cast(float, __builtin_bit_cast(unsigned, +values[e]) & ~0x1FFFu);
  }
  return values;
}

}  // namespace hipdouble

#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
#define __builtin_amdgcn_mfma_f32_16x16x4f32(a, b, c, ...) hipdouble::mfma<float>(a, b, c)
#define __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, ...) hipdouble::mfma<_Float16>(a, b, c)
#endif
#if defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, ...) hipdouble::mfma<short>(a, b, c)
#endif
#ifdef __gfx942__
#define __builtin_amdgcn_mfma_f32_16x16x8_xf32(a, b, c, ...) \
  hipdouble::mfma<float>(hipdouble::truncated(a), hipdouble::truncated(b), c)
#endif
#ifdef __GFX11__
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32 hipdouble::wmma11<_Float16>
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32 hipdouble::wmma11<short>
#endif
#ifdef __GFX12__
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12 hipdouble::wmma12<_Float16>
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12 hipdouble::wmma12<short>
#endif
