// A double of cuDNN's graph API, which computes on the host's memory. It is compiled against the real header,
// and takes each attribute only by its real name and type, so it checks every number that the binding uses.
#include <cudnn_graph.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <stdexcept>

#include "../../../internal/testkit/gputest/double/convolve.h"

using namespace hipdouble;

struct cudnnContext {
  cudaStream_t stream;
};

namespace {

struct Engine {
  int64_t index, workspace;
  std::vector<cudnnBackendNumericalNote_t> notes;
  std::vector<cudnnBackendBehaviorNote_t> behavior;
  std::vector<std::pair<cudnnBackendKnobType_t, int64_t>> knobs;
};

constexpr int64_t kUnsupported = 8;  // the engine for which no plan can be built

const std::vector<Engine> kSuggested = {
    {1, 0, {CUDNN_NUMERICAL_NOTE_WINOGRAD, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4}},
    {2, 0, {CUDNN_NUMERICAL_NOTE_FFT}},
    {3, 512, {CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, {CUDNN_BEHAVIOR_NOTE_SUPPORTS_CUDA_GRAPH_NATIVE_API},
     {{CUDNN_KNOB_TYPE_TILE_SIZE, 5}, {CUDNN_KNOB_TYPE_STAGES, 3}}},
    {4, 0, {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS}},
    {5, 0, {CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION}},
    {6, 0, {}, {CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION}},
    {7, 1024, {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP}},
    {kUnsupported},
};
const std::vector<Engine> kFallbacks = {kSuggested[6], {0}};

struct Descriptor {
  cudnnBackendDescriptorType_t kind;
  bool finalized;
  std::map<cudnnBackendAttributeName_t, std::pair<cudnnBackendAttributeType_t, std::vector<char>>> attributes;

  // What finalizing has made of those, or what the descriptor that filled this one handed down.
  Tensor tensor;
  Convolution shape;
  Role result;
  cudnnDataType_t element;
  int64_t ids[3];
  const std::vector<Engine> *engines;
  Engine engine;
  size_t knob;

  template <typename T>
  std::vector<T> all(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type) const {
    const auto &[given, bytes] = attributes.at(name);
    if (given != type) throw CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE;
    const T *first = reinterpret_cast<const T *>(bytes.data());
    return {first, first + bytes.size() / sizeof(T)};
  }

  template <typename T>
  T one(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type) const {
    return all<T>(name, type).at(0);
  }

  Numbers numbers(cudnnBackendAttributeName_t name) const { return all<int64_t>(name, CUDNN_TYPE_INT64); }
};

std::set<void *> live;

void require(bool condition, cudnnStatus_t status = CUDNN_STATUS_BAD_PARAM) {
  if (!condition) throw status;
}

Descriptor &descriptor(void *d) {
  require(live.count(d));
  return *static_cast<Descriptor *>(d);
}

Descriptor &finalized(void *d) {
  require(descriptor(d).finalized, CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED);
  return descriptor(d);
}

Descriptor &child(const Descriptor &d, cudnnBackendAttributeName_t name) {
  return finalized(d.one<void *>(name, CUDNN_TYPE_BACKEND_DESCRIPTOR));
}

void inherit(Descriptor &d, const Descriptor &from, cudnnBackendDescriptorType_t kind) {
  require(from.kind == kind, CUDNN_STATUS_BAD_PARAM_DESCRIPTOR_TYPE);
  kind = d.kind;
  d = from;
  d.kind = kind;
}

template <typename F>
cudnnStatus_t attempt(F call) try {
  call();
  return CUDNN_STATUS_SUCCESS;
} catch (cudnnStatus_t status) {
  return status;
} catch (const std::out_of_range &) {
  return CUDNN_STATUS_BAD_PARAM;
}

void finalize_operation(Descriptor &d, Role result, std::vector<cudnnBackendAttributeName_t> names) {
  const Descriptor &window = child(d, names[3]);
  d.shape = window.shape, d.element = window.element, d.result = result;
  for (Role role : {kX, kW, kY}) {
    const Descriptor &tensor = child(d, names[role]);
    require(tensor.element == d.element);
    d.shape.tensors[role] = tensor.tensor, d.ids[role] = tensor.numbers(CUDNN_ATTR_TENSOR_UNIQUE_ID).at(0);
  }
  d.shape.groups = d.shape.tensors[kX].sizes.at(1) / d.shape.tensors[kW].sizes.at(1);
  require(d.shape.consistent(), CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH);
  const auto scalar = [&](auto name) -> double {
    if (d.element == CUDNN_DATA_FLOAT) return d.one<float>(name, CUDNN_TYPE_FLOAT);
    return d.one<double>(name, CUDNN_TYPE_DOUBLE);
  };
  require(scalar(names[4]) == 1 && scalar(names[5]) == 0);
}

#define NAME(pass, part) CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##part
#define OPERATION(pass, x, w, y) \
  {NAME(pass, x), NAME(pass, w), NAME(pass, y), NAME(pass, CONV_DESC), NAME(pass, ALPHA), NAME(pass, BETA)}

void finalize(Descriptor &d) {
  switch (d.kind) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
      d.tensor = {d.numbers(CUDNN_ATTR_TENSOR_DIMENSIONS), d.numbers(CUDNN_ATTR_TENSOR_STRIDES)};
      d.element = d.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE);
      return require(d.numbers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT).at(0) > 0);
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
      d.shape.pad = d.numbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
      d.shape.stride = d.numbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
      d.shape.dilation = d.numbers(CUDNN_ATTR_CONVOLUTION_DILATIONS);
      d.element = d.one<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE);
      require(d.element == CUDNN_DATA_FLOAT || d.element == CUDNN_DATA_DOUBLE);
      require(d.numbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS) == d.shape.pad);
      require(d.numbers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS).at(0) == int64_t(d.shape.pad.size()));
      return require(d.one<int>(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE) ==
                     CUDNN_CROSS_CORRELATION);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      return finalize_operation(d, kY, OPERATION(FORWARD, X, W, Y));
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      return finalize_operation(d, kX, OPERATION(BWD_DATA, DX, W, DY));
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      return finalize_operation(d, kW, OPERATION(BWD_FILTER, X, DW, DY));
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR: {
      require(d.one<cudnnHandle_t>(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE));
      const Descriptor &operation = child(d, CUDNN_ATTR_OPERATIONGRAPH_OPS);
      return inherit(d, operation, operation.kind);
    }
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR: {
      const int mode = d.one<int>(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE);
      require(mode == CUDNN_HEUR_MODE_A || mode == CUDNN_HEUR_MODE_FALLBACK);
      inherit(d, child(d, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH), CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
      d.engines = mode == CUDNN_HEUR_MODE_A ? &kSuggested : &kFallbacks;
      // The heuristics do not know three spatial axes.
      d.finalized = mode == CUDNN_HEUR_MODE_FALLBACK || d.shape.pad.size() == 2;
      return require(d.finalized, CUDNN_STATUS_NOT_SUPPORTED);
    }
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      require(d.one<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE));
      inherit(d, child(d, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG), CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
      d.finalized = d.engine.index != kUnsupported;
      return require(d.finalized, CUDNN_STATUS_NOT_SUPPORTED);
    default:
      return require(d.kind == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, CUDNN_STATUS_BAD_PARAM_DESCRIPTOR_TYPE);
  }
}

