// libMIOpen's immediate mode. A run waits for its stream, and then computes on the host.
// The faults at the sites of compiling, launching and wrong numbers strike the kernel "miopen".
// A failed load of "miopen" refuses a handle, and one of "version of MIOpen" gives a later major version.
#include <hip/hip_runtime_api.h>

#include <algorithm>
#include <cmath>

#include "convolve.h"
#include "state.h"

using namespace hipdouble;

namespace miopendouble {

enum Status { kSuccess = 0, kBadParm = 3, kInternalError = 5 };

struct Handle {
  int gpu;
  hipStream_t stream;
};

struct Descriptor {
  Convolution shape;
  bool pedantic;
};

struct Solution {
  float time;
  size_t workspace;
  uint64_t id;
  int algorithm;
};

// The Winograd solution is always wrong. The implicit GEMM spreads a NaN, and from ROCm 7.3 on it rounds
// its results unless that is forbidden. The GEMM needs more workspace than is listed.
enum Id : uint64_t { kWinograd = 37, kImplicit = 64, kGemm = 91, kDirect = 85 };
constexpr Solution kSolutions[] = {{1, 0, kWinograd, 3}, {2, 0, kImplicit, 5}, {3, 8, kGemm, 0}, {4, 0, kDirect, 1}};

size_t workspace_of(uint64_t id) { return id == kGemm ? 4096 : 0; }

bool has_math_type() { return state().version >= 70300000; }

// Pass has the roles of the tensors that a pass's functions take, in their order. The last is the result.
struct Pass {
  Role roles[3];

  // describe returns false for what MIOpen would refuse.
  bool describe(Convolution &shape, Handle *handle, Tensor *a, Tensor *b, Descriptor *d, Tensor *c) const {
    shape = d->shape;
    shape.tensors[roles[0]] = *a, shape.tensors[roles[1]] = *b, shape.tensors[roles[2]] = *c;
    int gpu;
    return hipGetDevice(&gpu) == hipSuccess && gpu == handle->gpu && shape.consistent();
  }

  Status run(Handle *handle, Tensor *a, void *a_data, Tensor *b, void *b_data, Descriptor *d, Tensor *c, void *c_data,
             void *workspace, size_t bytes, uint64_t id) const {
    Convolution shape;
    if (!describe(shape, handle, a, b, d, c) || bytes < workspace_of(id) || !workspace != !bytes) return kBadParm;
    if (!handle->stream || hipStreamSynchronize(handle->stream) != hipSuccess) return kInternalError;
    if (strikes(kLaunch, "miopen")) return kInternalError;
    void *data[3];
    data[roles[0]] = a_data, data[roles[1]] = b_data, data[roles[2]] = c_data;
    shape.run<float>(data, roles[2]);
    if (bytes) memset(workspace, 0, workspace_of(id));

    float *const first = static_cast<float *>(c_data), *const end = first + c->count();
    const bool spreads = id == kImplicit && std::any_of(first, end, [](float v) { return std::isnan(v); });
    const bool wrong = id == kWinograd || strikes(kWrongNumbers, "miopen");
    const bool rounds = id == kImplicit && has_math_type() && !d->pedantic;
    for (float *v = first; v != end; v++) *v = spreads ? NAN : *v * (wrong ? 2 : rounds ? 1.0005f : 1);
    return kSuccess;
  }
};

template <typename T>
Status create(T **object, T value = {}) {
  *object = new T(value);
  return kSuccess;
}

template <typename T>
Status destroy(T *object) {
  delete object;
  return kSuccess;
}

}  // namespace miopendouble

using namespace miopendouble;

#define API extern "C" __attribute__((visibility("default")))

#define PROBLEM Handle *handle, Tensor *a, Tensor *b, Descriptor *d, Tensor *c

#define PASS(name, ...)                                                                                           \
  constexpr Pass k##name = {{__VA_ARGS__}};                                                                       \
  API int miopenConvolution##name##GetSolution(PROBLEM, size_t most, size_t *count, Solution *solutions) {        \
    if (Convolution shape; !k##name.describe(shape, handle, a, b, d, c)) return kBadParm;                         \
    *count = std::min(most, std::size(kSolutions));                                                               \
    std::copy_n(kSolutions, *count, solutions);                                                                   \
    return kSuccess;                                                                                              \
  }                                                                                                               \
  API int miopenConvolution##name##GetSolutionWorkspaceSize(PROBLEM, uint64_t id, size_t *bytes) {                \
    if (Convolution shape; !k##name.describe(shape, handle, a, b, d, c)) return kBadParm;                         \
    *bytes = workspace_of(id);                                                                                    \
    return kSuccess;                                                                                              \
  }                                                                                                               \
  API int miopenConvolution##name##CompileSolution(PROBLEM, uint64_t) {                                           \
    if (Convolution shape; !k##name.describe(shape, handle, a, b, d, c)) return kBadParm;                         \
    return strikes(kCompile, "miopen") ? kInternalError : kSuccess;                                               \
  }                                                                                                               \
  API int miopenConvolution##name##Immediate(Handle *handle, Tensor *a, void *a_data, Tensor *b, void *b_data,    \
                                             Descriptor *d, Tensor *c, void *c_data, void *workspace,             \
                                             size_t bytes, uint64_t id) {                                         \
    return k##name.run(handle, a, a_data, b, b_data, d, c, c_data, workspace, bytes, id);                         \
  }

PASS(Forward, kW, kX, kY)
PASS(BackwardData, kY, kW, kX)
PASS(BackwardWeights, kY, kX, kW)

API int miopenGetVersion(size_t *major, size_t *minor, size_t *patch) {
  *major = strikes(kLoad, "version of MIOpen") ? 4 : 3, *minor = 5, *patch = 1;
  return kSuccess;
}

API const char *miopenGetErrorString(int status) {
  return status == kBadParm ? "miopenStatusBadParm" : "miopenStatusInternalError";
}

API int miopenCreateWithStream(Handle **handle, hipStream_t stream) {
  int gpu;
  if (hipGetDevice(&gpu) != hipSuccess || strikes(kLoad, "miopen")) return kInternalError;
  return create(handle, {gpu, stream});
}

API int miopenDestroy(Handle *handle) { return destroy(handle); }

API int miopenCreateTensorDescriptor(Tensor **tensor) { return create(tensor); }

API int miopenDestroyTensorDescriptor(Tensor *tensor) { return destroy(tensor); }

API int miopenSetTensorDescriptor(Tensor *tensor, int type, int rank, const int *sizes, const int *strides) {
  *tensor = {{sizes, sizes + rank}, {strides, strides + rank}};
  return type == 1 ? kSuccess : kBadParm;
}

API int miopenCreateConvolutionDescriptor(Descriptor **d) { return create(d); }

API int miopenDestroyConvolutionDescriptor(Descriptor *d) { return destroy(d); }

API int miopenInitConvolutionNdDescriptor(Descriptor *d, int axes, int *pad, int *stride, int *dilation, int mode) {
  *d = {{{}, {pad, pad + axes}, {stride, stride + axes}, {dilation, dilation + axes}, 1}};
  return mode == 0 ? kSuccess : kBadParm;
}

API int miopenSetConvolutionGroupCount(Descriptor *d, int groups) {
  d->shape.groups = groups;
  return kSuccess;
}

API int miopenSetConvolutionAttribute(Descriptor *d, int attribute, int value) {
  if (attribute != 3 || !has_math_type()) return kBadParm;
  d->pedantic = value == 1;
  return kSuccess;
}
