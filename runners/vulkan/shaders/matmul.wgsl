// Each group computes a square of outputs from squares of both operands in shared memory.
// A launch adds terms `first_term` to `end_term` to what the earlier launches left.

const TILE = 16u;

var<workgroup> a_tile: array<array<f32, TILE>, TILE>;
var<workgroup> b_tile: array<array<f32, TILE>, TILE>;

@compute @workgroup_size(GROUP_SIZE)
fn matmul(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let m = p.sizes[0];
    let n = p.sizes[1];
    let first_term = p.sizes[2];
    let end_term = p.sizes[3];
    let tiles_down = (m + TILE - 1u) / TILE;
    let tiles_across = (n + TILE - 1u) / TILE;
    let group = p.first_group + id.x;
    let batch = group / (tiles_down * tiles_across);
    let y = thread / TILE;
    let x = thread % TILE;
    let row = group / tiles_across % tiles_down * TILE + y;
    let column = group % tiles_across * TILE + x;
    let a_row = p.offsets[0] + locate(0u, batch, 0u, p.rank) + row * p.sizes[4];
    let b_column = p.offsets[1] + locate(1u, batch, 0u, p.rank) + column * p.sizes[7];

    var sum = 0.0;
    for (var term = first_term; term < end_term; term += TILE) {
        var from_a = 0u;
        var from_b = 0u;
        if row < m && term + x < end_term {
            from_a = a[a_row + (term + x) * p.sizes[5]];
        }
        if column < n && term + y < end_term {
            from_b = b[b_column + (term + y) * p.sizes[6]];
        }
        a_tile[y][x] = as_float(from_a);
        b_tile[y][x] = as_float(from_b);
        workgroupBarrier();
        for (var i = 0u; i < TILE; i++) {
            sum += a_tile[y][i] * b_tile[i][x];
        }
        workgroupBarrier();
    }
    if row < m && column < n {
        let at = p.offsets[2] + (batch * m + row) * n + column;
        if first_term > 0u {
            sum += as_float(out[at]);
        }
        out[at] = as_bits(sum);
    }
}
