// Max pooling and its gradient.

#define DEVICE __device__ __forceinline__

typedef long long int64;
typedef unsigned long long uint64;
typedef REAL Real;

// Operands is driver.WindowArgs.
struct Operands {
  const void* inputs[2];
  void* outputs[2];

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

template <typename Index>
struct Axes {
  Index d, h, w;

  template <typename Other>
  DEVICE Axes<Other> as() const { return {Other(d), Other(h), Other(w)}; }
  DEVICE bool is(Index depth, Index height, Index width) const { return d == depth && h == height && w == width; }
  // index returns the row-major index of a point in one of many boxes of this size.
  DEVICE Index index(Index box, Axes at) const { return ((box * d + at.d) * h + at.h) * w + at.w; }
  DEVICE bool holds(Axes at) const { return at.d >= 0 && at.d < d && at.h >= 0 && at.h < h && at.w >= 0 && at.w < w; }
};

struct PoolArgs {
  Operands io;
  int64 blocks, count;
  Axes<int64> cells;  // of a plane, each for one thread
  Axes<int64> in, out, window, stride, pad;
  int64 narrow;  // whether every index fits 32 bits
};

// readOnly loads from memory that the kernel never writes.
template <typename T>
DEVICE T readOnly(const T* address) {
#ifdef FINDCONV_NVIDIA
  return __ldg(address);
#else
  return *address;
#endif
}

DEVICE int quotient(int a, int b) { return unsigned(a) / unsigned(b); }
DEVICE int64 quotient(int64 a, int64 b) { return uint64(a) / uint64(b); }

// peel divides i by the size, and returns the remainder.
template <typename Index>
DEVICE Index peel(Index& i, Index size) {
  const Index whole = i;
  i = quotient(whole, size);
  return whole - i * size;
}

template <typename Index>
struct Pooling {
  Axes<Index> in, out, window, stride, pad;

  // corner returns where an output's window starts, plus an offset.
  DEVICE Axes<Index> corner(Axes<Index> o, Axes<Index> offset) const {
    return {o.d * stride.d - pad.d + offset.d, o.h * stride.h - pad.h + offset.h, o.w * stride.w - pad.w + offset.w};
  }
};

template <typename Index, typename Visit>
DEVICE void eachPoint(Axes<Index> size, Visit visit) {
  for (Index d = 0; d < size.d; d++)
    for (Index h = 0; h < size.h; h++)
      for (Index w = 0; w < size.w; w++) visit(Axes<Index>{d, h, w});
}

// A cell of MaxPool is an output.
struct MaxPool {
  template <typename Index>
  static DEVICE void run(const Operands& io, const Pooling<Index>& p, Index plane, Axes<Index> cell) {
    Real best = 0;
    int place = -1;
    eachPoint(p.window, [&](Axes<Index> tap) {
      const Axes<Index> at = p.corner(cell, tap);
      const bool inside = p.in.holds(at);
      // Loading without a branch lets the loads of a window overlap.
      const Real value = io.in(0)[inside ? p.in.index(plane, at) : 0];
      const bool wins = inside && (place < 0 || (best == best && !(value <= best)));
      best = wins ? value : best;
      place = wins ? int(p.window.index(0, tap)) : place;
    });
    const Index i = p.out.index(plane, cell);
    io.out(0)[i] = best;
    io.out<unsigned short>(1)[i] = place;
  }
};

// A cell of MaxPoolGradient is the inputs from one window's corner up to the next. Each
// gathers from the windows that cover it: the cell's own, and those some strides back.
struct MaxPoolGradient {
  template <typename Index>
  static DEVICE Real gather(const Operands& io, const Pooling<Index>& p, Index plane, Axes<Index> cell,
                            Axes<Index> offset) {
    Real sum = 0;
    Axes<Index> o, tap;
    for (o.d = cell.d, tap.d = offset.d; tap.d < p.window.d; o.d--, tap.d += p.stride.d)
      for (o.h = cell.h, tap.h = offset.h; tap.h < p.window.h; o.h--, tap.h += p.stride.h)
        for (o.w = cell.w, tap.w = offset.w; tap.w < p.window.w; o.w--, tap.w += p.stride.w) {
          const bool inside = p.out.holds(o);
          const Index i = inside ? p.out.index(plane, o) : 0;
          const Real dy = readOnly(io.in(0) + i);
          const int place = readOnly(io.in<unsigned short>(1) + i);
          sum += inside && place == int(p.window.index(0, tap)) ? dy : Real(0);
        }
    return sum;
  }

  template <typename Index>
  static DEVICE void run(const Operands& io, const Pooling<Index>& p, Index plane, Axes<Index> cell) {
    eachPoint(p.stride, [&](Axes<Index> offset) {
      const Axes<Index> at = p.corner(cell, offset);
      const Real dx = gather(io, p, plane, cell, offset);
      if (p.in.holds(at)) io.out(0)[p.in.index(plane, at)] = dx;
    });
  }
};

template <typename Kind, typename Index>
DEVICE void eachCell(const PoolArgs& a, Axes<Index> window, Axes<Index> stride) {
  const Pooling<Index> p = {a.in.as<Index>(), a.out.as<Index>(), window, stride, a.pad.as<Index>()};
  const Axes<Index> cells = a.cells.as<Index>();
  eachIndex(Index(a.count), a.blocks, [&](Index i) {
    const Index w = peel(i, cells.w), h = peel(i, cells.h), d = cells.d > 1 ? peel(i, cells.d) : 0;
    Kind::run(a.io, p, i, Axes<Index>{d, h, w});
  });
}

// pool gives the usual windows as constants, which unrolls their loops.
template <typename Kind>
DEVICE void pool(const PoolArgs& a) {
  if (!a.narrow)
    eachCell<Kind, int64>(a, a.window, a.stride);
  else if (a.window.is(1, 2, 2) && a.stride.is(1, 2, 2))
    eachCell<Kind, int>(a, {1, 2, 2}, {1, 2, 2});
  else if (a.window.is(1, 3, 3) && a.stride.is(1, 2, 2))
    eachCell<Kind, int>(a, {1, 3, 3}, {1, 2, 2});
  else if (a.window.is(2, 2, 2) && a.stride.is(2, 2, 2))
    eachCell<Kind, int>(a, {2, 2, 2}, {2, 2, 2});
  else
    eachCell<Kind, int>(a, a.window.as<int>(), a.stride.as<int>());
}
