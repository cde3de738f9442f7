// What differs between AMD's and NVIDIA's compilers. Neither has headers.

#define DEVICE __device__ __forceinline__

typedef long long int64;
typedef REAL Real;

extern __shared__ __attribute__((aligned(16))) char sharedMemory[];

// loadIf returns *address, or 0 without touching it; it may read *safe instead. It must not
// branch, for a compiler overlaps loads with arithmetic only between branches.
#ifdef FINDCONV_AMD
DEVICE Real loadIf(bool valid, const Real* address, const Real* safe) {
  Real value = *(valid ? address : safe);
  return valid ? value : Real(0);
}
#else
DEVICE float loadIf(bool valid, const float* address, const float*) {
  float value = 0;
  asm("{.reg .pred p; setp.ne.s32 p, %2, 0; @p ld.global.nc.f32 %0, [%1];}" : "+f"(value) : "l"(address), "r"(int(valid)));
  return value;
}

DEVICE double loadIf(bool valid, const double* address, const double*) {
  double value = 0;
  asm("{.reg .pred p; setp.ne.s32 p, %2, 0; @p ld.global.nc.f64 %0, [%1];}" : "+d"(value) : "l"(address), "r"(int(valid)));
  return value;
}
#endif
