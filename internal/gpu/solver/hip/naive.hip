// The definition of each pass, a thread for each element of the result. Indices have
// 64 bits and sums are float64, so that any problem comes out right.

enum Pass { Forward, BackwardData, BackwardWeights };

template <typename T>
struct NaiveArgs {
  T *x, *w, *y;
  Epilogue<T> epilogue;
  int64 results;
  int64 batch, groups, channels, filters;  // the last two of one group
  int64 in[3], filter[3], out[3], pad[3], stride[3], dilation[3];
};

// Element is a place in a tensor [outer, inner, at...].
struct Element {
  int64 outer, inner, at[3];

  DEVICE Element(int64 index, int64 inners, const int64 (&size)[3]) {
#pragma unroll
    for (int axis = 2; axis >= 0; axis--) {
      at[axis] = index % size[axis];
      index /= size[axis];
    }
    outer = index / inners;
    inner = index % inners;
  }
};

DEVICE int64 volume(const int64 (&size)[3]) { return size[0] * size[1] * size[2]; }

DEVICE int64 offset(int64 d, int64 h, int64 w, const int64 (&size)[3]) { return (d * size[1] + h) * size[2] + w; }

// inputAt returns where an output and a tap meet the input along an axis, or a negative number.
template <typename T>
DEVICE int64 inputAt(const NaiveArgs<T>& a, int axis, int64 out, int64 tap) {
  int64 in = out * a.stride[axis] - a.pad[axis] + tap * a.dilation[axis];
  return in < a.in[axis] ? in : -1;
}

// outputAt returns the output at which a tap meets an input along an axis, or a negative number.
template <typename T>
DEVICE int64 outputAt(const NaiveArgs<T>& a, int axis, int64 in, int64 tap) {
  int64 strided = in + a.pad[axis] - tap * a.dilation[axis];
  int64 out = strided / a.stride[axis];
  return out * a.stride[axis] == strided && out < a.out[axis] ? out : -1;
}

// eachMeeting visits the points of a box for which meet finds a place in another box.
template <typename Meet, typename Visit>
DEVICE void eachMeeting(const int64 (&box)[3], const int64 (&other)[3], Meet meet, Visit visit) {
  for (int64 d = 0; d < box[0]; d++) {
    int64 otherD = meet(0, d);
    for (int64 h = 0; otherD >= 0 && h < box[1]; h++) {
      int64 otherH = meet(1, h);
      for (int64 w = 0; otherH >= 0 && w < box[2]; w++) {
        int64 otherW = meet(2, w);
        if (otherW >= 0) visit(offset(d, h, w, box), offset(otherD, otherH, otherW, other));
      }
    }
  }
}

template <typename T>
DEVICE double dot(const T* a, int64 stepA, const T* b, int64 stepB, int64 count) {
  double sum = 0;
  for (int64 i = 0; i < count; i++) sum += double(a[i * stepA]) * double(b[i * stepB]);
  return sum;
}

template <typename T>
DEVICE void naiveForward(const NaiveArgs<T>& a, int64 index) {
  Element y(index, a.groups * a.filters, a.out);
  const T* x = a.x + (y.outer * a.groups + y.inner / a.filters) * a.channels * volume(a.in);
  const T* w = a.w + y.inner * a.channels * volume(a.filter);
  double sum = a.epilogue.biasOf(y.inner);
  eachMeeting(
      a.filter, a.in, [&](int axis, int64 tap) { return inputAt(a, axis, y.at[axis], tap); },
      [&](int64 tap, int64 in) { sum += dot(x + in, volume(a.in), w + tap, volume(a.filter), a.channels); });
  a.y[index] = a.epilogue.activate(T(sum));
}

template <typename T>
DEVICE void naiveBackwardData(const NaiveArgs<T>& a, int64 index) {
  Element x(index, a.groups * a.channels, a.in);
  int64 group = x.inner / a.channels, perFilter = a.channels * volume(a.filter);
  const T* y = a.y + (x.outer * a.groups + group) * a.filters * volume(a.out);
  const T* w = a.w + group * a.filters * perFilter + x.inner % a.channels * volume(a.filter);
  double sum = a.epilogue.biasOf(x.inner);
  eachMeeting(
      a.filter, a.out, [&](int axis, int64 tap) { return outputAt(a, axis, x.at[axis], tap); },
      [&](int64 tap, int64 out) { sum += dot(y + out, volume(a.out), w + tap, perFilter, a.filters); });
  a.x[index] = a.epilogue.activate(T(sum));
}

template <typename T>
DEVICE void naiveBackwardWeights(const NaiveArgs<T>& a, int64 index) {
  Element w(index, a.channels, a.filter);
  const T* x = a.x + (w.outer / a.filters * a.channels + w.inner) * volume(a.in);
  const T* y = a.y + w.outer * volume(a.out);
  int64 exampleX = a.groups * a.channels * volume(a.in), exampleY = a.groups * a.filters * volume(a.out);
  double sum = 0;
  eachMeeting(
      a.out, a.in, [&](int axis, int64 out) { return inputAt(a, axis, out, w.at[axis]); },
      [&](int64 out, int64 in) { sum += dot(x + in, exampleX, y + out, exampleY, a.batch); });
  a.w[index] = T(sum);
}

template <typename T, Pass pass, int threads>
DEVICE void naive(const NaiveArgs<T>& a) {
  for (int64 i = int64(blockIdx.x) * threads + threadIdx.x; i < a.results; i += int64(gridDim.x) * threads) {
    if (pass == Forward) naiveForward(a, i);
    if (pass == BackwardData) naiveBackwardData(a, i);
    if (pass == BackwardWeights) naiveBackwardWeights(a, i);
  }
}
