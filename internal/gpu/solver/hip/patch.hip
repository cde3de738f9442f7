// Winograd's algorithm cuts each plane of a tensor into square patches, and a thread takes one.

struct TransformAxis {
  int size, origin;
  int step;  // from a patch to the next that is on the same grid
  Divisor patches, dilation;

  // peelStart removes this axis's digit from a patch's number, and returns where the patch starts.
  // With a dilation of d the plane is d interleaved grids, and a patch keeps to one.
  DEVICE int peelStart(int& number) const {
    int patch = patches.peel(number), grid = dilation.peel(patch);
    return origin + grid + patch * step;
  }
};

struct TransformShape {
  TransformAxis down, across;
  int examples, planes;  // the planes of one example
  Divisor patches;       // of one plane over all examples, rounded up to a multiple of four
  Divisor depth;         // the planes of one channel
  Divisor channels;      // of one group
  int wide;              // whether a row of a patch is an aligned Pack of four
};

// Patch is by default the calling thread's patch. Patches are numbered as [plane][example][down][across].
struct Patch {
  int number, plane, example;
  int top, left;  // in the plane
  int offset;     // of the plane in the tensor

  DEVICE explicit Patch(const TransformShape& s) : Patch(s, blockIdx.x * THREADS + threadIdx.x) {}

  DEVICE Patch(const TransformShape& s, int number) : number(number), plane(number) {
    example = s.patches.peel(plane);
    left = s.across.peelStart(example);
    top = s.down.peelStart(example);
    offset = (least(example, s.examples - 1) * s.planes + least(plane, s.planes - 1)) * s.down.size * s.across.size;
  }
};

// A PatchMask has a bit for each output of a patch, row by row.
typedef unsigned long long PatchMask;
