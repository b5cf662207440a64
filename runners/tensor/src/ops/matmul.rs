//! Matrix products.

use crate::layout::broadcast_shapes;
use crate::{Error, Result, Tensor};

impl Tensor {
    /// PyTorch's `matmul`: a vector counts as one row or column, and leading axes broadcast.
    pub fn matmul(&self, other: &Tensor) -> Result<Tensor> {
        let mismatch = || {
            let message = format!("cannot multiply {:?} by {:?}", self.shape(), other.shape());
            Error::invalid("matmul", message)
        };
        let (a, rows) = match *self.shape() {
            [] => return Err(mismatch()),
            [k] => (self.reshape_to(&[1, k])?, None),
            [.., m, _] => (self.clone(), Some(m)),
        };
        let (b, columns) = match *other.shape() {
            [] => return Err(mismatch()),
            [k] => (other.reshape_to(&[k, 1])?, None),
            [.., n] => (other.clone(), Some(n)),
        };
        let ((a_batch, [m, k]), (b_batch, [b_rows, n])) = (split(&a), split(&b));
        let batch = broadcast_shapes("matmul", a_batch, b_batch).map_err(|_| mismatch())?;
        if k != b_rows {
            return Err(mismatch());
        }
        let batched = |matrix: [usize; 2]| [&batch[..], &matrix].concat();
        let product = batched_product(&a.expand(&batched([m, k]))?, &b.expand(&batched([k, n]))?)?;
        product.reshape_to(&batch.iter().copied().chain(rows).chain(columns).collect::<Vec<_>>())
    }
}

/// The leading axes and the last two.
fn split(x: &Tensor) -> (&[usize], [usize; 2]) {
    let (batch, matrix) = x.shape().split_at(x.shape().len() - 2);
    (batch, [matrix[0], matrix[1]])
}

/// The matmul primitive, for operands with the same leading axes.
fn batched_product(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let ((batch, [m, _]), (_, [_, n])) = (split(a), split(b));
    let out = Tensor::compute("matmul", &[a, b], &[batch, &[m, n]].concat(), |backend, out| {
        backend.matmul(a.view(), b.view(), out)
    })?;
    let (left, right) = (a.detach(), b.detach());
    Ok(out.with_gradient(&[a, b], move |grad, position| match position {
        0 => batched_product(grad, &right.transpose_matrices()),
        _ => batched_product(&left.transpose_matrices(), grad),
    }))
}
