// The tiled matrix product under the GEMM and the implicit GEMM. An Operation says where
// the matrices are:
//
//   Operation(args, shape, batch, phase)
//   lacks(column)               whether there are no columns from this one on, though the tiling has some
//   depth()                     the length of the sum
//   wide()                      whether the loaders' width may be 4, rather than 1
//   left<Slab, width>(row)      a loader of the left operand's lines from row on
//   right<Slab, width>(column)  the same of the right
//   result()                    a Result
//   offset(column)              where a column starts in the result, or -1 if it is not stored
//
// A loader has fetch(k), which starts reading a slab into registers, and stash(slab),
// which puts it in shared memory. Past the depth it gives zeros.

// Tiling cuts batches of rows × columns among blocks.
struct Tiling {
  int rows, columns, batches;
  Divisor tilesDown, phases, tilesAcross, splits;

  // For kernels that visit each element once, with `readers` threads sharing its splits.
  Divisor paddedColumns, eachRow, readers;

  DEVICE int elements() const { return batches * phases.value * rows * paddedColumns.value; }
};

// Result is where sums go, and what happens to them on the way.
struct Result {
  Real* origin;
  int pitch;
  bool wide;  // whether four columns from a multiple of four are one aligned Pack
  bool biased;
  const Real* bias;
  Real alpha, beta, slope;

  template <typename Shape>
  static DEVICE Result of(const Args<Shape>& args, int origin, int pitch, bool wide, int firstChannel) {
    return {args.c + origin, pitch, wide, args.bias != nullptr, args.bias + firstChannel,
            Real(args.alpha), Real(args.beta), Real(args.slope)};
  }

  static DEVICE Result plain(Real* origin, int pitch) { return {origin, pitch, true, false, origin, 1, 0, 1}; }

  // forRun adds a run of the sum to those before it, and leaves the activation to the last.
  DEVICE Result forRun(bool first, bool last) const {
    return {origin, pitch, wide, biased && first, bias, alpha, first ? beta : Real(1), last ? slope : Real(1)};
  }

  // store takes `count` rows that are `step` apart, and drops those from `end` on.
  template <bool atomic, int step, int count, int width>
  DEVICE void store(int row, int end, int offset, Pack<Real, width> (&sums)[count]) const {
    Real* first = origin + (row * pitch + offset);
    UNROLL for (int i = 0; i < count; i++) {
      UNROLL for (int j = 0; j < width; j++) sums[i].at[j] *= alpha;
    }
    if (!atomic && biased) {
      UNROLL for (int i = 0; i < count; i++) {
        Real shift = bias[least(row + i * step, end - 1)];
        UNROLL for (int j = 0; j < width; j++) sums[i].at[j] += shift;
      }
    }
    if (!atomic && beta != Real(0)) {
      UNROLL for (int i = 0; i < count; i++) {
        Pack<Real, width> old = loadPackIf<width>(i * step < end - row, first + int64(i * step) * pitch);
        UNROLL for (int j = 0; j < width; j++) sums[i].at[j] += beta * old.at[j];
      }
    }
    UNROLL for (int i = 0; i < count; i++) {
      Real* address = first + int64(i * step) * pitch;
      UNROLL for (int j = 0; j < width; j++) sums[i].at[j] = rectify(sums[i].at[j], slope);
      if (i * step < end - row) atomic ? void(atomicAdd(address, sums[i].at[0])) : storePack(address, sums[i]);
    }
  }
};

// Slab is one operand's part of a step: `lines` lines of `depth` values along k.
template <typename Unit, int lineCount, int stepDepth>
struct Slab {
  typedef typename Unit::Stored Stored;
  static constexpr int lines = lineCount, depth = stepDepth;
  // The padding spreads neighbouring lines over the banks.
  static constexpr int pitch = depth + (sizeof(Stored) == 2 ? 8 : 4);
  static constexpr int size = lines * pitch;

  Stored* values;

  template <int count>
  DEVICE void put(int line, int k, const Pack<Real, count>& exact) const {
    Pack<Stored, count> rounded;
    UNROLL for (int i = 0; i < count; i++) rounded.at[i] = Unit::round(exact.at[i]);
    storePack(values + line * pitch + k, rounded);
  }
};

