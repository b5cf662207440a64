// Put before every kernel file. NVRTC has no standard headers, so nothing is included.

typedef unsigned int u32;

constexpr u32 GROUP_SIZE = 256;
constexpr u32 MAX_RANK = 16;

// Mirrors `Params` in the tensor library's gpu/params.rs.
struct Params {
    u32 op;
    u32 first_group;
    u32 rank;
    u32 outer_rank;
    u32 offsets[3];
    u32 sizes[8];
    u32 shape[MAX_RANK];
    u32 strides[2][MAX_RANK];
};

#define KERNEL(name) \
    extern "C" __global__ void name(const Params p, const float* a, const float* b, float* out)

// How far the `index`th element of axes `first` to `last` lies from an operand's start.
__device__ inline u32 locate(const Params& p, u32 operand, u32 index, u32 first, u32 last) {
    u32 position = 0;
    for (u32 axis = last; axis > first; axis--) {
        position += index % p.shape[axis - 1] * p.strides[operand][axis - 1];
        index /= p.shape[axis - 1];
    }
    return position;
}
