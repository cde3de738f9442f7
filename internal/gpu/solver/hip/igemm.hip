// The implicit GEMM. The source is unfolded as it is loaded, as im2col would do in memory: one axis of
// the matrix has the points of the result, and the other has each tap of each channel.
//
// That second axis is ordered as [run][tap][channel in the run], with RUN channels to a run. So the channels
// of a run share one test against the padding, and the next tap finds its values still in the cache.

struct IgemmShape {
  Tiling tiling;
  Window window;
  Matrix left;  // the packed filter, or the gradient of the output
  int points;
  Divisor paddedChannels;
};

// Place is a point or a run, as an offset and a position in the source. One of each adds up to an address.
struct Place {
  int offset, at[3];
};

// Run is a place with how many of its channels exist.
struct Run : Place {
  int channels;
};

// Unfolded is one group and one phase of the unfolded source.
struct Unfolded {
  const Args<IgemmShape>& args;
  const IgemmShape& shape;
  const Window& window;
  int group, phase;
  Phases phases;

  DEVICE Unfolded(const Args<IgemmShape>& args, const IgemmShape& shape, int group, int phase)
      : args(args), shape(shape), window(shape.window), group(group), phase(phase), phases(window, phase) {}

  DEVICE bool lacks(int) const { return false; }
  DEVICE int length() const { return shape.paddedChannels.value * phases.taps(); }

  // Points past the end repeat the last.
  DEVICE Place point(int number) const {
    number = least(number, shape.points - 1);
    Place p = {};
    UNROLL for (int i = 2; i >= FIRST_AXIS; i--) {
      p.at[i] = window.axis[i].points.peel(number) * window.axis[i].stride + phases.axis[i].origin;
    }
    p.offset = window.sourceOf(number, group) + window.inSource(p.at);
    return p;
  }

  // peelTap leaves the number of the run's first channel in number.
  DEVICE void peelTap(int& number, int (&tap)[3]) const {
    UNROLL for (int i = 2; i >= 0; i--) tap[i] = i < FIRST_AXIS ? 0 : phases.axis[i].taps.peel(number);
    number *= RUN;
  }

  DEVICE Run run(int number) const {
    Run r;
    peelTap(number, r.at);
    UNROLL for (int i = 0; i < 3; i++) r.at[i] *= window.axis[i].spacing;
    r.channels = window.channels - number;
    r.offset = least(number, window.channels - 1) * window.sourcePlane + window.inSource(r.at);
    return r;
  }

  DEVICE Pack<Real, RUN> load(const Place& point, const Run& run, bool wanted) const {
    UNROLL for (int i = FIRST_AXIS; i < 3; i++) wanted &= below(point.at[i] + run.at[i], window.axis[i].size);
    const Real* source = args.b + (unsigned(point.offset) + unsigned(run.offset));
    Pack<Real, RUN> values = {};
    int count = run.channels & -int(wanted);
    if (count > 0) {
      UNROLL for (int i = 0; i < RUN; i++, source += window.sourcePlane) {
        if (!RAGGED || i < count) values.at[i] = *source;
      }
    }
    return values;
  }

  DEVICE int filterOffset(int row, int channel, const int (&tap)[3]) const {
    int at[3];
    UNROLL for (int i = 0; i < 3; i++) at[i] = phases.axis[i].firstTap + tap[i] * window.axis[i].tapStep;
    return window.filterOf(group, row, channel) + window.inFilter(at);
  }
};

// PointLoader fills a slab with a line for each point. Each thread loads for one point.
template <typename Slab>
struct PointLoader {
  static constexpr int share = Slab::depth * Slab::lines / THREADS, runs = share / RUN;
  static_assert(runs * RUN == share, "runs do not fill a thread's share");

  const Unfolded& source;
  Place point;
  Pack<Real, RUN> held[runs];

  static DEVICE int line() { return threadIdx.x % Slab::lines; }
  static DEVICE int firstRun() { return Slab::lines == THREADS ? 0 : threadIdx.x / Slab::lines * runs; }

  DEVICE PointLoader(const Unfolded& source, int number) : source(source), point(source.point(number)) {}

  DEVICE void fetch(int k) {
    UNROLL for (int i = 0; i < runs; i++) {
      held[i] = source.load(point, source.run(unsigned(k) / RUN + firstRun() + i), true);
    }
  }

  DEVICE void stash(Slab slab) const {
    UNROLL for (int i = 0; i < runs; i++) slab.put(line(), (firstRun() + i) * RUN, held[i]);
  }
};

// TapLoader fills a slab whose lines run along the points. Each thread loads the same runs at every step.
template <typename Slab>
struct TapLoader {
  static constexpr int share = Slab::depth * Slab::lines / THREADS, runs = share / RUN;
  static_assert(runs * RUN == share, "runs do not fill a thread's share");

  const Unfolded& source;
  Run run[runs];
  Pack<Real, RUN> held[runs];

  static DEVICE int along() { return threadIdx.x % Slab::depth; }
  static DEVICE int firstRun() { return threadIdx.x / Slab::depth * runs; }

  DEVICE TapLoader(const Unfolded& source, int first) : source(source) {
    UNROLL for (int i = 0; i < runs; i++) run[i] = source.run(unsigned(first) / RUN + firstRun() + i);
  }

