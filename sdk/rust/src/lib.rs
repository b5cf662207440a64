//! Twinsor's runner protocol, and all that a Rust runner depends on.
//!
//! Most runners are a [`Backend`]: a way in and out for tensors, and a table of ops.
//!
//! ```no_run
//! use twinsor_protocol::{Backend, DType, Tensor};
//!
//! fn main() -> std::process::ExitCode {
//!     Backend::new(|input| Ok(input.contiguous()), |x: &Tensor| Ok(x.clone()))
//!         .dtypes(&[DType::F32])
//!         .op("exp", |call| {
//!             let x = call.tensor("self")?;
//!             let values: Vec<_> = x.to_f32().into_iter().map(f32::exp).collect();
//!             Ok(Tensor::from_f32(&x.shape, &values))
//!         })
//!         .serve("mine", "1.0")
//! }
//! ```
//!
//! One that takes whole programs hands [`serve`] a function from a [`Request`] to an [`Answer`]:
//!
//! ```no_run
//! use twinsor_protocol::{Answer, Failure, Identity, Request, serve};
//!
//! fn run(request: &Request) -> Result<Answer, Failure> {
//!     if let Some(step) = request.steps.first() {
//!         return Err(Failure::Unsupported(format!("no {}", step.op)));
//!     }
//!     let outputs = request.inputs.iter().map(|x| (x.name.clone(), x.contiguous()));
//!     Ok(Answer::new(outputs.collect()))
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     serve("echo", "1.0", |_device| Ok((Identity::new("cpu"), run)))
//! }
//! ```

mod backend;
mod call;
mod dtype;
mod failure;
mod format;
mod program;
pub mod script;
mod serve;
mod tensor;
mod timing;
mod training;
pub mod wire;

pub use backend::Backend;
pub use call::Call;
pub use dtype::{DType, Kind};
pub use failure::Failure;
pub use format::{Encoding, Format};
pub use program::{Arg, Backward, Step, dtypes_in};
pub use serve::{Answer, Identity, Request, serve};
pub use tensor::{Input, Tensor, contiguous_strides, element_count, storage_offsets};
pub use timing::Timing;
pub use training::{Optimizer, Training};
pub use wire::DeviceInfo;
