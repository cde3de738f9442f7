// MIOpen's signatures. Every function returns a status, of which 0 is success.
#include <stddef.h>
#include <stdint.h>

// A handle, a descriptor or a device address.
typedef uintptr_t object;

// It mirrors miopenConvSolution_t.
typedef struct {
  float time;
  size_t workspace_size;
  uint64_t solution_id;
  int algorithm;
} solution;

#define UNPACK(...) __VA_ARGS__

// Go cannot call a function pointer, so each signature gets a C function that does.
#define FUNCTION(name, parameters, arguments) \
  typedef int name##_fn parameters;           \
  static inline int call_##name(void *f, UNPACK parameters) { return ((name##_fn *)f)arguments; }

FUNCTION(OwnVersion, (size_t *major, size_t *minor, size_t *patch), (major, minor, patch))
FUNCTION(CreateHandle, (object *handle, object stream), (handle, stream))
FUNCTION(Create, (object *descriptor), (descriptor))
FUNCTION(Destroy, (object any), (any))
FUNCTION(SetTensor, (object tensor, int type, int rank, const int *sizes, const int *strides),
         (tensor, type, rank, sizes, strides))
FUNCTION(SetConvolution,
         (object convolution, int axes, const int *pad, const int *stride, const int *dilation, int mode),
         (convolution, axes, pad, stride, dilation, mode))
FUNCTION(SetGroups, (object convolution, int groups), (convolution, groups))
FUNCTION(SetAttribute, (object convolution, int attribute, int value), (convolution, attribute, value))

// Each pass has these four. It computes the tensor c from a and b.
FUNCTION(Solutions,
         (object handle, object a, object b, object convolution, object c, size_t most, size_t *count, void *solutions),
         (handle, a, b, convolution, c, most, count, solutions))
FUNCTION(Workspace, (object handle, object a, object b, object convolution, object c, uint64_t id, size_t *bytes),
         (handle, a, b, convolution, c, id, bytes))
FUNCTION(Compile, (object handle, object a, object b, object convolution, object c, uint64_t id),
         (handle, a, b, convolution, c, id))
FUNCTION(Run,
         (object handle, object a, object a_data, object b, object b_data, object convolution, object c, object c_data,
          object workspace, size_t bytes, uint64_t id),
         (handle, a, a_data, b, b_data, convolution, c, c_data, workspace, bytes, id))

typedef const char *StatusName_fn(int status);
static inline const char *call_StatusName(void *f, int status) { return ((StatusName_fn *)f)(status); }
