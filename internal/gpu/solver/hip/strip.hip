// What the direct kernels share. A thread works on a strip: STRIP points of the result,
// one above the other, so that its neighbours read the neighbouring addresses. The points
// are GAP apart, which makes their taps meet the same source rows whatever the dilation.
//
// A phase has at most TAPS_DOWN × TAPS_ACROSS taps at a depth, SPACING_ACROSS apart.
// From one point of a strip to the next is ADVANCE taps down the source.

struct DirectShape {
  Window window;
  Divisor strips;  // in a column
  int stripCount;  // in a phase of a channel, over all examples
  Divisor rowChunks, phases, blocks;

  // For the filter's gradient.
  Divisor columnChunks, channels;
  int jobs, stripsPerBlock;
};

// sourceRows returns how many rows of the source some points of a strip meet under some taps.
__host__ DEVICE constexpr int sourceRows(int points, int taps) { return (points - 1) * ADVANCE + taps; }

struct Strip {
  const Window& window;
  int example, point[3];
  int source[3];  // where the first point's first tap is

  DEVICE Strip(const DirectShape& shape, const Phases& phases, int number) : window(shape.window) {
    point[2] = window.axis[2].points.peel(number);
    unsigned strip = shape.strips.peel(number);
    point[1] = strip / GAP * (GAP * STRIP) + strip % GAP;
    point[0] = FIRST_AXIS ? 0 : window.axis[0].points.peel(number);
    example = number;
    UNROLL for (int i = 0; i < 3; i++) source[i] = point[i] * window.axis[i].stride + phases.axis[i].origin;
  }

  DEVICE int depthAt(int tap) const { return source[0] + tap * window.axis[0].spacing; }

  // moveDown makes the second point the first.
  DEVICE void moveDown() {
    point[1] += GAP;
    source[1] += GAP * window.axis[1].stride;
  }

  // loadColumn reads what the strip meets under one column of the filter, or zeros if there is no such column.
  template <int rows>
  DEVICE void loadColumn(Real (&values)[rows], const Real* channel, int depth, int tap, bool exists) const {
    const Axis& down = window.axis[1];
    int across = inItsTurn(tap * SPACING_ACROSS);
    Guard inside = guard(exists && below(source[2] + across, window.axis[2].size));
    int64 top = window.inSource({depth, source[1], source[2]}), pitch = down.spacing * window.axis[2].size;
    UNROLL for (int i = 0; i < rows; i++) {
      Guard wanted = inside & guard(below(source[1] + i * down.spacing, down.size));
      values[i] = loadIf(wanted, channel, top + i * pitch + across);
    }
  }
};
