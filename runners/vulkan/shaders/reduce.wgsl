// `lanes` neighbouring threads fold one chunk of one row, then combine through shared memory.
// The ops are the tensor library's `ReduceOp`.

const SUM = 0u;

var<workgroup> partial: array<u32, GROUP_SIZE>;

fn combine(x: u32, y: u32) -> u32 {
    if OP == SUM {
        return as_bits(as_float(x) + as_float(y));
    }
    return select(y, x, is_nan(x) || (!is_nan(y) && rank_of(x) > rank_of(y)));
}

@compute @workgroup_size(GROUP_SIZE)
fn reduce(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let outputs = p.sizes[0];
    let chunks = p.sizes[1];
    let chunk = p.sizes[2];
    let length = p.sizes[3];
    let lanes = p.sizes[4];
    let output = (p.first_group + group.x) * (GROUP_SIZE / lanes) + thread / lanes;
    let lane = thread % lanes;

    var value = select(SIGN | INFINITY, 0u, OP == SUM);
    if output < outputs {
        let row = p.offsets[0] + locate(0u, output / chunks, 0u, p.outer_rank);
        let first = output % chunks * chunk;
        for (var at = first + lane; at < min(first + chunk, length); at += lanes) {
            value = combine(value, a[row + locate(0u, at, p.outer_rank, p.rank)]);
        }
    }
    for (var distance = lanes / 2u; distance > 0u; distance /= 2u) {
        // Each round writes slots that no thread reads in another, so one barrier is enough.
        if lane >= distance && lane < 2u * distance {
            partial[thread] = value;
        }
        workgroupBarrier();
        if lane < distance {
            value = combine(value, partial[thread + distance]);
        }
    }
    if lane == 0u && output < outputs {
        out[p.offsets[2] + output] = value;
    }
}