// Query is the caller's side of cudnnBackendGetAttribute.
struct Query {
  cudnnBackendAttributeType_t type;
  int64_t most, *count;
  void *values;

  size_t room(cudnnBackendAttributeType_t wanted, size_t available) const {
    require(type == wanted, CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE);
    *count = available;
    return std::min<size_t>(most, available);
  }

  template <typename T>
  void answer(cudnnBackendAttributeType_t wanted, const std::vector<T> &list) const {
    std::copy_n(list.begin(), room(wanted, list.size()), static_cast<T *>(values));
  }

  // fill hands a descriptor down to those that the caller created, and lets set complete each.
  template <typename F>
  void fill(const Descriptor &from, cudnnBackendDescriptorType_t kind, size_t available, F set) const {
    for (size_t i = 0; i < room(CUDNN_TYPE_BACKEND_DESCRIPTOR, available); i++) {
      Descriptor &d = descriptor(static_cast<void **>(values)[i]);
      require(d.kind == kind && !d.finalized, CUDNN_STATUS_BAD_PARAM_DESCRIPTOR_TYPE);
      inherit(d, from, from.kind);
      set(d, i);
    }
  }
};

void get(const Descriptor &d, cudnnBackendAttributeName_t name, Query q) {
  switch (name) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS:
      return q.fill(d, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, d.engines->size(),
                    [&](Descriptor &config, size_t i) { config.engine = d.engines->at(i); });
    case CUDNN_ATTR_ENGINECFG_ENGINE:
      return q.fill(d, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1, [](Descriptor &, size_t) {});
    case CUDNN_ATTR_ENGINECFG_KNOB_CHOICES:
      return q.fill(d, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, d.engine.knobs.size(),
                    [](Descriptor &choice, size_t i) { choice.knob = i; });
    case CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE:
      return q.answer(CUDNN_TYPE_KNOB_TYPE, std::vector{d.engine.knobs.at(d.knob).first});
    case CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE:
      return q.answer(CUDNN_TYPE_INT64, Numbers{d.engine.knobs.at(d.knob).second});
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX:
      return q.answer(CUDNN_TYPE_INT64, Numbers{d.engine.index});
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
      return q.answer(CUDNN_TYPE_NUMERICAL_NOTE, d.engine.notes);
    case CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE:
      return q.answer(CUDNN_TYPE_BEHAVIOR_NOTE, d.engine.behavior);
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
      return q.answer(CUDNN_TYPE_INT64, Numbers{d.engine.workspace});
    default:
      throw CUDNN_STATUS_NOT_SUPPORTED;
  }
}

}  // namespace

