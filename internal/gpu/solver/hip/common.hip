// What every kernel uses.

#define UNROLL _Pragma("unroll")

__host__ DEVICE constexpr int least(int a, int b) { return a < b ? a : b; }
__host__ DEVICE constexpr int greatest(int a, int b) { return a < b ? b : a; }
__host__ DEVICE constexpr int ceilDiv(int a, int b) { return (a + b - 1) / b; }

// below reports whether i is in [0, size).
DEVICE bool below(int i, int size) { return unsigned(i) < unsigned(size); }

// Pack is an array that is aligned so as to be loaded and stored up to 16 bytes at a time.
template <typename T, int count>
struct alignas(least((count & -count) * sizeof(T), 16)) Pack {
  T at[count];
};

template <int count, typename T>
DEVICE Pack<T, count> loadPack(const T* address) {
  return *reinterpret_cast<const Pack<T, count>*>(address);
}

template <int count>
DEVICE Pack<Real, count> loadPackIf(bool valid, const Real* address) {
  Pack<Real, count> values = {};
  if (valid) values = loadPack<count>(address);
  return values;
}

template <int count, typename T>
DEVICE void storePack(T* address, const Pack<T, count>& values) {
  *reinterpret_cast<Pack<T, count>*>(address) = values;
}

// Divisor divides numbers in [0, 2^31) by a multiplication.
struct Divisor {
  int value, magic, shift;

  DEVICE int divide(int n) const { return int((__umulhi(unsigned(n), unsigned(magic)) + unsigned(n)) >> shift); }

  // peel returns n % value, and leaves n / value in n. Calls in a row take a flat index apart.
  DEVICE int peel(int& n) const {
    int rest = divide(n), digit = n - rest * value;
    n = rest;
    return digit;
  }
};

DEVICE Real rectify(Real sum, Real slope) { return sum < Real(0) ? sum * slope : sum; }

// DirectOutputs holds the outputs that Winograd's algorithm leaves to direct sums, in a list for each group
// and phase. In memory it is followed by the length of each list, and then by the lists.
struct DirectOutputs {
  int any;         // whether an output needs a direct sum
  int overflowed;  // whether more do than a list holds

  DEVICE int* counts() { return reinterpret_cast<int*>(this + 1); }
  DEVICE int* points(int list, int lists, int capacity) { return counts() + (lists + list * capacity); }
};

// Condition says in which states of the DirectOutputs a kernel runs.
enum Condition : int64 { always, ifListed, ifOverflowed, unlessOverflowed };

// Args is the parameter of every kernel: c is computed from a and b.
template <typename Shape>
struct Args {
  const Real *a, *b;
  Real* c;
  const Real* bias;  // or null
  Real* partials;    // where the parts of a split sum wait
  DirectOutputs* direct;
  Condition condition;
  double alpha, beta;
  double slope;  // of the activation; 1 for none
  Shape given;

  // A kernel specialised on its shape has it as a constant, and the compiler folds it.
#ifdef FIXED_SHAPE
  DEVICE Shape shape() const { return Shape{FIXED_SHAPE}; }
#else
  DEVICE const Shape& shape() const { return given; }
#endif

  DEVICE bool skipped() const {
    if (condition == always) return false;
    return condition == ifListed ? !direct->any : bool(direct->overflowed) != (condition == ifOverflowed);
  }

  DEVICE Real biasOf(int64 channel) const { return bias ? bias[channel] : Real(0); }
  DEVICE Real activate(Real sum) const { return rectify(sum, Real(slope)); }
};
