//! A small tensor library with reverse-mode autograd.
//!
//! A [`Tensor`] is flat storage plus a layout. Views, ops and gradients are written once, above the
//! few strided primitives of a [`backend::Backend`]. The CPU backend is here; a GPU backend
//! implements [`gpu::Launcher`] and supplies the kernels.
//!
//! ```
//! use twinsor_tensor::{Device, Tensor};
//!
//! let x = Tensor::from_f32(&Device::cpu(), &[3], &[1.0, 2.0, 3.0])?.requiring_grad();
//! let grads = x.mul(&x)?.sum(&[], false)?.backward()?;
//! assert_eq!(grads.get(&x).unwrap().to_f32()?, [2.0, 4.0, 6.0]);
//! # Ok::<(), twinsor_tensor::Error>(())
//! ```

mod autograd;
pub mod backend;
mod cpu;
mod device;
mod error;
pub mod gpu;
mod layout;
mod ops;
mod pool;
mod primitives;
pub mod runner;
mod tensor;
mod value;

pub use autograd::Gradients;
pub use device::Device;
pub use error::{Error, Result};
pub use layout::Layout;
pub use ops::{Attention, BatchNorm, Classes, Padding, Reduction, Window};
pub use tensor::Tensor;
pub use twinsor_protocol::DType;
pub use value::{Scalar, Value};
