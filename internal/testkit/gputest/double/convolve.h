// Plain loops over strided tensors, for the doubles of MIOpen and cuDNN.
#pragma once
#include <cstdint>
#include <vector>

namespace hipdouble {

using Numbers = std::vector<int64_t>;

enum Role { kX, kW, kY };

struct Tensor {
  Numbers sizes, strides;

  int64_t count() const {
    int64_t product = 1;
    for (int64_t size : sizes) product *= size;
    return product;
  }

  // place returns the indices of the element that is i-th in row-major order.
  Numbers place(int64_t i) const {
    Numbers at(sizes.size());
    for (size_t axis = at.size(); axis-- > 0; i /= sizes[axis]) at[axis] = i % sizes[axis];
    return at;
  }

  int64_t offset(const Numbers &at) const {
    int64_t sum = 0;
    for (size_t axis = 0; axis < at.size(); axis++) sum += at[axis] * strides[axis];
    return sum;
  }
};

struct Convolution {
  Tensor tensors[3];  // by Role
  Numbers pad, stride, dilation;
  int64_t groups;

  // consistent makes the libraries' checks of the shapes.
  bool consistent() const {
    const Numbers &x = tensors[kX].sizes, &w = tensors[kW].sizes, &y = tensors[kY].sizes;
    const size_t rank = pad.size() + 2;
    if (rank < 4 || rank > 5 || x.size() != rank || w.size() != rank || y.size() != rank) return false;
    for (size_t i = 0; i < pad.size(); i++)
      if (y[i + 2] != (x[i + 2] + 2 * pad[i] - (w[i + 2] - 1) * dilation[i] - 1) / stride[i] + 1) return false;
    return x[0] == y[0] && x[1] == w[1] * groups && y[1] == w[0] && w[0] % groups == 0;
  }

  // run computes one of the tensors from the two others.
  template <typename T>
  void run(void *const data[3], Role result) const {
    const Tensor &x = tensors[kX], &w = tensors[kW], &y = tensors[kY];
    const int64_t filters = w.sizes[0], terms = w.count() / filters;
    std::vector<Numbers> taps;
    for (int64_t i = 0; i < terms; i++) taps.push_back(w.place(i));
    std::vector<double> sums(tensors[result].count());
    for (int64_t i = 0; i < y.count(); i++) {
      const Numbers out = y.place(i);
      Numbers in = out;
      for (Numbers &tap : taps) {
        tap[0] = out[1];
        in[1] = out[1] / (filters / groups) * w.sizes[1] + tap[1];
        bool inside = true;
        for (size_t axis = 2; axis < in.size(); axis++) {
          in[axis] = out[axis] * stride[axis - 2] - pad[axis - 2] + tap[axis] * dilation[axis - 2];
          inside = inside && in[axis] >= 0 && in[axis] < x.sizes[axis];
        }
        if (!inside) continue;
        const int64_t at[3] = {x.offset(in), w.offset(tap), y.offset(out)};
        double product = 1;
        for (Role role : {kX, kW, kY})
          if (role != result) product *= static_cast<T *>(data[role])[at[role]];
        sums.at(at[result]) += product;
      }
    }
    for (size_t i = 0; i < sums.size(); i++) static_cast<T *>(data[result])[i] = sums[i];
  }
};

}  // namespace hipdouble
