// The first step of screening, which screen.go explains.

// A Magnitude is the upper 32 bits of an absolute value. Compared as integers these keep their order, with
// NaN above infinity, and the difference of two is roughly the logarithm of their ratio.
typedef int Magnitude;

constexpr int realWords = sizeof(Real) / 4;
constexpr Magnitude octave = 1 << (realWords == 1 ? 23 : 20);
constexpr Magnitude magnitudeOfOne = (1 << 30) - octave;
// Larger values are left to direct sums. They mark missing data, or might overflow in the transforms.
constexpr Magnitude huge = magnitudeOfOne + 48 * octave;

DEVICE Magnitude magnitudeOf(const Real* value) {
  Pack<unsigned, realWords> words = loadPack<realWords>(reinterpret_cast<const unsigned*>(value));
  // The lower word counts for one bit, so that only zero has the magnitude 0.
  return (words.at[realWords - 1] & 0x7FFFFFFF) | (realWords > 1 && words.at[0] != 0);
}

// Images is x or y.
struct Images {
  int pixels;       // over all examples and groups
  int channels;     // of one group
  Divisor volume;   // the pixels of one channel
  Divisor readers;  // the threads that share a pixel's channels
  int blocks;
};

struct MeasureShape {
  Images a, b;  // b may have no blocks
  int lists;    // of the DirectOutputs
};

// measureImages writes each pixel's greatest magnitude over a group's channels, as [example][group][pixel].
DEVICE void measureImages(Magnitude* result, const Real* values, const Images& s, int block) {
  constexpr int loadsAtOnce = 8;
  int width = s.readers.divide(THREADS), reader = threadIdx.x * s.readers.value / THREADS;
  int pixel = (block - reader) * width + threadIdx.x;
  int group = least(pixel, s.pixels - 1), inChannel = s.volume.peel(group);
  const Real* source = values + (group * s.channels * s.volume.value + inChannel);
  Magnitude peak = 0;
  _Pragma("unroll 1") for (int first = reader; first < s.channels; first += loadsAtOnce * s.readers.value) {
    UNROLL for (int i = 0; i < loadsAtOnce; i++) {
      int channel = least(first + i * s.readers.value, s.channels - 1);
      peak = greatest(peak, magnitudeOf(source + channel * s.volume.value));
    }
  }

  Magnitude* peaks = reinterpret_cast<Magnitude*>(sharedMemory) + threadIdx.x;
  *peaks = peak;
  __syncthreads();
  if (reader > 0 || pixel >= s.pixels) return;
  for (int other = 1; other < s.readers.value; other++) peak = greatest(peak, peaks[other * width]);
  result[pixel] = peak;
}

// measure writes the magnitudes of a and then those of b, and empties the DirectOutputs.
DEVICE void measure(const Args<MeasureShape>& args) {
  const MeasureShape& s = args.given;
  int block = blockIdx.x;
  if (block == 0) {
    args.direct->any = args.direct->overflowed = 0;
    _Pragma("unroll 1") for (int i = threadIdx.x; i < s.lists; i += THREADS) args.direct->counts()[i] = 0;
  }
  Magnitude* result = reinterpret_cast<Magnitude*>(args.c);
  if (block < s.a.blocks) {
    measureImages(result, args.a, s.a, block);
  } else {
    measureImages(result + s.a.pixels, args.b, s.b, block - s.a.blocks);
  }
}
