// Winograd's transforms. Each cuts planes into square patches, and multiplies every patch
// on both sides by MATRIX, of OUT rows and IN columns. On the transformed side each value
// of a patch has a tensor of its own, laid out as [plane][patch].

// transformRows multiplies each row by the matrix, and transposes.
template <int rows>
DEVICE void transformRows(Real (&out)[OUT][rows], const Real (&in)[rows][IN]) {
  constexpr double matrix[OUT][IN] = {MATRIX};
  UNROLL for (int row = 0; row < rows; row++) {
    UNROLL for (int i = 0; i < OUT; i++) {
      Real sum = -Real(0);
      UNROLL for (int j = 0; j < IN; j++) {
        if (matrix[i][j] != 0) sum += Real(matrix[i][j]) * in[row][j];
      }
      out[i][row] = sum;
    }
  }
}

DEVICE void transform(Real (&out)[OUT][OUT], const Real (&in)[IN][IN]) {
  Real half[OUT][IN];
  transformRows(half, in);
  transformRows(out, half);
}

// expand transforms an operand.
DEVICE void expand(const Args<TransformShape>& args) {
  if (args.skipped()) return;
  const TransformShape& s = args.given;
  Patch patch(s);
  if (patch.plane >= s.planes) return;
  Real in[IN][IN], out[OUT][OUT];
  UNROLL for (int i = 0; i < IN; i++) {
    int y = patch.top + i * s.down.dilation.value;
    Guard inside = guard(patch.example < s.examples && below(y, s.down.size));
    int64 row = patch.offset + y * s.across.size;
    UNROLL for (int j = 0; j < IN; j++) {
      int x = patch.left + j * s.across.dilation.value;
      in[i][j] = loadIf(inside & guard(below(x, s.across.size)), args.a, row + x);
    }
  }
  transform(out, in);
  UNROLL for (int i = 0; i < OUT * OUT; i++) {
    args.c[i * s.planes * s.patches.value + patch.number] = out[i / OUT][i % OUT];
  }
}

// zeroWindows returns the outputs of a patch whose windows are all zeros. Screening left them in b, unless it is null.
DEVICE PatchMask zeroWindows(const Args<TransformShape>& args, const Patch& patch) {
  if (!args.b) return 0;
  const TransformShape& s = args.given;
  int channel = patch.plane, z = s.depth.peel(channel);
  int plane = s.channels.divide(channel) * s.depth.value + z;
  return reinterpret_cast<const PatchMask*>(args.b)[patch.number + (plane - patch.plane) * s.patches.value];
}

// contract transforms the products back into the result.
DEVICE void contract(const Args<TransformShape>& args) {
  if (args.skipped()) return;
  const TransformShape& s = args.given;
  Patch patch(s);
  if (patch.plane >= s.planes || patch.example >= s.examples) return;
  PatchMask zeros = zeroWindows(args, patch);
  Real in[IN][IN], out[OUT][OUT];
  UNROLL for (int i = 0; i < IN * IN; i++) in[i / IN][i % IN] = args.a[i * s.planes * s.patches.value + patch.number];
  transform(out, in);
  Real bias = args.biasOf(s.depth.divide(patch.plane));
  UNROLL for (int i = 0; i < OUT; i++) {
    int y = patch.top + i * s.down.dilation.value;
    if (y >= s.down.size) return;
    Real* row = args.c + (patch.offset + y * s.across.size + patch.left);
    UNROLL for (int j = 0; j < OUT; j++) {
      bool zero = zeros >> (i * OUT + j) & 1;
      out[i][j] = args.activate((zero ? Real(0) : out[i][j]) + bias);
    }
    if constexpr (OUT == 4) {
      if (s.wide) {
        storePack(row, Pack<Real, 4>{{out[i][0], out[i][1], out[i][2], out[i][3]}});
        continue;
      }
    }
    UNROLL for (int j = 0; j < OUT; j++) {
      int x = j * s.across.dilation.value;
      if (patch.left + x < s.across.size) row[x] = out[i][j];
    }
  }
}
