// The signatures of cuDNN's graph API. Most return a status, of which 0 is success.
#include <stddef.h>
#include <stdint.h>

// A handle, a descriptor or a device address.
typedef uintptr_t object;

#define UNPACK(...) __VA_ARGS__

// Go cannot call a function pointer, so each signature gets a C function that does.
#define FUNCTION(name, parameters, arguments) \
  typedef int name##_fn parameters;           \
  static inline int call_##name(void *f, UNPACK parameters) { return ((name##_fn *)f)arguments; }

FUNCTION(CreateHandle, (object *handle), (handle))
FUNCTION(SetStream, (object handle, object stream), (handle, stream))
FUNCTION(Destroy, (object any), (any))
FUNCTION(Create, (int type, object *descriptor), (type, descriptor))
FUNCTION(Set, (object descriptor, int attribute, int type, int64_t count, const void *values),
         (descriptor, attribute, type, count, values))
FUNCTION(Get, (object descriptor, int attribute, int type, int64_t most, int64_t *count, void *values),
         (descriptor, attribute, type, most, count, values))
FUNCTION(Finalize, (object descriptor), (descriptor))
FUNCTION(Execute, (object handle, object plan, object pack), (handle, plan, pack))

typedef size_t Number_fn(void);
typedef const char *StatusName_fn(int status);
static inline size_t call_Number(void *f) { return ((Number_fn *)f)(); }
static inline const char *call_StatusName(void *f, int status) { return ((StatusName_fn *)f)(status); }
