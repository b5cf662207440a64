//! What a device must provide: memory, and a few strided primitives given as data.

use std::any::Any;
use std::ops::Range;

use crate::{Error, Layout, Result};

/// Device memory. Each backend knows the concrete type of its own.
pub type Buffer = dyn Any + Send + Sync;

/// Elements of a buffer. The library has checked that they all lie inside it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub buffer: &'a Buffer,
    pub layout: &'a Layout,
}

/// A function of one element of each operand. GPU kernels switch on the discriminants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MapOp {
    Copy = 0,
    Neg = 1,
    Exp = 2,
    Log = 3,
    Relu = 4,
    Sigmoid = 5,
    Add = 6,
    Sub = 7,
    Mul = 8,
    Div = 9,
    /// The first operand, or zero where the second is at most zero: relu's gradient.
    Gate = 10,
}

/// A way to fold many elements into one. GPU kernels switch on the discriminants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReduceOp {
    Sum = 0,
    /// The largest element, or NaN if there is one.
    Max = 1,
}

/// The primitives. In each, `out` is contiguous, not empty, and shares no buffer with an operand.
pub trait Backend: Send + Sync {
    /// A buffer that holds `bytes`.
    fn upload(&self, bytes: &[u8]) -> Result<Box<Buffer>>;

    /// A buffer of `bytes` bytes with unspecified contents.
    fn allocate(&self, bytes: usize) -> Result<Box<Buffer>>;

    /// Copies byte ranges to the host, once all earlier work has finished.
    fn download(&self, ranges: &[(&Buffer, Range<usize>)]) -> Result<Vec<Vec<u8>>>;

    /// `out[i] = op(operands[..][i])`, where all have the shape of `out`.
    fn map(&self, op: MapOp, operands: &[View], out: View) -> Result<()>;

    /// Folds the axes of `x` that follow the axes of `out`. They may be empty.
    fn reduce(&self, op: ReduceOp, x: View, out: View) -> Result<()>;

    /// `[.., m, k]` times `[.., k, n]`, with the leading axes of `out`. `k` may be zero.
    fn matmul(&self, a: View, b: View, out: View) -> Result<()>;
}

/// The backend's own type behind a buffer.
pub fn downcast<T: Any>(buffer: &Buffer) -> Result<&T> {
    buffer.downcast_ref().ok_or_else(|| Error::Device("a buffer belongs to another backend".into()))
}
