// Screening for the filter's gradient, which screen.go explains.
//
// A tap sums products of x and y, and Winograd's algorithm adds the rounding of products that are not among
// them: those of any x and any y in one patch. So among a block's patches, the greatest product of each
// tap is compared with the greatest of any patch.

constexpr int taps = IN - OUT + 1;
// The greatest product of each tap, and last that of any patch.
constexpr int peakCount = taps * taps + 1;

// A Logarithm is a Magnitude scaled so that two can be added, which stands for their product.
// Such a sum is positive unless a factor is zero.
typedef int Logarithm;

constexpr int logarithmShift = 2;
constexpr Logarithm hugeProduct = 0x7FFFFFFF;

DEVICE Logarithm logarithmOf(Magnitude m) { return m > 0 ? (m >> logarithmShift) + 1 : -(1 << 29); }

// toLogarithms converts a patch, and returns its greatest magnitude.
template <int side>
DEVICE Magnitude toLogarithms(int (&values)[side][side]) {
  Magnitude peak = 0;
  UNROLL for (int i = 0; i < side * side; i++) {
    int& value = values[i / side][i % side];
    peak = greatest(peak, value);
    value = logarithmOf(value);
  }
  return peak;
}

// spreadPatch gives each block four runs of patches from different parts of a plane. One run might lie
// wholly along an edge, where some taps meet only padding, and so fail on ordinary data.
DEVICE Patch spreadPatch(const TransformShape& s) {
  constexpr int runLength = THREADS / 4;
  unsigned blocks = s.patches.value / THREADS, quarter = threadIdx.x / runLength;
  unsigned plane = blockIdx.x / blocks, run = quarter * blocks + (blockIdx.x + quarter * (blocks * 3 / 8)) % blocks;
  return Patch(s, plane * s.patches.value + run * runLength + threadIdx.x % runLength);
}

// findPeaks finds the greatest products of the calling thread's patch, from what measure wrote of x and y.
// Planes are numbered as [group][depth of the filter][depth of y], and a block keeps to one.
DEVICE void findPeaks(Logarithm (&peaks)[peakCount], const Args<ScreenShape>& args) {
  const ScreenShape& s = args.given;
  Patch patch = spreadPatch(s.patches);
  int group = patch.plane, z = s.patches.depth.peel(group), tap = s.depth.taps.peel(group);
  int plane = s.depth.sourcePlane(z, tap);
  if (plane < 0) return;
  // Patches past the end start over from the first example.
  int image = s.examples.peel(patch.example) * s.groups + group;
  const Magnitude* ofX = reinterpret_cast<const Magnitude*>(args.a);
  const Magnitude* ofY = ofX + s.examples.value * s.groups * s.depth.size * s.sourceArea();
  int x[IN][IN] = {}, y[OUT][OUT] = {};
  s.raiseToSource(x, ofX, image * s.depth.size + plane, patch);
  s.raiseToResult(y, ofY, image * s.patches.depth.value + z, patch);
  Magnitude peakX = toLogarithms(x), peakY = toLogarithms(y);
  peaks[taps * taps] = greatest(peakX, peakY) > huge ? hugeProduct : logarithmOf(peakX) + logarithmOf(peakY);
  UNROLL for (int t = 0; t < taps * taps; t++) {
    UNROLL for (int i = 0; i < OUT * OUT; i++) {
      peaks[t] = greatest(peaks[t], x[i / OUT + t / taps][i % OUT + t % taps] + y[i / OUT][i % OUT]);
    }
  }
}

// screenGradient makes the DirectOutputs overflow if some tap's products are too small in some block.
DEVICE void screenGradient(const Args<ScreenShape>& args) {
  constexpr int pitch = THREADS + 1;
  Logarithm peaks[peakCount] = {}, *staged = reinterpret_cast<Logarithm*>(sharedMemory);
  findPeaks(peaks, args);
  UNROLL for (int i = 0; i < peakCount; i++) staged[i * pitch + threadIdx.x] = peaks[i];
  __syncthreads();
  if (threadIdx.x >= taps * taps) return;

  Logarithm ofTap = 0, ofPatches = 0;
  _Pragma("unroll 16") for (int i = 0; i < THREADS; i++) {
    ofTap = greatest(ofTap, staged[threadIdx.x * pitch + i]);
    ofPatches = greatest(ofPatches, staged[taps * taps * pitch + i]);
  }
  Logarithm enough = greatest(ofPatches - args.given.octaves * (octave >> logarithmShift), 1);
  if (ofPatches > 0 && ofTap < enough) args.direct->overflowed = 1;
}
