// The layers that treat all elements alike. A thread takes the eight of one byte of a mask.

typedef Pack<8> Octet;

struct ElementArgs {
  Operands io;
  int64 blocks, length;
  uint64 odds;

  DEVICE int64 words() const { return (length + 63) >> 6; }

  template <typename Visit>
  DEVICE void eachOctet(Visit visit) const { eachIndex(8 * words(), blocks, visit); }

  // load gives 0 for what lies past the end.
  DEVICE Octet load(int input, int64 i) const {
    if (8 * i + 8 <= length) return io.in<Octet>(input)[i];
    Octet octet;
#pragma unroll
    for (int j = 0; j < 8; j++) octet.at[j] = 8 * i + j < length ? io.in(input)[8 * i + j] : Real(0);
    return octet;
  }

  DEVICE void store(int64 i, const Octet& octet) const {
    if (8 * i + 8 <= length) {
      io.out<Octet>(0)[i] = octet;
      return;
    }
#pragma unroll
    for (int j = 0; j < 8; j++)
      if (8 * i + j < length) io.out(0)[8 * i + j] = octet.at[j];
  }
};

DEVICE void addTensors(const ElementArgs& a) {
  a.eachOctet([&](int64 i) {
    Octet sum = a.load(0, i);
    const Octet other = a.load(1, i);
#pragma unroll
    for (int j = 0; j < 8; j++) sum.at[j] += other.at[j];
    a.store(i, sum);
  });
}

DEVICE void rectify(const ElementArgs& a) {
  const Real factor = Real(a.io.factor);
  a.eachOctet([&](int64 i) {
    Octet x = a.load(0, i);
    unsigned bits = 0;
#pragma unroll
    for (int j = 0; j < 8; j++) {
      const bool negative = x.at[j] < Real(0);
      bits |= unsigned(negative) << j;
      x.at[j] = negative ? x.at[j] * factor : x.at[j];
    }
    a.store(i, x);
    a.io.out<unsigned char>(1)[i] = bits;
  });
}

DEVICE unsigned signBit(Real value) {
  union {
    Real real;
    unsigned words[sizeof(Real) / 4];
  } bits = {value};
  return bits.words[sizeof(Real) / 4 - 1] >> 31;
}

DEVICE void signs(const ElementArgs& a) {
  a.eachOctet([&](int64 i) {
    const Octet x = a.load(0, i);
    unsigned bits = 0;
#pragma unroll
    for (int j = 0; j < 8; j++) bits |= signBit(x.at[j]) << j;
    a.io.out<unsigned char>(0)[i] = bits;
  });
}

DEVICE void selectFactor(const ElementArgs& a) {
  const Real factor = Real(a.io.factor), otherwise = Real(a.io.otherwise);
  a.eachOctet([&](int64 i) {
    const unsigned bits = a.io.in<unsigned char>(1)[i];
    Octet x = a.load(0, i);
#pragma unroll
    for (int j = 0; j < 8; j++) x.at[j] *= bits >> j & 1 ? factor : otherwise;
    a.store(i, x);
  });
}

// noise is layer.Noise.
DEVICE uint64 noise(uint64 key, uint64 counter) {
  uint64 z = key + (counter + 1) * 0x9E3779B97F4A7C15ull;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ull;
  z = (z ^ z >> 27) * 0x94D049BB133111EBull;
  return z ^ z >> 31;
}

// draw compares 64 numbers with the odds at once, from the lowest digit to the highest.
DEVICE void draw(const ElementArgs& a) {
  constexpr int digits = 16;
  const uint64 key = noise(a.io.seed, 0);
  eachIndex(a.words(), a.blocks, [&](int64 word) {
    uint64 below = 0;
    for (int digit = 0; digit < digits; digit++) {
      const uint64 zeros = ~noise(key, word * digits + digit);
      below = a.odds >> digit & 1 ? below | zeros : below & zeros;
    }
    if (a.odds >> digits) below = ~0ull;
    const int64 spare = 64 * (word + 1) - a.length;
    a.io.out<uint64>(0)[word] = spare > 0 ? below & ~0ull >> spare : below;
  });
}
