// What HIP and comgr do not share with CUDA. Go cannot call a function pointer, so
// each signature has a C function that does.
#include <stdint.h>

typedef int Init_fn(unsigned flags);
typedef int GetInt_fn(int *value);
typedef int SetDevice_fn(int device);
typedef int Properties_fn(void *properties, int device);
typedef const char *ErrorName_fn(int status);
typedef int IsaMetadata_fn(const char *isa, uint64_t *metadata);
typedef int DestroyMetadata_fn(uint64_t metadata);

static inline int call_Init(void *f) { return ((Init_fn *)f)(0); }
static inline int call_GetInt(void *f, int *value) { return ((GetInt_fn *)f)(value); }
static inline int call_SetDevice(void *f, int device) { return ((SetDevice_fn *)f)(device); }
static inline int call_Properties(void *f, void *properties, int device) {
  return ((Properties_fn *)f)(properties, device);
}
static inline const char *call_ErrorName(void *f, int status) { return ((ErrorName_fn *)f)(status); }
static inline int call_IsaMetadata(void *f, const char *isa, uint64_t *metadata) {
  return ((IsaMetadata_fn *)f)(isa, metadata);
}
static inline int call_DestroyMetadata(void *f, uint64_t metadata) { return ((DestroyMetadata_fn *)f)(metadata); }
