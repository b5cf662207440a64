//! The tensor library's CUDA backend, and a simulator that runs the same kernels on the host.
//!
//! The driver, NVRTC and cuBLAS are loaded at run time, so this builds and starts without them.

mod cublas;
pub mod driver;
mod gemm;
mod launch;
mod libraries;
pub mod nvrtc;
pub mod sim;
mod variant;

pub use variant::Variant;
