// What CUDA and NVRTC do not share with HIP. Go cannot call a function pointer, so
// each signature has a C function that does.
#include <stddef.h>
#include <stdint.h>

typedef int Init_fn(unsigned flags);
typedef int GetInt_fn(int *value);
typedef int GetDevice_fn(int *device, int index);
typedef int Name_fn(char *name, int size, int device);
typedef int Memory_fn(size_t *bytes, int device);
typedef int Attribute_fn(int *value, int attribute, int device);
typedef int RetainContext_fn(uintptr_t *context, int device);
typedef int PushContext_fn(uintptr_t context);
typedef int PopContext_fn(uintptr_t *context);
typedef int SetAttribute_fn(uintptr_t function, int attribute, int value);
typedef int ErrorName_fn(int status, const char **name);
typedef int Version_fn(int *major, int *minor);

static inline int call_Init(void *f) { return ((Init_fn *)f)(0); }
static inline int call_GetInt(void *f, int *value) { return ((GetInt_fn *)f)(value); }
static inline int call_GetDevice(void *f, int *device, int index) { return ((GetDevice_fn *)f)(device, index); }
static inline int call_Name(void *f, char *name, int size, int device) { return ((Name_fn *)f)(name, size, device); }
static inline int call_Memory(void *f, size_t *bytes, int device) { return ((Memory_fn *)f)(bytes, device); }
static inline int call_Attribute(void *f, int *value, int attribute, int device) {
  return ((Attribute_fn *)f)(value, attribute, device);
}
static inline int call_RetainContext(void *f, uintptr_t *context, int device) {
  return ((RetainContext_fn *)f)(context, device);
}
static inline int call_PushContext(void *f, uintptr_t context) { return ((PushContext_fn *)f)(context); }
static inline int call_SetAttribute(void *f, uintptr_t function, int attribute, int value) {
  return ((SetAttribute_fn *)f)(function, attribute, value);
}
static inline int call_Version(void *f, int *major, int *minor) { return ((Version_fn *)f)(major, minor); }

static inline int call_PopContext(void *f) {
  uintptr_t popped;
  return ((PopContext_fn *)f)(&popped);
}

static inline const char *call_ErrorName(void *f, int status) {
  const char *name;
  return ((ErrorName_fn *)f)(status, &name) == 0 ? name : "an unknown error";
}
