//! The tensor library's CUDA backend, and a simulator that runs the same kernels on the host.
//!
//! The driver and NVRTC are loaded at run time, so this builds and starts without either.

pub mod driver;
pub mod nvrtc;
pub mod sim;

/// Each kernel's name and source.
pub const KERNELS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
