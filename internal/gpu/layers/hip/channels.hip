// The layers that sum over channels, or apply a channel's numbers to its elements.

constexpr int widePack = 16 / sizeof(Real);

// Tiling cuts [examples, channels, plane] into tiles, each for one block. The bits of a
// thread's number are, from the lowest: its place in the plane, its channel, its example.
struct Tiling {
  int64 examples, channels, plane;  // a plane counts packs
  int64 tileExamples, tilePlane;
  unsigned planeTiles, channelTiles, parts;  // a channel lies in as many tiles as it has parts
  int planeBits, channelBits;
  int wide;  // whether a pack is widePack elements, or one
};

struct ChannelArgs {
  Operands io;
  int64 blocks;
  Tiling tiling;
  int64 gathers;  // whether the tiling is over the partial results in the workspace

  // deviationScale is 1 / √(variance + epsilon), from the stats.
  DEVICE Real deviationScale(int64 channel) const {
    return Real(1) / sqrt(io.in(1)[tiling.channels + channel] + Real(io.epsilon));
  }
};

// Share is what a thread has of a tile, all in one channel.
struct Share {
  const Tiling& t;
  int64 channel;
  unsigned planeTile, exampleTile;

  DEVICE Share(const Tiling& t, unsigned tile) : t(t) {
    const unsigned rest = tile / t.planeTiles;
    planeTile = tile % t.planeTiles;
    exampleTile = rest / t.channelTiles;
    channel = (int64(rest % t.channelTiles) << t.channelBits) + ((threadIdx.x & channelMask()) >> t.planeBits);
  }

  DEVICE unsigned channelMask() const { return ((1u << t.channelBits) - 1) << t.planeBits; }
  DEVICE bool exists() const { return channel < t.channels; }
  DEVICE unsigned part() const { return exampleTile * t.planeTiles + planeTile; }

  template <typename Visit>
  DEVICE void eachPack(Visit visit) const {
    const int exampleShift = t.planeBits + t.channelBits, planeStep = 1 << t.planeBits;
    const int64 firstExample = exampleTile * t.tileExamples, firstPack = planeTile * t.tilePlane;
    const int examples = int(min(t.tileExamples, t.examples - firstExample));
    const int packs = int(min(t.tilePlane, t.plane - firstPack));
    const int64 origin = (firstExample * t.channels + channel) * t.plane + firstPack, exampleStride = t.channels * t.plane;
    for (int n = threadIdx.x >> exampleShift; n < examples; n += THREADS >> exampleShift)
      for (int i = threadIdx.x & (planeStep - 1); i < packs; i += planeStep) visit(origin + uint64(unsigned(n)) * exampleStride + i);
  }
};

template <typename Visit>
DEVICE void eachTile(const ChannelArgs& a, Visit visit) {
  const unsigned tiles = a.tiling.parts * a.tiling.channelTiles;
  for (unsigned tile = blockIdx.x; tile < tiles; tile += unsigned(a.blocks)) visit(Share(a.tiling, tile));
}

// A Map is made for one channel, and gives each pack of the result.
template <typename Map>
DEVICE void mapChannels(const ChannelArgs& a) {
  eachTile(a, [&](const Share& share) {
    if (!share.exists()) return;
    const Map map(a, share.channel);
    if (a.tiling.wide)
      share.eachPack([&](int64 i) { a.io.out<Pack<widePack>>(0)[i] = map.template at<widePack>(a.io, i); });
    else
      share.eachPack([&](int64 i) { a.io.out<Pack<1>>(0)[i] = map.template at<1>(a.io, i); });
  });
}

struct Spread {
  Real value;

  DEVICE Spread(const ChannelArgs& a, int64 c) : value(a.io.in(0)[c] * Real(a.io.factor)) {}

  template <int N>
  DEVICE Pack<N> at(const Operands&, int64) const {
    Pack<N> y;
    for (int j = 0; j < N; j++) y.at[j] = value;
    return y;
  }
};

struct Normalize {
  Real mean, gain, bias;

  DEVICE Normalize(const ChannelArgs& a, int64 c)
      : mean(a.io.in(1)[c]), gain(a.io.in(2)[c] * a.deviationScale(c)), bias(a.io.in(3)[c]) {}

  template <int N>
  DEVICE Pack<N> at(const Operands& io, int64 i) const {
    Pack<N> x = io.in<Pack<N>>(0)[i];
    for (int j = 0; j < N; j++) x.at[j] = (x.at[j] - mean) * gain + bias;
    return x;
  }
};

struct NormalizeGradient {
  Real mean, gain, offset, slope;

  DEVICE NormalizeGradient(const ChannelArgs& a, int64 c) : mean(a.io.in(1)[c]) {
    const Real scale = a.deviationScale(c), factor = Real(a.io.factor);
    gain = a.io.in(3)[c] * scale;
    offset = factor * a.io.in(4)[c];
    slope = factor * a.io.in(4)[a.tiling.channels + c] * scale;
  }

