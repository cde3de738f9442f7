// Screening finds the outputs that Winograd's algorithm would get wrong, as screen.go explains.
// A patch has IN×IN inputs and OUT×OUT outputs. In backward-weights the source is x, and y stands for the result.

// DepthAxis says which planes of the source a plane of the result reads.
struct DepthAxis {
  int size;                     // of the source
  int points;                   // the most planes of the result that a phase has
  int stride, origin, spacing;  // from plane to plane, of the first plane's first tap, and from tap to tap
  Divisor taps;
  Divisor phases;  // the stride of a backward-data pass, or 1

  // sourcePlane returns the plane that a tap meets, or -1.
  DEVICE int sourcePlane(int resultPlane, int tap) const {
    int plane = resultPlane * stride + origin + tap * spacing;
    if (plane < 0 || phases.peel(plane) != 0) return -1;
    return plane < size ? plane : -1;
  }
};

struct ScreenShape {
  TransformShape patches;  // of the source, but with a plane for each group and depth of the result
  DepthAxis depth;
  Divisor examples;
  int groups;
  int height, width;  // of the result
  int octaves;        // by which a window may be smaller than its patch
  int capacity;       // of a list

  DEVICE int sourceArea() const { return patches.down.size * patches.across.size; }

  // row and column say where an output of a patch is in the result.
  DEVICE int row(const Patch& p, int i) const { return p.top - patches.down.origin + i * patches.down.dilation.value; }
  DEVICE int column(const Patch& p, int j) const {
    return p.left - patches.across.origin + j * patches.across.dilation.value;
  }

  // raiseToSource raises each of a patch's peaks to the magnitude at its place in a plane of the source.
  DEVICE void raiseToSource(Magnitude (&peaks)[IN][IN], const Magnitude* source, int plane, const Patch& p) const {
    raise(peaks, source + plane * sourceArea(), patches.down.size, patches.across.size, p.top, p.left);
  }

  DEVICE void raiseToResult(Magnitude (&peaks)[OUT][OUT], const Magnitude* result, int plane, const Patch& p) const {
    raise(peaks, result + plane * height * width, height, width, row(p, 0), column(p, 0));
  }

  template <int side>
  DEVICE void raise(Magnitude (&peaks)[side][side], const Magnitude* plane, int rows, int columns, int top,
                    int left) const {
    UNROLL for (int i = 0; i < side; i++) {
      int y = inItsTurn(top) + i * patches.down.dilation.value;
      Guard inside = guard(below(y, rows));
      UNROLL for (int j = 0; j < side; j++) {
        int x = left + j * patches.across.dilation.value;
        peaks[i][j] = greatest(peaks[i][j], loadIf(inside & guard(below(x, columns)), plane, int64(y * columns) + x));
      }
    }
  }
};

// slideWindow takes the greatest of each window along the rows, and transposes.
template <int rows>
DEVICE void slideWindow(Magnitude (&out)[OUT][rows], const Magnitude (&in)[rows][IN]) {
  UNROLL for (int row = 0; row < rows; row++) {
    UNROLL for (int i = 0; i < OUT; i++) {
      out[i][row] = in[row][i];
      UNROLL for (int tap = 1; tap <= IN - OUT; tap++) out[i][row] = greatest(out[i][row], in[row][i + tap]);
    }
  }
}

// listOutputs adds some outputs of a patch to the DirectOutputs, but for those that overhang the result.
DEVICE void listOutputs(PatchMask outputs, const Args<ScreenShape>& args, const Patch& patch, int group, int z) {
  const ScreenShape& s = args.given;
  auto row = [&](unsigned i) { return s.row(patch, i / OUT); };
  auto column = [&](unsigned i) { return s.column(patch, i % OUT); };
  int count = 0;
  _Pragma("unroll 1") for (int i = 0; i < OUT * OUT; i++) {
    if (row(i) >= s.height || column(i) >= s.width) outputs &= ~(PatchMask(1) << i);
    count += outputs >> i & 1;
  }
  if (count == 0) return;

  DirectOutputs& direct = *args.direct;
  int list = group * s.depth.phases.value + s.depth.phases.peel(z);
  int first = atomicAdd(direct.counts() + list, count);
  direct.any = 1;
  if (first + count > s.capacity) {
    direct.overflowed = 1;
    return;
  }
  int* points = direct.points(list, s.groups * s.depth.phases.value, s.capacity) + first;
  _Pragma("unroll 1") for (int i = 0; i < OUT * OUT; i++) {
    if (outputs >> i & 1) *points++ = ((patch.example * s.depth.points + z) * s.height + row(i)) * s.width + column(i);
  }
}

// screen reads what measure wrote. For each patch it writes a PatchMask of the outputs whose windows are all
// zeros, and it lists the other outputs that need direct sums.
DEVICE void screen(const Args<ScreenShape>& args) {
  const ScreenShape& s = args.given;
  Patch patch(s.patches);
  if (patch.plane >= s.patches.planes || patch.example >= s.patches.examples) return;
  int group = patch.plane, z = s.patches.depth.peel(group);
  Magnitude peaks[IN][IN] = {}, half[OUT][IN], windows[OUT][OUT];
  _Pragma("unroll 1") for (int tap = 0; tap < s.depth.taps.value; tap++) {
    int plane = s.depth.sourcePlane(z, tap), first = (patch.example * s.groups + group) * s.depth.size;
    if (plane >= 0) s.raiseToSource(peaks, reinterpret_cast<const Magnitude*>(args.a), first + plane, patch);
  }
  slideWindow(half, peaks);
  slideWindow(windows, half);

  Magnitude peak = 0;
  UNROLL for (int i = 0; i < OUT * OUT; i++) peak = greatest(peak, windows[i / OUT][i % OUT]);
  unsigned enough = peak > huge ? ~0u : greatest(peak - s.octaves * octave, 0);
  PatchMask zeros = 0, small = 0;
  UNROLL for (int i = 0; i < OUT * OUT; i++) {
    unsigned window = windows[i / OUT][i % OUT];
    zeros |= PatchMask(window == 0) << i;
    small |= PatchMask(window < enough) << i;
  }
  reinterpret_cast<PatchMask*>(args.c)[patch.number] = zeros;
  if (small & ~zeros) listOutputs(small & ~zeros, args, patch, group, z);
}
