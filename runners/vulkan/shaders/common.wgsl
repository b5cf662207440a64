// Put before every shader file.

const GROUP_SIZE = 256u;
const MAX_RANK = 16u;

// Mirrors `Params` in the tensor library's gpu/params.rs.
struct Params {
    op: u32,
    first_group: u32,
    rank: u32,
    outer_rank: u32,
    offsets: array<u32, 3>,
    sizes: array<u32, 8>,
    shape: array<u32, MAX_RANK>,
    strides: array<array<u32, MAX_RANK>, 2>,
}

// The same as `p.op`, but known when the pipeline is compiled.
override OP: u32;

// Bits, not floats: a driver may change a NaN or a subnormal that it only moves as a float.
@group(0) @binding(0) var<storage, read> p: Params;
@group(0) @binding(1) var<storage, read> a: array<u32>;
@group(0) @binding(2) var<storage, read> b: array<u32>;
@group(0) @binding(3) var<storage, read_write> out: array<u32>;

// How far the `index`th element of axes `first` to `last` lies from an operand's start.
fn locate(operand: u32, index: u32, first: u32, last: u32) -> u32 {
    if first == last {
        return 0u;
    }
    var rest = index;
    var position = 0u;
    for (var axis = last - 1u; axis > first; axis--) {
        position += rest % p.shape[axis] * p.strides[operand][axis];
        rest /= p.shape[axis];
    }
    return position + rest * p.strides[operand][first];
}
