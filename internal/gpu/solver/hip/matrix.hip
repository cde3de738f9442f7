// Operands that lie in memory as matrices, and the GEMM.

// Matrix is a batch of matrices of `lines` lines. A line is `length` long, and contiguous
// but for a jump after each segment: one channel of a tensor has a segment in each example.
struct Matrix {
  int lines, length, pitch, batchStride;
  Divisor segment;
  int segmentStride;
  int wide;  // whether four values of a line from a multiple of four are one aligned Pack

  DEVICE unsigned offset(int along) const {
    int within = segment.peel(along);
    return unsigned(along) * segmentStride + within;
  }
};

// AlongLoader fills a slab from a matrix whose lines run along k. Neighbouring threads load neighbouring k.
template <typename Slab, int width>
struct AlongLoader {
  static constexpr int perLine = Slab::depth / width, linesAtOnce = THREADS / perLine;
  static constexpr int turns = ceilDiv(Slab::lines, linesAtOnce);

  const Matrix& matrix;
  const Real* values;
  unsigned origin;
  int lines;  // from the origin on
  Pack<Real, width> held[turns];

  static DEVICE int line() { return threadIdx.x / perLine; }
  static DEVICE int along() { return threadIdx.x % perLine * width; }

  DEVICE AlongLoader(const Matrix& matrix, const Real* values, int batch, int first)
      : matrix(matrix),
        values(values),
        origin(batch * matrix.batchStride + unsigned(first + line()) * matrix.pitch),
        lines(least(matrix.lines - first, Slab::lines) - line()) {}

  DEVICE void fetch(int k) {
    int end = k + along() < matrix.length ? lines : 0;
    const Real* source = values + (origin + matrix.offset(k + along()));
    UNROLL for (int i = 0; i < turns; i++, source += int64(linesAtOnce) * matrix.pitch) {
      held[i] = loadPackIf<width>(i * linesAtOnce < end, source);
    }
  }

  DEVICE void stash(Slab slab) const {
    UNROLL for (int i = 0; i < turns; i++) {
      int at = line() + i * linesAtOnce;
      if ((i + 1) * linesAtOnce <= Slab::lines || at < Slab::lines) slab.put(at, along(), held[i]);
    }
  }
};

// AcrossLoader fills a slab from a matrix with a line for each k. A thread transposes squares of 4×4.
template <typename Slab, int width>
struct AcrossLoader {
  static constexpr int deep = least(Slab::depth / 4, 4), across = Slab::lines / 4;
  static constexpr int total = across * Slab::depth / 4, squares = ceilDiv(total, THREADS);

  const Matrix& matrix;
  const Real* values;
  unsigned origins[squares][4 / width];
  Pack<Real, 4> held[squares][4];

  // Neighbours go along k first, which keeps their stores in different banks.
  static DEVICE unsigned square(int i) { return threadIdx.x + i * THREADS; }
  static DEVICE bool exists(int i) { return (i + 1) * THREADS <= total || square(i) < total; }
  static DEVICE int line(int i) { return square(i) / deep % across * 4; }
  static DEVICE int along(int i) { return (square(i) % deep + square(i) / (deep * across) * deep) * 4; }

  // Lines past the end repeat the last, and their sums are not stored.
  DEVICE AcrossLoader(const Matrix& matrix, const Real* values, int batch, int first) : matrix(matrix), values(values) {
    UNROLL for (int i = 0; i < squares; i++) {
      UNROLL for (int j = 0; j < 4; j += width) {
        int start = least(first + line(i) + j, matrix.length - width);
        origins[i][j / width] = batch * matrix.batchStride + matrix.offset(start);
      }
    }
  }

  DEVICE void fetch(int top) {
    UNROLL for (int i = 0; i < squares; i++) {
      int end = exists(i) ? matrix.lines - top - along(i) : 0;
      UNROLL for (int j = 0; j < 4; j += width) {
        const Real* source = values + (origins[i][j / width] + unsigned(top + along(i)) * matrix.pitch);
        UNROLL for (int k = 0; k < 4; k++) {
          Pack<Real, width> pack = loadPackIf<width>(k < end, source + int64(k) * matrix.pitch);
          UNROLL for (int v = 0; v < width; v++) held[i][j + v].at[k] = pack.at[v];
        }
      }
    }
  }

  DEVICE void stash(Slab slab) const {
    UNROLL for (int i = 0; i < squares; i++) {
      UNROLL for (int j = 0; j < 4; j++) {
        if (exists(i)) slab.put(line(i) + j, along(i), held[i][j]);
      }
    }
  }
};

struct GemmShape {
  Tiling tiling;
  int depth;
  Matrix a, b, c;
};

// GemmResult is the part of Gemm that stores, which does not depend on transposes.
struct GemmResult {
  const Args<GemmShape>& args;
  const GemmShape& shape;
  int batch;

  DEVICE GemmResult(const Args<GemmShape>& args, const GemmShape& shape, int batch, int)
      : args(args), shape(shape), batch(batch) {}

  DEVICE Result result() const {
    return Result::of(args, batch * shape.c.batchStride, shape.c.pitch, shape.c.wide, batch * shape.c.lines);
  }
  DEVICE int offset(int column) const { return shape.c.offset(column); }
};

template <template <typename, int> class LeftLoader, template <typename, int> class RightLoader>
struct Gemm : GemmResult {
  DEVICE Gemm(const Args<GemmShape>& args, const GemmShape& shape, int batch, int phase)
      : GemmResult(args, shape, batch, phase) {}

  DEVICE bool lacks(int) const { return false; }
  DEVICE int depth() const { return shape.depth; }
  DEVICE bool wide() const { return shape.a.wide & shape.b.wide; }

  template <typename Slab, int width>
  DEVICE LeftLoader<Slab, width> left(int row) const {
    return {shape.a, args.a, batch, row};
  }

  template <typename Slab, int width>
  DEVICE RightLoader<Slab, width> right(int column) const {
    return {shape.b, args.b, batch, column};
  }
};
