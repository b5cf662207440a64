//! The tensor library's Vulkan backend, through wgpu.

mod adapter;
mod launcher;
mod pipelines;

pub use adapter::open;
