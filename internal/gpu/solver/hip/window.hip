// Forward and backward-data as one thing: a filter slides over a source to give a result.
//
// A strided backward pass falls into phases, one for each remainder of the result's
// position by the stride. Each is a dense correlation with the few taps that reach it.
// FIRST_AXIS is 1 when there is no depth, and PHASED is 0 when there is one phase.

struct Axis {
  int size, extent, filter;  // of the source, the result and the filter
  Divisor points, taps;      // the most that a phase has
  int stride, spacing;       // in the source, from point to point and from tap to tap
  int origin;                // in the source, of the first point's first tap
  int firstTap, tapStep;     // in the filter

  Divisor phases;
  Divisor tapPhases;  // how many phases can have taps
  int fullPhases;     // how many have all `taps`; the rest of those have fewerTaps
  Divisor fewerTaps;
  int dilation, shift;  // a phase t with taps starts at (t*dilation + shift) % phases
};

struct Window {
  Axis axis[3];
  int examples, groups;
  int channels, rows;            // of the source and of the result, in one group
  int channelStride, rowStride;  // in the filter
  int sourcePlane, resultPlane, filterPlane;

  DEVICE int sourceOf(int example, int group) const { return (example * groups + group) * channels * sourcePlane; }
  DEVICE int resultOf(int example, int group) const { return (example * groups + group) * rows * resultPlane; }
  DEVICE int filterOf(int group, int row, int channel) const {
    return group * rows * channels * filterPlane + row * rowStride + channel * channelStride;
  }

  DEVICE int inSource(const int (&at)[3]) const { return (at[0] * axis[1].size + at[1]) * axis[2].size + at[2]; }
  DEVICE int inResult(const int (&at)[3]) const { return (at[0] * axis[1].extent + at[1]) * axis[2].extent + at[2]; }
  DEVICE int inFilter(const int (&at)[3]) const { return (at[0] * axis[1].filter + at[1]) * axis[2].filter + at[2]; }
};

// Phase is one phase along one axis.
struct Phase {
  int first, step;  // in the result
  int origin, firstTap;
  Divisor taps;

  // of peels the axis's digit off the number of a phase.
  static DEVICE Phase of(const Axis& axis, int& number) {
    if (!PHASED) return {0, 1, axis.origin, axis.firstTap, axis.taps};
    int gap = axis.phases.peel(number), t = axis.tapPhases.peel(gap);
    int ahead = t * axis.dilation + axis.shift + gap, first = axis.phases.peel(ahead);
    int lacks = t >= axis.fullPhases;
    Divisor taps = {gap > 0 ? 0 : axis.taps.value - lacks, lacks ? axis.fewerTaps.magic : axis.taps.magic,
                    lacks ? axis.fewerTaps.shift : axis.taps.shift};
    return {first, axis.phases.value, axis.origin - ahead + lacks * axis.spacing,
            axis.firstTap + t + lacks * axis.tapStep, taps};
  }
};

struct Phases {
  Phase axis[3];

  DEVICE Phases(const Window& window, int number) {
    UNROLL for (int i = 2; i >= 0; i--) {
      axis[i] = i < FIRST_AXIS ? Phase{0, 1, 0, 0, {1, 1, 0}} : Phase::of(window.axis[i], number);
    }
  }

  DEVICE int taps() const { return axis[0].taps.value * axis[1].taps.value * axis[2].taps.value; }
};