size_t cudnnGetVersion() { return 91002; }

size_t cudnnGetCudartVersion() { return 12090; }

const char *cudnnGetErrorString(cudnnStatus_t) { return "a status"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
  return attempt([&] { *handle = new cudnnContext{}; });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return attempt([&] { handle->stream = stream; });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return attempt([&] { delete handle; });
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind, void **d) {
  // A limit shows a leak as a failure.
  if (live.size() >= 200) return CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  return attempt([&] { live.insert(*d = new Descriptor{kind}); });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(void *d) {
  if (!live.erase(d)) abort();
  return attempt([&] { delete static_cast<Descriptor *>(d); });
}

cudnnStatus_t cudnnBackendSetAttribute(void *d, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                                       int64_t count, const void *values) {
  const bool narrow = type == CUDNN_TYPE_DATA_TYPE || type == CUDNN_TYPE_FLOAT || type == CUDNN_TYPE_HEUR_MODE ||
                      type == CUDNN_TYPE_CONVOLUTION_MODE;
  const char *bytes = static_cast<const char *>(values);
  return attempt([&] {
    require(!descriptor(d).finalized);
    descriptor(d).attributes[name] = {type, {bytes, bytes + count * (narrow ? 4 : 8)}};
  });
}

cudnnStatus_t cudnnBackendFinalize(void *d) {
  return attempt([&] { finalize(descriptor(d)), descriptor(d).finalized = true; });
}

cudnnStatus_t cudnnBackendGetAttribute(void *const d, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t most, int64_t *count, void *values) {
  return attempt([&] { get(finalized(d), name, {type, most, count, values}); });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, void *execution_plan, void *variant_pack) {
  return attempt([&] {
    const Descriptor &plan = finalized(execution_plan), &pack = finalized(variant_pack);
    require(handle->stream && plan.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    const Numbers ids = pack.numbers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto pointers = pack.all<void *>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR);
    void *data[3];
    for (Role role : {kX, kW, kY})
      data[role] = pointers.at(std::find(ids.begin(), ids.end(), plan.ids[role]) - ids.begin());
    std::fill_n(pack.one<char *>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR), plan.engine.workspace, 0);
    if (plan.element == CUDNN_DATA_FLOAT) plan.shape.run<float>(data, plan.result);
    else plan.shape.run<double>(data, plan.result);
  });
}
