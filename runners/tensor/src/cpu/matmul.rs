//! Matrix products through the `gemm` crate.

use super::{Strided, starts};

pub(super) fn matmul(a: Strided, b: Strided, out: &mut [f32]) {
    let batch = a.layout.rank() - 2;
    let (m, k, n) = (a.layout.shape[batch], a.layout.shape[batch + 1], b.layout.shape[batch + 1]);
    if k == 0 {
        return out.fill(0.0);
    }
    for x in [a, b] {
        assert!(x.layout.end().is_some_and(|end| end <= x.data.len()), "a view left its buffer");
    }
    let stride = |x: Strided, axis: usize| x.layout.strides[batch + axis] as isize;
    let operands = starts(a.layout, batch).zip(starts(b.layout, batch));
    for (matrix, (a_start, b_start)) in out.chunks_exact_mut(m * n).zip(operands) {
        // SAFETY: both views lie inside their slices, as asserted above. `matrix` is m * n
        // elements, borrowed exclusively, and is not read.
        unsafe {
            gemm::gemm(
                m,
                n,
                k,
                matrix.as_mut_ptr(),
                1,
                n as isize,
                false,
                a.data[a_start..].as_ptr(),
                stride(a, 1),
                stride(a, 0),
                b.data[b_start..].as_ptr(),
                stride(b, 1),
                stride(b, 0),
                0.0,
                1.0,
                false,
                false,
                false,
                gemm::Parallelism::None,
            );
        }
    }
}
