// A Total is a reduction of some points. It adds a batch of values, of which the first is
// always valid and the invalid ones repeat valid ones, and it merges with other totals.

enum Reduction { None, Sum, Mean, Greatest, Variance };

template <Reduction reduction>
struct Total {
  Real sum;

  DEVICE static Total empty() { return {0}; }
  DEVICE Total shuffled(unsigned laneMask) const { return {shuffle(sum, laneMask)}; }
  DEVICE void merge(Total other) { sum += other.sum; }
  DEVICE Real result(Real points) const { return reduction == Mean ? sum / points : sum; }

  template <int n>
  DEVICE void add(const Real (&values)[n], const bool (&valid)[n]) {
    Real batch = values[0];
    UNROLL for (int i = 1; i < n; i++) batch += valid[i] ? values[i] : Real(0);
    sum += batch;
  }
};

template <>
struct Total<Greatest> {
  Real greatest;

  DEVICE static Total empty() { return {Real(-__uint_as_float(0x7F800000))}; }
  DEVICE Total shuffled(unsigned laneMask) const { return {shuffle(greatest, laneMask)}; }
  DEVICE void merge(Total other) { greatest = opMax(greatest, other.greatest); }
  DEVICE Real result(Real) const { return greatest; }

  template <int n>
  DEVICE void add(const Real (&values)[n], const bool (&)[n]) {
    UNROLL for (int i = 0; i < n; i++) greatest = opMax(greatest, values[i]);
  }
};

// A variance sums the deviations from a pivot, and their squares. The pivot follows the
// mean, so that a large mean does not swamp a small deviation. It need not be exact.
template <>
struct Total<Variance> {
  Real count, pivot, sum, squares;

  DEVICE static Total empty() { return {0, 0, 0, 0}; }

  DEVICE Total shuffled(unsigned mask) const {
    return {shuffle(count, mask), shuffle(pivot, mask), shuffle(sum, mask), shuffle(squares, mask)};
  }

  DEVICE void movePivot(Real to) {
    const Real step = to - pivot, moved = opMulAdd(-count, step, sum);
    *this = {count, to, moved, opMulAdd(-step, sum + moved, squares)};
  }

  DEVICE void merge(Total other) {
    if (count == 0) pivot = other.pivot;
    if (other.count == 0) other.pivot = pivot;
    const Real all = count + other.count, excess = opMulAdd(other.count, other.pivot - pivot, sum + other.sum);
    movePivot(opMulAdd(excess, nearInverse(opMax(all, 1)), pivot));
    other.movePivot(pivot);
    *this = {all, pivot, sum + other.sum, squares + other.squares};
  }

  DEVICE Real result(Real points) const { return opMax((squares - sum * (sum / points)) / points, 0); }

  template <int n>
  DEVICE void add(const Real (&values)[n], const bool (&valid)[n]) {
    if (count == 0) pivot = values[0];
    Real batchSquares = 0;
    int added = 0;
    UNROLL for (int i = 0; i < n; i++) {
      const Real deviation = valid[i] ? values[i] - pivot : Real(0);
      sum += deviation;
      batchSquares = opMulAdd(deviation, deviation, batchSquares);
      added += valid[i];
    }
    count += Real(added);
    squares += batchSquares;
    movePivot(opMulAdd(sum, nearInverse(count), pivot));
  }
};

// mergeLanes merges the totals of the threads whose numbers differ only in the bits of
// laneMask. The first of those threads gets the result.
template <typename T, int n>
DEVICE void mergeLanes(T (&totals)[n], unsigned laneMask) {
  _Pragma("unroll 1") for (unsigned rest = laneMask % WAVE_SIZE; rest; rest &= rest - 1) {
    UNROLL for (int i = 0; i < n; i++) totals[i].merge(totals[i].shuffled(rest & -rest));
  }
  const unsigned waveMask = laneMask & ~(WAVE_SIZE - 1);
  if (!waveMask) return;

  __shared__ T shared[n][THREADS];
  UNROLL for (int i = 0; i < n; i++) shared[i][threadIdx.x] = totals[i];
  __syncthreads();
  if (!(threadIdx.x & laneMask)) {
    // This counts through the numbers that have no bits but those of waveMask.
    _Pragma("unroll 1") for (unsigned other = waveMask & -waveMask; other; other = (other - waveMask) & waveMask) {
      UNROLL for (int i = 0; i < n; i++) totals[i].merge(shared[i][threadIdx.x + other]);
    }
  }
  __syncthreads();
}
