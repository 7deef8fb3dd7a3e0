#pragma once

// For code that both compilers see. The host's would warn of the pragma.
#ifdef __CUDA_ARCH__
#define RNNTLAB_UNROLL _Pragma("unroll")
#else
#define RNNTLAB_UNROLL
#endif
