// The direct forward and backward-data passes, for layers too thin to fill a matrix unit.
// A thread sums its strip for ROWS channels of the result, with the filter in shared memory.

constexpr int tapsPerSlice = TAPS_DOWN * TAPS_ACROSS;
constexpr int unrolledColumns = COLUMNS == TAPS_ACROSS && !hoistsLoads ? COLUMNS : 1;
// A tall filter's column of weights would fill the registers if it were read at once.
constexpr int tapsAtOnce = ceilDiv(128, ROWS * sizeof(Real));

// stageFilter copies slices of the filter, each one depth of one channel, as [slice][across][down][ROWS].
DEVICE void stageFilter(const Real* filter, const Window& window, const Phases& phases, int group, int firstRow,
                        int firstSlice, int slices) {
  Real* staged = reinterpret_cast<Real*>(sharedMemory);
  _Pragma("unroll 2") for (unsigned i = threadIdx.x; i < unsigned(slices * tapsPerSlice * ROWS); i += THREADS) {
    int row = firstRow + i % ROWS, channel = firstSlice + i / (ROWS * tapsPerSlice);
    int down = i / ROWS % TAPS_DOWN, across = i / (ROWS * TAPS_DOWN) % TAPS_ACROSS;
    int tap[3] = {phases.axis[0].taps.peel(channel), down, across};
    bool exists = row < window.rows && tap[1] < phases.axis[1].taps.value && tap[2] < phases.axis[2].taps.value;
    UNROLL for (int a = 0; a < 3; a++) tap[a] = phases.axis[a].firstTap + tap[a] * window.axis[a].tapStep;
    staged[i] = exists ? filter[window.filterOf(group, row, channel) + window.inFilter(tap)] : Real(0);
  }
}

// addSlice adds the products of one slice of the filter. A phase may lack the last tap along an axis. That tap's
// weights are zeros, but it must not meet the source, or an infinity outside the window would make the sum NaN.
template <int tapsDown>
DEVICE void addSlice(Real (&sums)[STRIP][ROWS], const Strip& strip, const Phases& phases, const Real* channel,
                     int depth, const Real* slice) {
  _Pragma("unroll unrolledColumns") for (int across = 0; across < TAPS_ACROSS; across++) {
    Real values[sourceRows(STRIP, tapsDown)];
    bool exists = !PHASED || across < TAPS_ACROSS - 1 || phases.axis[2].taps.value == TAPS_ACROSS;
    strip.loadColumn(values, channel, depth, across, exists);
    int column = across * TAPS_DOWN * ROWS;
    UNROLL for (int down = 0; down < tapsDown; down++) {
      if (down > 0 && down % tapsAtOnce == 0) column = inItsTurn(column);
      Pack<Real, ROWS> weights = loadPack<ROWS>(slice + column + down * ROWS);
      UNROLL for (int i = 0; i < STRIP; i++) {
        UNROLL for (int row = 0; row < ROWS; row++) sums[i][row] += values[i * ADVANCE + down] * weights.at[row];
      }
    }
  }
}

DEVICE void storeStrip(const Args<DirectShape>& args, const Real (&sums)[STRIP][ROWS], const Strip& strip,
                       const Phases& phases, int group, int firstRow) {
  const Window& window = strip.window;
  int at[3];
  UNROLL for (int a = 0; a < 3; a++) at[a] = strip.point[a] * phases.axis[a].step + phases.axis[a].first;
  if (PHASED && (at[0] >= window.axis[0].extent || at[2] >= window.axis[2].extent)) return;
  int step = GAP * phases.axis[1].step;
  int64 pitch = step * window.axis[2].extent;
  UNROLL for (int row = 0; row < ROWS; row++) {
    if (firstRow + row >= window.rows) return;
    Real bias = args.biasOf(group * window.rows + firstRow + row);
    int channel = window.resultOf(strip.example, group) + (firstRow + row) * window.resultPlane;
    Real* top = args.c + (channel + window.inResult(at));
    UNROLL for (int i = 0; i < STRIP; i++) {
      if (at[1] + i * step < window.axis[1].extent) top[i * pitch] = args.activate(sums[i][row] + bias);
    }
  }
}

// moveSums adds one set of sums to another, and clears it.
DEVICE void moveSums(Real (&to)[STRIP][ROWS], Real (&from)[STRIP][ROWS]) {
  UNROLL for (int i = 0; i < STRIP; i++) {
    UNROLL for (int row = 0; row < ROWS; row++) {
      to[i][row] += from[i][row];
      from[i][row] = 0;
    }
  }
}

// direct computes a strip. With inRuns, it moves the sums into totals after each batch of slices.
template <int slicesAtOnce, bool inRuns>
DEVICE void direct(const Args<DirectShape>& args) {
  const DirectShape& shape = args.shape();
  const Window& window = shape.window;
  int group = blockIdx.x;
  int firstRow = shape.rowChunks.peel(group) * ROWS;
  Phases phases(window, shape.phases.peel(group));
  int number = shape.blocks.peel(group) * THREADS + threadIdx.x;
  Strip strip(shape, phases, least(number, shape.stripCount - 1));
  const Real* source = args.a + window.sourceOf(strip.example, group);

  Real sums[STRIP][ROWS] = {}, totals[STRIP][ROWS] = {};
  int slices = phases.taps() > 0 ? window.channels * phases.axis[0].taps.value : 0;
  for (int first = 0; first < slices; first += slicesAtOnce) {
    int count = least(slicesAtOnce, slices - first);
    if (first > 0) __syncthreads();
    stageFilter(args.b, window, phases, group, firstRow, first, count);
    __syncthreads();
    _Pragma("unroll 1") for (int i = 0; i < count; i++) {
      int channel = first + i, depth = strip.depthAt(phases.axis[0].taps.peel(channel));
      const Real* slice = reinterpret_cast<const Real*>(sharedMemory) + i * tapsPerSlice * ROWS;
      if (!FIRST_AXIS && !below(depth, window.axis[0].size)) continue;
      const Real* values = source + channel * window.sourcePlane;
      if (PHASED && TAPS_DOWN > 1 && phases.axis[1].taps.value < TAPS_DOWN) {
        addSlice<greatest(TAPS_DOWN - 1, 1)>(sums, strip, phases, values, depth, slice);
      } else {
        addSlice<TAPS_DOWN>(sums, strip, phases, values, depth, slice);
      }
    }
    if (inRuns) moveSums(totals, sums);
  }
  if (number < shape.stripCount) storeStrip(args, inRuns ? totals : sums, strip, phases, group, firstRow);
}
