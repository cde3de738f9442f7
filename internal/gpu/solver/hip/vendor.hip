// What differs between AMD's and NVIDIA's compilers. Neither has headers.

#define DEVICE __device__ __forceinline__

typedef long long int64;