  template <int N>
  DEVICE Pack<N> at(const Operands& io, int64 i) const {
    const Pack<N> x = io.in<Pack<N>>(0)[i];
    Pack<N> dy = io.in<Pack<N>>(2)[i];
    for (int j = 0; j < N; j++) dy.at[j] = (dy.at[j] - offset - (x.at[j] - mean) * slope) * gain;
    return dy;
  }
};

// mergeBlock gives the first thread of each channel the merged results of all its threads.
template <typename Partial>
DEVICE Partial mergeBlock(Partial mine, unsigned channelMask) {
  __shared__ Partial partials[THREADS];
  const unsigned place = threadIdx.x & ~channelMask;
  for (unsigned bit = THREADS / 2; bit > 0; bit /= 2) {
    if (bit & channelMask) continue;
    if (place >= bit && place < 2 * bit) partials[threadIdx.x] = mine;
    __syncthreads();
    if (place < bit) mine.merge(partials[threadIdx.x + bit]);
  }
  __syncthreads();
  return mine;
}

// A Reduction is made for one channel. It gives the Partial of each pack, and finishes
// their merger. A channel in several parts takes a second launch, which gathers them.
template <typename Reduction>
DEVICE void reduceChannels(const ChannelArgs& a) {
  typedef typename Reduction::Partial Partial;
  Partial* parts = static_cast<Partial*>(a.io.workspace);
  eachTile(a, [&](const Share& share) {
    const Reduction reduction(a, share.exists() ? share.channel : 0);
    Partial total = {};
    if (share.exists()) {
      if (a.gathers)
        share.eachPack([&](int64 i) { total.merge(parts[i]); });
      else if (a.tiling.wide)
        share.eachPack([&](int64 i) { total.merge(reduction.template at<widePack>(a.io, i)); });
      else
        share.eachPack([&](int64 i) { total.merge(reduction.template at<1>(a.io, i)); });
    }
    total = mergeBlock(total, share.channelMask());
    if (!share.exists() || threadIdx.x & ~share.channelMask()) return;
    if (a.tiling.parts > 1)
      parts[share.channel * a.tiling.parts + share.part()] = total;
    else
      reduction.finish(a, share.channel, total);
  });
}

struct Sum {
  struct Partial {
    Real sum;

    DEVICE void merge(Partial other) { sum += other.sum; }
  };

  DEVICE Sum(const ChannelArgs&, int64) {}

  template <int N>
  DEVICE Partial at(const Operands& io, int64 i) const {
    const Pack<N> x = io.in<Pack<N>>(0)[i];
    Partial p = {};
    for (int j = 0; j < N; j++) p.sum += x.at[j];
    return p;
  }

  DEVICE void finish(const ChannelArgs& a, int64 c, Partial total) const { a.io.out(0)[c] = total.sum * Real(a.io.factor); }
};

struct NormalizeSums {
  struct Partial {
    Real sum, products;

    DEVICE void merge(Partial other) {
      sum += other.sum;
      products += other.products;
    }
  };

  Real mean;

  DEVICE NormalizeSums(const ChannelArgs& a, int64 c) : mean(a.io.in(1)[c]) {}

  template <int N>
  DEVICE Partial at(const Operands& io, int64 i) const {
    const Pack<N> x = io.in<Pack<N>>(0)[i], dy = io.in<Pack<N>>(2)[i];
    Partial p = {};
    for (int j = 0; j < N; j++) p.merge({dy.at[j], dy.at[j] * (x.at[j] - mean)});
    return p;
  }

  DEVICE void finish(const ChannelArgs& a, int64 c, Partial total) const {
    a.io.out(0)[c] = total.sum;
    a.io.out(0)[a.tiling.channels + c] = total.products * a.deviationScale(c);
  }
};

// Moments merges by Chan's rule. A mean is kept with what its rounding lost, so that
// a large mean does not swamp a small deviation.
struct Moments {
  struct Partial {
    Real count, mean, rest, squares;

    DEVICE void merge(Partial other) {
      if (count == Real(0)) {
        *this = other;
        return;
      }
      if (other.count == Real(0)) return;
      const Real gap = (other.mean - mean) + (other.rest - rest), weight = other.count / (count + other.count);
      const Real step = rest + gap * weight, moved = mean + step;
      *this = {count + other.count, moved, step - (moved - mean), squares + other.squares + gap * weight * count * gap};
    }
  };

  DEVICE Moments(const ChannelArgs&, int64) {}

  template <int N>
  DEVICE Partial at(const Operands& io, int64 i) const {
    const Pack<N> x = io.in<Pack<N>>(0)[i];
    Partial p = {Real(N), x.at[0], 0, 0};
    for (int j = 0; j < N; j++) p.rest += (x.at[j] - p.mean) * (Real(1) / N);
    for (int j = 0; j < N; j++) {
      const Real deviation = x.at[j] - p.mean - p.rest;
      p.squares += deviation * deviation;
    }
    return p;
  }

  DEVICE void finish(const ChannelArgs& a, int64 c, Partial total) const {
    a.io.out(0)[c] = total.mean + total.rest;
    a.io.out(0)[a.tiling.channels + c] = total.squares / total.count;
  }
};
