#define DEVICE __device__ __forceinline__

typedef long long int64;
typedef unsigned long long uint64;
typedef REAL Real;

// Pack is neighbouring elements, moved by the widest accesses that there are.
template <int N>
struct alignas(N * sizeof(Real) < 16 ? N * sizeof(Real) : 16) Pack {
  Real at[N];
};

// Operands is driver.LayerArgs, with the numbers of a layer.Problem.
struct Operands {
  const void* inputs[5];
  void* outputs[2];
  void* workspace;
  uint64 seed;
  double factor, otherwise, epsilon;

  template <typename T = Real>
  DEVICE const T* in(int i) const { return static_cast<const T*>(inputs[i]); }
  template <typename T = Real>
  DEVICE T* out(int i) const { return static_cast<T*>(outputs[i]); }
};

// eachIndex shares [0, count) among the threads of the grid.
template <typename Index, typename Visit>
DEVICE void eachIndex(Index count, int64 blocks, Visit visit) {
  for (Index i = Index(blockIdx.x) * THREADS + Index(threadIdx.x); i < count; i += Index(blocks) * THREADS) visit(i);
}