  DEVICE void fetch(int k) {
    Place point = source.point(k + along());
    UNROLL for (int i = 0; i < runs; i++) held[i] = source.load(point, run[i], k + along() < source.shape.points);
  }

  DEVICE void stash(Slab slab) const {
    UNROLL for (int i = 0; i < share; i++) {
      slab.put(firstRun() * RUN + i, along(), Pack<Real, 1>{{held[i / RUN].at[i % RUN]}});
    }
  }
};

// Correlate is the forward and backward-data passes: the packed filter times the unfolded source.
struct Correlate : Unfolded {
  DEVICE Correlate(const Args<IgemmShape>& args, const IgemmShape& shape, int group, int phase)
      : Unfolded(args, shape, group, phase) {}

  DEVICE int depth() const { return length(); }
  DEVICE bool wide() const { return true; }
  DEVICE int packedBatch() const { return group * shape.tiling.phases.value + phase; }

  template <typename Slab, int width>
  DEVICE AlongLoader<Slab, width> left(int row) const {
    return {shape.left, args.a, packedBatch(), row};
  }

  template <typename Slab, int width>
  DEVICE PointLoader<Slab> right(int column) const {
    return {*this, column + PointLoader<Slab>::line()};
  }

  DEVICE Result result() const {
    bool wide = !PHASED && window.resultPlane % 4 == 0;
    return Result::of(args, window.resultOf(0, group), window.resultPlane, wide, group * window.rows);
  }

  DEVICE int offset(int column) const {
    int at[3] = {};
    bool inside = true;
    UNROLL for (int i = 2; i >= FIRST_AXIS; i--) {
      at[i] = window.axis[i].points.peel(column) * phases.axis[i].step + phases.axis[i].first;
      inside &= !PHASED || at[i] < window.axis[i].extent;
    }
    return inside ? window.resultOf(column, 0) + window.inResult(at) : -1;
  }
};

// CorrelateListed is Correlate for only the points in the DirectOutputs. The tiling has a column for
// each point that a list could hold.
struct CorrelateListed : Correlate {
  const int* points;
  int count;

  DEVICE CorrelateListed(const Args<IgemmShape>& args, const IgemmShape& shape, int group, int phase)
      : Correlate(args, shape, group, phase) {
    // Winograd's algorithm allows a stride only along the depth.
    int list = group * shape.tiling.phases.value + phases.axis[0].first;
    points = args.direct->points(list, window.groups * shape.tiling.phases.value, shape.tiling.columns);
    count = args.direct->counts()[list];
  }

  DEVICE bool lacks(int column) const { return column >= count; }

  template <typename Slab, int width>
  DEVICE PointLoader<Slab> right(int column) const {
    return {*this, points[least(column + PointLoader<Slab>::line(), count - 1)]};
  }

  DEVICE Result result() const {
    Result scattered = Correlate::result();
    scattered.wide = false;
    return scattered;
  }

  DEVICE int offset(int column) const { return lacks(column) ? -1 : Correlate::offset(points[column]); }
};

// packFilter lays out the filter for Correlate, with zeros to the end of a phase's last
// segment. A thread takes the taps of one channel of one row.
DEVICE void packFilter(const Args<IgemmShape>& args) {
  if (args.skipped()) return;
  const IgemmShape& s = args.given;
  int group = blockIdx.x * THREADS + threadIdx.x;
  int channel = s.paddedChannels.peel(group), row = s.tiling.eachRow.peel(group), phase = s.tiling.phases.peel(group);
  if (group >= s.window.groups) return;
  Correlate source(args, s, group, phase);
  Real* line = args.c + (source.packedBatch() * s.left.batchStride + row * s.left.pitch);
  int taps = source.phases.taps(), first = channel / RUN * taps * RUN + channel % RUN;
  _Pragma("unroll 4") for (int t = 0; t < taps; t++) {
    int number = t, tap[3];
    source.peelTap(number, tap);
    bool exists = channel < s.window.channels;
    Real weight = loadIf(guard(exists), args.a, source.filterOffset(row, exists ? channel : 0, tap));
    line[s.left.offset(first + t * RUN)] = weight;
  }
  int end = s.left.segment.divide(source.length() + s.left.segment.value - 1) * s.left.segment.value;
  for (int k = source.length() + channel; k < end; k += s.paddedChannels.value) line[s.left.offset(k)] = 0;
}

// FilterGradient is the backward-weights pass: the output's gradient times the unfolded input.
struct FilterGradient : Unfolded {
  DEVICE FilterGradient(const Args<IgemmShape>& args, const IgemmShape& shape, int group, int phase)
      : Unfolded(args, shape, group, phase) {}

  DEVICE int depth() const { return shape.points; }
  DEVICE bool wide() const { return shape.left.wide; }

  template <typename Slab, int width>
  DEVICE AlongLoader<Slab, width> left(int row) const {
    return {shape.left, args.a, group, row};
  }

  template <typename Slab, int width>
  DEVICE TapLoader<Slab> right(int column) const {
    return {*this, column};
  }

  DEVICE Result result() const { return Result::of(args, 0, window.rowStride, false, 0); }

  DEVICE int offset(int column) const {
    int channel = column / RUN, tap[3];
    peelTap(channel, tap);
    channel += column % RUN;
    return channel < window.channels ? filterOffset(0, channel, tap) : -1;
  }
};
