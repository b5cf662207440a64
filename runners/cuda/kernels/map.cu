// One thread for each element. The ops are the tensor library's `MapOp`, in order.

enum class MapOp : u32 { Copy, Neg, Exp, Log, Relu, Sigmoid, Add, Sub, Mul, Div, Gate };

__device__ inline float apply(MapOp op, float x, float y) {
    switch (op) {
        case MapOp::Copy: return x;
        case MapOp::Neg: return -x;
        case MapOp::Exp: return expf(x);
        case MapOp::Log: return logf(x);
        // Not fmaxf, which would turn NaN into zero.
        case MapOp::Relu: return x < 0.0f ? 0.0f : x;
        case MapOp::Sigmoid: return 1.0f / (1.0f + expf(-x));
        case MapOp::Add: return x + y;
        case MapOp::Sub: return x - y;
        case MapOp::Mul: return x * y;
        case MapOp::Div: return x / y;
        case MapOp::Gate: return y <= 0.0f ? 0.0f : x;
    }
    return __uint_as_float(0xFFFFFFFF);
}

KERNEL(map) {
    const u32 count = p.sizes[0];
    const u32 index = (p.first_group + blockIdx.x) * GROUP_SIZE + threadIdx.x;
    if (index >= count) return;
    const float x = a[p.offsets[0] + locate(p, 0, index, 0, p.rank)];
    const float y = b[p.offsets[1] + locate(p, 1, index, 0, p.rank)];
    out[p.offsets[2] + index] = apply(MapOp(p.op), x, y);
}
