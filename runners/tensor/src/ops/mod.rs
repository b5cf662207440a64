//! Ops and their gradients, written once for every backend.

mod activation;
mod elementwise;
mod matmul;
mod reduce;
mod shape;
