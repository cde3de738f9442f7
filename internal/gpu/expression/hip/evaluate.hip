// The body of every expression kernel. A thread has one pack of the kept axes, and takes its
// share of the loop's axes in batches of K::unroll packs, whose loads are all in flight at once.

// Share is a thread's part in a launch.
struct Share {
  Index kept, part;
  unsigned lane, lanes;  // among the block's threads that have the same kept pack
  unsigned laneMask;     // the bits of a thread's number that give its lane

  DEVICE Share(const Tiling& t, bool keeps) {
    const unsigned thread = threadIdx.x, keptBits = keeps ? t.keptBits : 0, lowBits = keeps ? t.lowBits : 0;
    const unsigned keptMask = ((1u << keptBits) - 1) << lowBits;
    part = t.firstBlock + blockIdx.x;
    kept = keeps ? (t.tiles.peel(part) << keptBits) + ((thread & keptMask) >> lowBits) : 0;
    lane = (thread >> (lowBits + keptBits) << lowBits) + (thread & ((1u << lowBits) - 1));
    lanes = THREADS >> keptBits;
    laneMask = (THREADS - 1) & ~keptMask;
  }
};

// Totals has the totals of the operands below end: one for each point of a pack if packs lie
// along a kept axis, or else one. Only those of reductions are used.
template <typename K, int end = K::operandCount>
struct Totals : Totals<K, end - 1> {
  Total<K::operands[end - 1].reduction> last[K::columns];
};

template <typename K>
struct Totals<K, 0> {};

// eachReduction calls visit with a reduction's number as an operand, and with its totals.
template <typename K, typename Visit>
DEVICE void eachReduction(Totals<K>& totals, Visit visit) {
  each<K::inputCount, K::operandCount>([&](auto output) {
    constexpr int i = decltype(output)::value;
    if constexpr (K::operands[i].reduction != None) visit(output, static_cast<Totals<K, i + 1>&>(totals).last);
  });
}

template <int i, typename K, typename T>
DEVICE void addBatch(T (&totals)[K::columns], const Values<K> (&batch)[K::unroll], const bool (&valid)[K::unroll]) {
  constexpr int perPack = K::width / K::columns, count = K::unroll * perPack;
  UNROLL for (int column = 0; column < K::columns; column++) {
    Real terms[count];
    bool counted[count];
    UNROLL for (int n = 0; n < count; n++) {
      terms[n] = batch[n / perPack].of[i].at[column + n % perPack];
      counted[n] = valid[n / perPack];
    }
    totals[column].add(terms, counted);
  }
}

// runLoop runs the code on a thread's share of the loop.
template <typename K>
DEVICE void runLoop(const Args<K>& a, const Share& share, const Offsets<K>& origin, Totals<K>& totals) {
  Values<K> invariants = {};
  byAlignment(a, [&](auto aligned) { loadInputs<true, decltype(aligned)::value>(a, origin, invariants); });

  const Index start = share.part * a.tiling.partPacks;
  const Index end = start + a.tiling.partPacks < a.loop.packs ? start + a.tiling.partPacks : a.loop.packs;
  _Pragma("unroll 1") for (Index first = start + share.lane; first < end; first += K::unroll * share.lanes) {
    Values<K> batch[K::unroll];
    Offsets<K> offsets[K::unroll];
    bool valid[K::unroll];
    UNROLL for (int u = 0; u < K::unroll; u++) {
      // A pack past the end repeats the first, so that no load needs a branch.
      const Index pack = first + u * share.lanes;
      valid[u] = u == 0 || pack < end;
      offsets[u] = a.loop.locate(valid[u] ? pack : first, origin);
      batch[u] = invariants;
    }
    byAlignment(a, [&](auto aligned) {
      UNROLL for (int u = 0; u < K::unroll; u++) loadInputs<false, decltype(aligned)::value>(a, offsets[u], batch[u]);
    });
    UNROLL for (int u = 0; u < K::unroll; u++) K::compute(a.numbers, batch[u].of);
    byAlignment(a, [&](auto aligned) {
      UNROLL for (int u = 0; u < K::unroll; u++)
        if (valid[u]) storeOutputs<decltype(aligned)::value>(a, offsets[u], batch[u]);
    });
    if constexpr (!K::reduces) break;  // a part is one batch
    eachReduction(totals, [&](auto output, auto& total) { addBatch<decltype(output)::value>(total, batch, valid); });
  }
}

// eachPartial calls visit with a reduction's totals, and with where the parts of the thread's
// kept pack leave theirs. The workspace is [reduction, kept pack, part, column].
template <typename K, typename Visit>
DEVICE void eachPartial(const Args<K>& a, const Share& share, Totals<K>& totals, Visit visit) {
  Real* region = (Real*)a.workspace;
  eachReduction(totals, [&](auto, auto& total) {
    const auto partials = reinterpret_cast<decltype(&total)>(region);
    visit(total, partials + share.kept * a.tiling.parts);
    region = reinterpret_cast<Real*>(partials + a.kept.packs * a.tiling.parts);
  });
}

template <typename K>
DEVICE void gatherParts(const Args<K>& a, const Share& share, Totals<K>& totals) {
  _Pragma("unroll 1") for (Index part = share.lane; part < a.tiling.parts; part += share.lanes) {
    eachPartial(a, share, totals, [&](auto& total, auto partials) {
      UNROLL for (int column = 0; column < K::columns; column++) total[column].merge(partials[part][column]);
    });
  }
}

template <typename K>
DEVICE void storeTotals(const Args<K>& a, const Share& share, const Offsets<K>& origin, Totals<K>& totals) {
  if (a.tiling.parts > 1 && !a.tiling.gathers) {
    eachPartial(a, share, totals, [&](auto& total, auto partials) {
      UNROLL for (int column = 0; column < K::columns; column++) partials[share.part][column] = total[column];
    });
    return;
  }
  const Real points = Real(a.loop.packs) * (K::width / K::columns);
  eachReduction(totals, [&](auto output, auto& total) {
    Pack<K::width> results = {};
    UNROLL for (int column = 0; column < K::columns; column++) results.at[column] = total[column].result(points);
    byAlignment(a, [&](auto aligned) { store<decltype(output)::value, decltype(aligned)::value>(a, origin, results); });
  });
}

template <typename T, int n>
DEVICE void clear(T (&totals)[n]) {
  UNROLL for (int i = 0; i < n; i++) totals[i] = T::empty();
}

template <typename K>
DEVICE void evaluate(const Args<K>& a) {
  const Share share(a.tiling, K::keptRank > 0);
  const bool exists = K::keptRank == 0 || share.kept < a.kept.packs;
  const Offsets<K> origin = a.kept.locate(share.kept, {});
  Totals<K> totals;
  if constexpr (K::reduces) {
    eachReduction(totals, [&](auto, auto& total) { clear(total); });
    if (exists && a.tiling.gathers) gatherParts(a, share, totals);
    if (exists && !a.tiling.gathers) runLoop(a, share, origin, totals);
    eachReduction(totals, [&](auto, auto& total) { mergeLanes(total, share.laneMask); });
    if (exists && share.lane == 0) storeTotals(a, share, origin, totals);
  } else if (exists) {
    runLoop(a, share, origin, totals);
  }
}
