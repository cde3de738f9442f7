// A kernel's arguments, and its loads and stores.
//
// K is the struct that source.go generates. A thread works on packs of K::width neighbouring
// points. Operands with the same strides share a layout, whose offsets are worked out once.

// Access is how an operand's elements lie along a pack.
enum Access { Single, Packed, Strided, Random };

struct Operand {
  int layout;
  Access access;
  bool invariant;  // whether it is the same all along the loop
  Reduction reduction;
};

template <int n>
struct Constant {
  static constexpr int value = n;
};

// each calls visit with Constant<first> and so on, up to but not including end.
template <int first, int end, typename Visit>
DEVICE void each(Visit visit) {
  if constexpr (first < end) {
    visit(Constant<first>());
    each<first + 1, end>(visit);
  }
}

template <int width>
struct alignas(width * sizeof(Real)) Pack {
  Real at[width];
};

// Values holds a pack of each operand, inputs first.
template <typename K>
struct Values {
  Pack<K::width> of[K::operandCount];
};

DEVICE unsigned highProduct(unsigned a, unsigned b) { return __umulhi(a, b); }
DEVICE uint64 highProduct(uint64 a, uint64 b) { return __umul64hi(a, b); }

// Divisor divides by a multiplication. The dividend's top bit must be clear.
struct Divisor {
  Index value, magic, shift;

  // peel removes the lowest digit of n in this base, and returns it.
  DEVICE Index peel(Index& n) const {
    const Index rest = (highProduct(n, magic) + n) >> shift, digit = n - rest * value;
    n = rest;
    return digit;
  }
};

template <typename K>
struct Offsets {
  Index of[K::layouts];
};

// Axes numbers the packs of some axes, and lists the fastest axis first.
template <typename K, int rank>
struct Axes {
  Index packs;
  struct {
    Divisor size;
    Index strides[K::layouts];
  } axes[rank];

  DEVICE Offsets<K> locate(Index pack, Offsets<K> offsets) const {
    UNROLL for (int i = 0; i < rank; i++) {
      const Index place = i < rank - 1 ? axes[i].size.peel(pack) : pack;
      UNROLL for (int l = 0; l < K::layouts; l++) offsets.of[l] += place * axes[i].strides[l];
    }
    return offsets;
  }
};

// Tiling shares the work among blocks. See tiling.go.
struct Tiling {
  Divisor tiles;
  Index parts, partPacks, lowBits, keptBits;
  Index gathers;  // whether the launch merges the totals in the workspace
  Index firstBlock;
};

// Args is written by args.go.
template <typename K>
struct Args {
  Address workspace;
  uint64 aligned;  // whether every Packed operand is aligned to a pack
  Address tensors[K::operandCount];  // from each view's offset on
  struct {
    uint64 key, offset;
  } sequences[K::randomSlots];  // of Random inputs
  Real numbers[K::numberSlots];  // constants and scalars
  Index packStrides[K::layouts];
  Axes<K, K::keptRank ? K::keptRank : 1> kept;
  Axes<K, K::loopRank> loop;
  Tiling tiling;

  DEVICE Real* tensor(int i) const { return (Real*)tensors[i]; }
};

// byAlignment calls access with Constant<1> if packs can move whole, or else with Constant<0>.
template <typename K, typename Visit>
DEVICE void byAlignment(const Args<K>& a, Visit access) {
  if constexpr (K::width == 1) {
    access(Constant<1>());
  } else if (a.aligned) {
    access(Constant<1>());
  } else {
    // Without these, a compiler may share code between the branches, and break up the wide accesses.
    asm volatile("" ::: "memory");
    access(Constant<0>());
    asm volatile("" ::: "memory");
  }
}

template <int i, bool aligned, typename K>
DEVICE Pack<K::width> load(const Args<K>& a, const Offsets<K>& offsets) {
  constexpr Operand operand = K::operands[i];
  const Index offset = offsets.of[operand.layout];
  const Index stride = operand.access == Single ? 0 : operand.access == Packed ? 1 : a.packStrides[operand.layout];
  Pack<K::width> pack;
  if constexpr (operand.access == Packed && aligned) {
    pack = *reinterpret_cast<const Pack<K::width>*>(a.tensor(i) + offset);
  } else if constexpr (operand.access == Random) {
    UNROLL for (int j = 0; j < K::width; j++)
      pack.at[j] = uniform(a.sequences[i].key, a.sequences[i].offset + offset + j * stride);
  } else {
    UNROLL for (int j = 0; j < K::width; j++) pack.at[j] = (a.tensor(i) + offset)[j * stride];
  }
  return pack;
}

template <int i, bool aligned, typename K>
DEVICE void store(const Args<K>& a, const Offsets<K>& offsets, const Pack<K::width>& pack) {
  constexpr Operand operand = K::operands[i];
  Real* const first = a.tensor(i) + offsets.of[operand.layout];
  if constexpr (operand.access == Packed && aligned) {
    *reinterpret_cast<Pack<K::width>*>(first) = pack;
  } else if constexpr (operand.access == Single) {
    *first = pack.at[0];
  } else {
    const Index stride = operand.access == Packed ? 1 : a.packStrides[operand.layout];
    UNROLL for (int j = 0; j < K::width; j++) first[j * stride] = pack.at[j];
  }
}

// loadInputs loads either the invariant inputs or the others.
template <bool invariant, bool aligned, typename K>
DEVICE void loadInputs(const Args<K>& a, const Offsets<K>& offsets, Values<K>& values) {
  each<0, K::inputCount>([&](auto input) {
    constexpr int i = decltype(input)::value;
    if constexpr (K::operands[i].invariant == invariant) values.of[i] = load<i, aligned>(a, offsets);
  });
}

// storeOutputs stores the outputs that are not reductions.
template <bool aligned, typename K>
DEVICE void storeOutputs(const Args<K>& a, const Offsets<K>& offsets, const Values<K>& values) {
  each<K::inputCount, K::operandCount>([&](auto output) {
    constexpr int i = decltype(output)::value;
    if constexpr (K::operands[i].reduction == None) store<i, aligned>(a, offsets, values.of[i]);
  });
}
