// `lanes` neighbouring threads fold one chunk of one row, then combine through shared memory.
// The ops are the tensor library's `ReduceOp`, in order.

enum class ReduceOp : u32 { Sum, Max };

__device__ inline float combine(ReduceOp op, float x, float y) {
    if (op == ReduceOp::Sum) return x + y;
    return x > y || x != x ? x : y;
}

KERNEL(reduce) {
    __shared__ float partial[GROUP_SIZE];
    const ReduceOp op = ReduceOp(p.op);
    const u32 outputs = p.sizes[0], chunks = p.sizes[1], chunk = p.sizes[2];
    const u32 length = p.sizes[3], lanes = p.sizes[4];
    const u32 output = (p.first_group + blockIdx.x) * (GROUP_SIZE / lanes) + threadIdx.x / lanes;
    const u32 lane = threadIdx.x % lanes;

    float value = op == ReduceOp::Sum ? 0.0f : __uint_as_float(0xFF800000);
    if (output < outputs) {
        const u32 row = p.offsets[0] + locate(p, 0, output / chunks, 0, p.outer_rank);
        const u32 first = output % chunks * chunk;
        for (u32 at = first + lane; at < first + chunk && at < length; at += lanes) {
            value = combine(op, value, a[row + locate(p, 0, at, p.outer_rank, p.rank)]);
        }
    }
    for (u32 distance = lanes / 2; distance > 0; distance /= 2) {
        // Each round writes slots that no thread reads in another, so one barrier is enough.
        if (lane >= distance && lane < 2 * distance) partial[threadIdx.x] = value;
        __syncthreads();
        if (lane < distance) value = combine(op, value, partial[threadIdx.x + distance]);
    }
    if (lane == 0 && output < outputs) out[p.offsets[2] + output] = value;
}
