// Max pooling and its gradients.

// Operands is driver.WindowArgs.
struct Operands {
  const void* inputs[2];
  void* outputs[2];

  template <typename T = Real>
  DEVICE const T* in(int i) const { return static_cast<const T*>(inputs[i]); }
  template <typename T = Real>
  DEVICE T* out(int i) const { return static_cast<T*>(outputs[i]); }
};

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
  Axes<int64> in, out, window, stride, dilation, pad;
  int64 narrow;  // whether every index fits 32 bits
};

template <typename Index>
struct Pooling {
  Axes<Index> in, out, window, stride, dilation, pad;

  // corner returns where an output's window starts, plus an offset.
  DEVICE Axes<Index> corner(Axes<Index> o, Axes<Index> offset) const {
    return {o.d * stride.d - pad.d + offset.d, o.h * stride.h - pad.h + offset.h, o.w * stride.w - pad.w + offset.w};
  }
  // offset returns how far a tap is from its window's corner.
  DEVICE Axes<Index> offset(Axes<Index> tap) const {
    return {tap.d * dilation.d, tap.h * dilation.h, tap.w * dilation.w};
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
      const Axes<Index> at = p.corner(cell, p.offset(tap));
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
  // share returns an output's gradient if there is such an output, and the tap was its maximum.
  template <typename Index>
  static DEVICE Real share(const Operands& io, const Pooling<Index>& p, Index plane, Axes<Index> o, Axes<Index> tap) {
    const bool inside = p.out.holds(o);
    const Index i = inside ? p.out.index(plane, o) : 0;
    const Real dy = readOnly(io.in(0) + i);
    const int place = readOnly(io.in<unsigned short>(1) + i);
    return inside && place == int(p.window.index(0, tap)) ? dy : Real(0);
  }

  template <typename Index>
  static DEVICE Real gather(const Operands& io, const Pooling<Index>& p, Index plane, Axes<Index> cell,
                            Axes<Index> offset) {
    Real sum = 0;
    Axes<Index> o, tap;
    for (o.d = cell.d, tap.d = offset.d; tap.d < p.window.d; o.d--, tap.d += p.stride.d)
      for (o.h = cell.h, tap.h = offset.h; tap.h < p.window.h; o.h--, tap.h += p.stride.h)
        for (o.w = cell.w, tap.w = offset.w; tap.w < p.window.w; o.w--, tap.w += p.stride.w)
          sum += share(io, p, plane, o, tap);
    return sum;
  }

  // back returns the output whose window starts a distance before a cell, or -1.
  template <typename Index>
  static DEVICE Index back(Index cell, Index distance, Index stride) {
    return distance < 0 || peel(distance, stride) != 0 ? -1 : cell - distance;
  }

  // gatherDilated tries every tap, since those that can meet an input are not a stride apart.
  template <typename Index>
  static DEVICE Real gatherDilated(const Operands& io, const Pooling<Index>& p, Index plane, Axes<Index> cell,
                                   Axes<Index> offset) {
    Real sum = 0;
    eachPoint(p.window, [&](Axes<Index> tap) {
      const Axes<Index> at = p.offset(tap);
      const Axes<Index> o = {back(cell.d, at.d - offset.d, p.stride.d), back(cell.h, at.h - offset.h, p.stride.h),
                             back(cell.w, at.w - offset.w, p.stride.w)};
      sum += share(io, p, plane, o, tap);
    });
    return sum;
  }

  template <typename Index>
  static DEVICE void run(const Operands& io, const Pooling<Index>& p, Index plane, Axes<Index> cell) {
    eachPoint(p.stride, [&](Axes<Index> offset) {
      const Axes<Index> at = p.corner(cell, offset);
      const Real dx =
          p.dilation.is(1, 1, 1) ? gather(io, p, plane, cell, offset) : gatherDilated(io, p, plane, cell, offset);
      if (p.in.holds(at)) io.out(0)[p.in.index(plane, at)] = dx;
    });
  }
};

// A cell of MaxPoolGather is an output.
struct MaxPoolGather {
  template <typename Index>
  static DEVICE void run(const Operands& io, const Pooling<Index>& p, Index plane, Axes<Index> cell) {
    const Index i = p.out.index(plane, cell);
    Index place = io.in<unsigned short>(1)[i];
    const Index w = peel(place, p.window.w), h = peel(place, p.window.h);
    io.out(0)[i] = io.in(0)[p.in.index(plane, p.corner(cell, p.offset({place, h, w})))];
  }
};

template <typename Kind, typename Index>
DEVICE void eachCell(const PoolArgs& a, Axes<Index> window, Axes<Index> stride, Axes<Index> dilation = {1, 1, 1}) {
  const Pooling<Index> p = {a.in.as<Index>(), a.out.as<Index>(), window, stride, dilation, a.pad.as<Index>()};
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
    eachCell<Kind, int64>(a, a.window, a.stride, a.dilation);
  else if (!a.dilation.is(1, 1, 1))
    eachCell<Kind, int>(a, a.window.as<int>(), a.stride.as<int>(), a.dilation.as<int>());
  else if (a.window.is(1, 2, 2) && a.stride.is(1, 2, 2))
    eachCell<Kind, int>(a, {1, 2, 2}, {1, 2, 2});
  else if (a.window.is(1, 3, 3) && a.stride.is(1, 2, 2))
    eachCell<Kind, int>(a, {1, 3, 3}, {1, 2, 2});
  else if (a.window.is(2, 2, 2) && a.stride.is(2, 2, 2))
    eachCell<Kind, int>(a, {2, 2, 2}, {2, 2, 2});
  else
    eachCell<Kind, int>(a, a.window.as<int>(), a.stride.as<int>());
}
