// Each group computes a square of outputs from squares of both operands in shared memory.
// A launch adds terms `first_term` to `end_term` to what the earlier launches left.

constexpr u32 TILE = 16;

KERNEL(matmul) {
    __shared__ float a_tile[TILE][TILE];
    __shared__ float b_tile[TILE][TILE];
    const u32 m = p.sizes[0], n = p.sizes[1], first_term = p.sizes[2], end_term = p.sizes[3];
    const u32 tiles_down = (m + TILE - 1) / TILE, tiles_across = (n + TILE - 1) / TILE;
    const u32 group = p.first_group + blockIdx.x;
    const u32 batch = group / (tiles_down * tiles_across);
    const u32 y = threadIdx.x / TILE, x = threadIdx.x % TILE;
    const u32 row = group / tiles_across % tiles_down * TILE + y;
    const u32 column = group % tiles_across * TILE + x;
    const u32 a_row = p.offsets[0] + locate(p, 0, batch, 0, p.rank) + row * p.sizes[4];
    const u32 b_column = p.offsets[1] + locate(p, 1, batch, 0, p.rank) + column * p.sizes[7];

    float sum = 0.0f;
    for (u32 term = first_term; term < end_term; term += TILE) {
        a_tile[y][x] = row < m && term + x < end_term ? a[a_row + (term + x) * p.sizes[5]] : 0.0f;
        b_tile[y][x] = column < n && term + y < end_term ? b[b_column + (term + y) * p.sizes[6]] : 0.0f;
        __syncthreads();
        for (u32 i = 0; i < TILE; i++) sum += a_tile[y][i] * b_tile[i][x];
        __syncthreads();
    }
    if (row < m && column < n) {
        const u32 at = p.offsets[2] + (batch * m + row) * n + column;
        out[at] = first_term == 0 ? sum : out[at] + sum;
    }
}
