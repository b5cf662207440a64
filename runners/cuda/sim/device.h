// The part of CUDA C++ that the kernels use, for a host compiler.
#pragma once

#include <math.h>
#include <string.h>

#define __global__
#define __device__
// One group runs at a time. The section lets the scheduler poison shared memory between groups.
#define __shared__ static __attribute__((section("twinsor_shared")))

struct Index {
    unsigned x;
};
extern Index threadIdx, blockIdx;

void __syncthreads();

inline float __uint_as_float(unsigned bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
