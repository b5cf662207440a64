//! Twinsor's runner protocol, and all that a Rust runner depends on.
//!
//! A runner hands [`serve`] a function from a [`Request`] to an [`Answer`]:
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

mod dtype;
mod program;
pub mod script;
mod serve;
mod tensor;
mod timing;
mod training;
pub mod wire;

pub use dtype::DType;
pub use program::{Arg, Backward, Step};
pub use serve::{Answer, Failure, Identity, Request, serve};
pub use tensor::{Input, Tensor, contiguous_strides, element_count, storage_offsets};
pub use timing::Timing;
pub use training::{Optimizer, Training};
pub use wire::DeviceInfo;