// Tile is a block's sums. Its waves form a grid, and take turns at the units down the
// tile, so that a band of rows holds one row of units from each.
template <typename Unit, int rows, int columns, int depth, int wavesDown>
struct Tile {
  typedef Slab<Unit, rows, depth> Left;
  typedef Slab<Unit, columns, depth> Right;
  static constexpr int wavesAcross = THREADS / WAVE_SIZE / wavesDown;
  static constexpr int band = wavesDown * unitSize, bandPitch = columns + 4;
  static constexpr int down = rows / band, across = columns / wavesAcross / unitSize;

  typename Unit::Sums sums[down][across] = {};

  static DEVICE int waveRow() { return threadIdx.x / WAVE_SIZE / wavesAcross * unitSize; }
  static DEVICE int waveColumn() { return threadIdx.x / WAVE_SIZE % wavesAcross * across * unitSize; }

  static DEVICE Left left(int stage) {
    return {reinterpret_cast<typename Unit::Stored*>(sharedMemory) + stage * (Left::size + Right::size)};
  }
  static DEVICE Right right(int stage) { return {left(stage).values + Left::size}; }

  DEVICE void multiply(int stage) {
    constexpr int pitch = Left::pitch;
    const auto* a = left(stage).values + waveRow() * pitch;
    const auto* b = right(stage).values + waveColumn() * pitch;
    constexpr int unrolled = Unit::unrolls ? depth / Unit::depth : 1;
    _Pragma("unroll unrolled") for (int k = 0; k < depth; k += Unit::depth) {
      decltype(Unit::template loadRows<pitch>(a)) lefts[down];
      UNROLL for (int i = 0; i < down; i++) lefts[i] = Unit::template loadRows<pitch>(a + i * band * pitch + k);
      UNROLL for (int j = 0; j < across; j++) {
        auto fragment = Unit::template loadColumns<pitch>(b + j * unitSize * pitch + k);
        UNROLL for (int i = 0; i < down; i++) Unit::multiply(sums[i][j], lefts[i], fragment);
      }
    }
  }

  // accumulate sums over [first, end) along k. While one step multiplies, the next one's loads are under way.
  template <typename A, typename B>
  DEVICE void accumulate(A a, B b, int first, int end) {
    auto fetch = [&](int k) {
      a.fetch(k);
      b.fetch(k);
    };
    auto stash = [&](int stage) {
      a.stash(left(stage));
      b.stash(right(stage));
    };
    if (first >= end) return;
    fetch(first);
    stash(0);
    fetch(first + depth);
    __syncthreads();
    _Pragma("unroll 1") for (int k = first, stage = 0; k < end; k += depth, stage ^= 1) {
      multiply(stage);
      bool more = k + depth < end;
      if (more) {
        stash(stage ^ 1);
        if (loadsPassBarriers) fetch(k + 2 * depth);
      }
      __syncthreads();
      if (more && !loadsPassBarriers) fetch(k + 2 * depth);
    }
  }

  static DEVICE Real* staged(int row, int column) {
    return reinterpret_cast<Real*>(sharedMemory) + row * bandPitch + column;
  }

  // stageBand puts one band in shared memory, which frees the stores from the unit's layout.
  DEVICE void stageBand(int number) const {
    UNROLL for (int i = 0; i < down; i++) {
      if (i != number) continue;  // an index into registers must be a constant
      UNROLL for (int j = 0; j < across; j++) {
        UNROLL for (int s = 0; s < sumsPerLane; s++) {
          *staged(waveRow() + Unit::row(s), waveColumn() + j * unitSize + Unit::column(s)) = Real(sums[i][j].at[s]);
        }
      }
    }
  }

  // storeBand writes the first `height` rows of the staged band. A thread keeps to `width` columns.
  template <int width, bool atomic>
  static DEVICE void storeBand(const Result& result, int top, int height, int offset) {
    static_assert(THREADS % columns == 0, "a thread would have more columns");
    constexpr int step = THREADS * width / columns, atOnce = least(ceilDiv(band, step), width == 1 ? 8 : 4);
    _Pragma("unroll 1") for (int first = threadIdx.x * width / columns; first < height; first += atOnce * step) {
      const Real* source = staged(first, threadIdx.x * width % columns);
      Pack<Real, width> values[atOnce];
      UNROLL for (int i = 0; i < atOnce; i++) values[i] = loadPack<width>(source + i * step * bandPitch);
      result.store<atomic, step>(top + first, top + height, offset, values);
    }
  }

