// The little of CUDA's runtime that cuDNN's header names. The real header needs the CUDA compiler's own.
#include <stddef.h>

typedef struct CUstream_st *cudaStream_t;
typedef struct CUgraph_st *cudaGraph_t;
