//! A small tensor library with reverse-mode autograd, and the layers, optimizers and data loading to
//! train a model with it.
//!
//! A [`Tensor`] is flat storage plus a layout. Views, ops and gradients are written once, above the
//! few strided primitives of a [`backend::Backend`]. The CPU backend is here; a GPU backend
//! implements [`gpu::Launcher`] and supplies the kernels.
//!
//! ```
//! use twinsor_tensor::{Device, Tensor};
//!
//! let x = Tensor::from_f32(&Device::cpu(), &[3], &[1.0, 2.0, 3.0])?.requiring_grad();
//! (&x * &x)?.sum(&[], false)?.backward()?;
//! assert_eq!(x.grad().unwrap().to_f32()?, [2.0, 4.0, 6.0]);
//! # Ok::<(), twinsor_tensor::Error>(())
//! ```

mod autograd;
pub mod backend;
mod cpu;
pub mod data;
mod device;
mod error;
mod fp8;
pub mod gpu;
mod layout;
pub mod nn;
mod operators;
mod ops;
pub mod optim;
mod pool;
mod primitives;
mod random;
mod tensor;
mod value;

pub use autograd::{Source, propagate};
pub use device::Device;
pub use error::{Error, Result};
pub use layout::{Layout, resolve_shape};
pub use ops::{
    Attention, Bags, BatchNorm, Cell, CellWeights, Classes, Combine, Convolving, Interpolation,
    Outside, Padding, Recurrent, Reduction, Sampling, Window,
};
pub use random::{Law, Random};
pub use tensor::Tensor;
pub use twinsor_protocol::DType;
pub use value::{Scalar, Value, can_cast, promote, result_type};
