// The direct backward-weights pass. A wave has one job: COLUMNS columns of one depth of one
// channel of ROWS filters. Its lanes sum strips on their own, and add up once at the end.
// The waves of a block go over the same strips, so that they share the cache.

constexpr int jobSums = ROWS * COLUMNS * TAPS_DOWN;

struct Job {
  int firstColumn, depth, channel, firstRow, group;

  DEVICE Job(const DirectShape& shape, int number) {
    firstColumn = COLUMNS == TAPS_ACROSS ? 0 : shape.columnChunks.peel(number) * COLUMNS;
    depth = FIRST_AXIS ? 0 : shape.window.axis[0].taps.peel(number);
    channel = shape.channels.peel(number);
    firstRow = shape.rowChunks.peel(number) * ROWS;
    group = number;
  }
};

// addStrip adds the products of the first points of a strip. Those past the end of y count as zeros.
template <int points>
DEVICE void addStrip(Real (&sums)[jobSums], const Args<DirectShape>& args, const Strip& strip, const Job& job) {
  const Window& window = strip.window;
  int depth = strip.depthAt(job.depth);
  if (!FIRST_AXIS && !below(depth, window.axis[0].size)) return;

  Real gradients[points][ROWS];
  const Real* top = args.b + (window.resultOf(strip.example, job.group) + window.inResult(strip.point));
  int64 pitch = GAP * window.axis[2].extent;
  UNROLL for (int row = 0; row < ROWS; row++) {
    const Real* first = top + least(job.firstRow + row, window.rows - 1) * window.resultPlane;
    UNROLL for (int i = 0; i < points; i++) {
      gradients[i][row] = loadIf(guard(strip.point[1] + i * GAP < window.axis[1].extent), first, i * pitch);
    }
  }
  const Real* channel = args.a + (window.sourceOf(strip.example, job.group) + job.channel * window.sourcePlane);
  UNROLL for (int column = 0; column < COLUMNS; column++) {
    Real values[sourceRows(points, TAPS_DOWN)];
    strip.loadColumn(values, channel, depth, job.firstColumn + column, true);
    UNROLL for (int i = 0; i < points; i++) {
      UNROLL for (int down = 0; down < TAPS_DOWN; down++) {
        UNROLL for (int row = 0; row < ROWS; row++) {
          sums[(row * TAPS_DOWN + down) * COLUMNS + column] += values[i * ADVANCE + down] * gradients[i][row];
        }
      }
    }
  }
}

// addPoints is a slower addStrip that leaves out the points past the end of y.
DEVICE void addPoints(Real (&sums)[jobSums], const Args<DirectShape>& args, Strip strip, const Job& job) {
  _Pragma("unroll 1") for (int i = 0; i < STRIP && strip.point[1] < strip.window.axis[1].extent; i++) {
    addStrip<1>(sums, args, strip, job);
    strip.moveDown();
  }
}

DEVICE bool mayHaveNaN(const Real (&sums)[jobSums]) {
  Real total = 0;
  UNROLL for (int i = 0; i < jobSums; i++) total += sums[i];
  return total != total;
}

// addLanes totals each sum over the wave, and visits it on one lane.
template <typename Visit>
DEVICE void addLanes(const Real (&sums)[jobSums], Visit visit) {
  constexpr int atOnce = 16, pitch = THREADS + 1;
  Real* staged = reinterpret_cast<Real*>(sharedMemory);
  int lane = threadIdx.x % WAVE_SIZE;
  UNROLL for (int first = 0; first < jobSums; first += atOnce) {
    if (first > 0) __syncthreads();
    UNROLL for (int i = 0; i < least(atOnce, jobSums - first); i++) staged[i * pitch + threadIdx.x] = sums[first + i];
    __syncthreads();
    if (lane < least(atOnce, jobSums - first)) {
      Real total = 0;
      _Pragma("unroll 8") for (int i = 0; i < WAVE_SIZE; i++) total += staged[lane * pitch + threadIdx.x - lane + i];
      visit(first + lane, total);
    }
  }
}

// directGradient writes a whole filter for each split of the strips.
DEVICE void directGradient(const Args<DirectShape>& args) {
  const DirectShape& shape = args.shape();
  const Window& window = shape.window;
  int split = blockIdx.x;
  int number = shape.blocks.peel(split) * (THREADS / WAVE_SIZE) + threadIdx.x / WAVE_SIZE;
  Job job(shape, least(number, shape.jobs - 1));
  Phases phases(window, 0);

  Real sums[jobSums] = {};
  int first = split * shape.stripsPerBlock;
  int end = number < shape.jobs ? least(first + shape.stripsPerBlock, shape.stripCount) : 0;
  _Pragma("unroll 1") for (int strip = first + threadIdx.x % WAVE_SIZE; strip < end; strip += WAVE_SIZE) {
    addStrip<STRIP>(sums, args, Strip(shape, phases, strip), job);
  }
  // A zero past the end of y, times an infinity or a NaN in x, spoils a tap that never meets that value.
  // Summing again when that may have happened costs ordinary data nothing.
  if (STRIP > 1 && mayHaveNaN(sums)) {
    UNROLL for (int i = 0; i < jobSums; i++) sums[i] = 0;
    _Pragma("unroll 1") for (int strip = first + threadIdx.x % WAVE_SIZE; strip < end; strip += WAVE_SIZE) {
      addPoints(sums, args, Strip(shape, phases, strip), job);
    }
  }

  Real* filter = args.c + split * window.filterOf(window.groups, 0, 0);
  addLanes(sums, [&](int i, Real total) {
    int row = job.firstRow + i / (TAPS_DOWN * COLUMNS), column = job.firstColumn + i % COLUMNS;
    if (number < shape.jobs && row < window.rows && column < TAPS_ACROSS) {
      int tap = window.inFilter({job.depth, i / COLUMNS % TAPS_DOWN, column});
      filter[window.filterOf(job.group, row, job.channel) + tap] = total;
    }
  });
}
