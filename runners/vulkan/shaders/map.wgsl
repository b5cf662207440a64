// One thread for each element. The ops are the tensor library's `MapOp`.

const COPY = 0u;
const NEG = 1u;
const EXP = 2u;
const LOG = 3u;
const RELU = 4u;
const SIGMOID = 5u;
const ADD = 6u;
const SUB = 7u;
const MUL = 8u;
const DIV = 9u;
const GATE = 10u;

fn apply(x: u32, y: u32) -> u32 {
    switch OP {
        case COPY: { return x; }
        case NEG: { return x ^ SIGN; }
        case EXP: { return exponential(x); }
        case LOG: { return logarithm(x); }
        case RELU: { return select(x, 0u, rank_of(x) < 0 && !is_nan(x)); }
        case SIGMOID: { return divide(ONE, as_bits(1.0 + as_float(exponential(x ^ SIGN)))); }
        case ADD: { return as_bits(as_float(x) + as_float(y)); }
        case SUB: { return as_bits(as_float(x) - as_float(y)); }
        case MUL: { return as_bits(as_float(x) * as_float(y)); }
        case DIV: { return divide(x, y); }
        case GATE: { return select(x, 0u, rank_of(y) <= 0 && !is_nan(y)); }
        default: { return NAN; }
    }
}

@compute @workgroup_size(GROUP_SIZE)
fn map(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let count = p.sizes[0];
    let index = (p.first_group + group.x) * GROUP_SIZE + thread;
    if index < count {
        let x = a[p.offsets[0] + locate(0u, index, 0u, p.rank)];
        let y = b[p.offsets[1] + locate(1u, index, 0u, p.rank)];
        out[p.offsets[2] + index] = apply(x, y);
    }
}