  template <bool atomic, typename Offset>
  DEVICE void store(const Result& result, int top, int height, Offset offsetOf) const {
    bool wide = result.wide && !atomic;
    int offset = offsetOf(threadIdx.x * (wide ? 4 : 1) % columns);
    _Pragma("unroll 1") for (int i = 0; i < down; i++, top += band, height -= band) {
      if (i > 0) __syncthreads();
      stageBand(i);
      __syncthreads();
      int count = offset < 0 ? 0 : least(height, band);
      wide ? storeBand<4, false>(result, top, count, offset) : storeBand<1, atomic>(result, top, count, offset);
    }
  }
};

// product computes one tile of one split. It adds its sums to memory after every longestRun terms, to keep
// their rounding small, or only at the end if that is 0.
template <typename Operation, typename Unit, int rows, int columns, int depth, int wavesDown, bool atomic,
          int longestRun, typename Shape>
DEVICE void product(const Args<Shape>& args) {
  if (args.skipped()) return;
  typedef Tile<Unit, rows, columns, depth, wavesDown> BlockTile;
  const Shape& shape = args.shape();
  const Tiling& t = shape.tiling;
  // Blocks that read the same columns run together, and so do phases that share cache lines.
  int batch = blockIdx.x;
  int row = t.tilesDown.peel(batch) * rows, phase = t.phases.peel(batch);
  int column = t.tilesAcross.peel(batch) * columns, split = t.splits.peel(batch);

  Operation operation(args, shape, batch, phase);
  if (operation.lacks(column)) return;
  int share = t.splits.divide(ceilDiv(operation.depth(), depth) + t.splits.value - 1) * depth;
  int start = split * share, end = least(operation.depth(), start + share);
  typedef typename BlockTile::Left Left;
  typedef typename BlockTile::Right Right;
  for (int first = start;; first += longestRun) {
    bool last = longestRun == 0 || end - first <= longestRun;
    int stop = last ? end : first + longestRun;
    BlockTile tile;
    if (operation.wide()) {
      tile.accumulate(operation.template left<Left, 4>(row), operation.template right<Right, 4>(column), first, stop);
    } else {
      tile.accumulate(operation.template left<Left, 1>(row), operation.template right<Right, 1>(column), first, stop);
    }

    bool partial = !atomic && t.splits.value > 1;
    int pitch = t.paddedColumns.value, place = split * t.elements() + (batch * t.phases.value + phase) * t.rows * pitch;
    Result result = partial ? Result::plain(args.partials + place, pitch) : operation.result();
    tile.template store<atomic>(result.forRun(first == start, last), row, t.rows - row, [&](int inTile) {
      int at = column + inTile;
      return at >= t.columns ? -1 : partial ? at : operation.offset(at);
    });
    if (last) return;
    __syncthreads();
  }
}

// storeElement stores one element of the result, counted as in partials.
template <typename Operation, typename Shape>
DEVICE void storeElement(const Args<Shape>& args, int element, Real sum) {
  const Tiling& t = args.given.tiling;
  int column = t.paddedColumns.peel(element), row = t.eachRow.peel(element), phase = t.phases.peel(element);
  Operation operation(args, args.given, element, phase);
  int offset = column < t.columns ? operation.offset(column) : -1;
  Pack<Real, 1> sums[1] = {{{sum}}};
  if (offset >= 0) operation.result().template store<false, 1>(row, row + 1, offset, sums);
}

// sumSplits adds the partials in a fixed order, and finishes the result.
template <typename Operation, typename Shape>
DEVICE void sumSplits(const Args<Shape>& args) {
  if (args.skipped()) return;
  const Tiling& t = args.given.tiling;
  int width = t.readers.divide(THREADS), reader = threadIdx.x * t.readers.value / THREADS;
  int element = (blockIdx.x - reader) * width + threadIdx.x;
  bool valid = element < t.elements();
  double share = 0;
  _Pragma("unroll 4") for (int split = reader; valid && split < t.splits.value; split += t.readers.value) {
    share += args.partials[split * t.elements() + element];
  }
  Real sum = Real(share), *shares = reinterpret_cast<Real*>(sharedMemory) + threadIdx.x;
  *shares = sum;
  __syncthreads();
  if (!valid || reader > 0) return;
  for (int other = 1; other < t.readers.value; other++) sum += shares[other * width];
  storeElement<Operation>(args, element, sum);
}

// applyBeta scales the result, before splits add to it.
template <typename Operation, typename Shape>
DEVICE void applyBeta(const Args<Shape>& args) {
  int element = blockIdx.x * THREADS + threadIdx.x;
  if (element < args.given.tiling.elements()) storeElement<Operation>(args, element, Real(0));
}
