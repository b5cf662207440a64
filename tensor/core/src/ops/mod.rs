//! The ops and their gradients, written once above the primitives. Names and meanings are PyTorch's.

mod activation;
mod arithmetic;
mod assemble;
mod attention;
mod backward;
mod choose;
mod combine;
mod convolution;
mod create;
mod distance;
mod einsum;
mod grid;
mod index;
mod indexing;
mod logic;
mod loss;
mod matmul;
mod moments;
mod norm;
mod order;
mod pool;
mod recurrent;
mod reduce;
mod resize;
mod statistics;
mod strided;
mod unary;
mod view;
mod window;

pub use assemble::Padding;
pub use attention::Attention;
pub use backward::Convolving;
pub use combine::{Bags, Combine};
pub use grid::{Interpolation, Outside, Sampling};
pub use loss::{Classes, Reduction};
pub use norm::BatchNorm;
pub use recurrent::{Cell, CellWeights, Recurrent};
pub use window::Window;

use crate::error::ensure;
use crate::{DType, Result, Tensor};

/// Refuses tensors that are not all of one float dtype.
fn floats<'a>(op: &'static str, tensors: impl IntoIterator<Item = &'a Tensor>) -> Result<()> {
    let tensors: Vec<_> = tensors.into_iter().collect();
    let fit = tensors.iter().all(|x| x.dtype().is_float() && x.dtype() == tensors[0].dtype());
    ensure!(fit, op, "needs one float dtype, not {tensors:?}");
    Ok(())
}

fn not_bool(op: &'static str, dtype: DType) -> Result<()> {
    ensure!(dtype != DType::Bool, op, "is not defined for bool");
    Ok(())
}
