//! What a device must provide: memory, and a few strided primitives given as data.
//!
//! A primitive loads elements of any basic dtype into its [`Class`], computes there, and stores the
//! result in the dtype of its output. GPU kernels switch on the discriminants of the ops.

use std::any::Any;
use std::ops::Range;

use crate::{DType, Device, Error, Layout, Result};

/// Device memory. Each backend knows the concrete type of its own.
pub type Buffer = dyn Any + Send + Sync;

/// Elements of a buffer. The library has checked that they all lie inside it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub buffer: &'a Buffer,
    pub dtype: DType,
    pub layout: &'a Layout,
    /// Where a primitive of several passes gets its scratch memory.
    pub(crate) device: &'a Device,
}

/// The type that a primitive computes in.
///
/// Loads and stores round to nearest, ties to even. A float is stored to an integer dtype by
/// truncating it to `i64`, an integer by keeping its low bits, and either to `bool` by comparing it
/// with zero. `Int` never meets a float dtype: bits are moved as the integers of their size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    F32 = 0,
    F64 = 1,
    /// `i64`, with arithmetic that wraps.
    Int = 2,
}

impl Class {
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::F64 => Self::F64,
            _ if dtype.is_float() => Self::F32,
            _ => Self::Int,
        }
    }

    /// The dtype that holds this class's values unchanged.
    pub fn dtype(self) -> DType {
        match self {
            Self::F32 => DType::F32,
            Self::F64 => DType::F64,
            Self::Int => DType::I64,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Operand<'a> {
    View(View<'a>),
    /// The bits of one value of the primitive's class, the same for every element.
    Constant(u64),
}

/// A function of one element of each operand `a`, `b` and `c`. Float functions treat zeros,
/// infinities and NaN as C does. A comparison gives 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MapOp {
    // For every class.
    Copy = 0,
    /// The element's row-major position. It has no operand.
    Index = 1,
    Neg = 2,
    Abs = 3,
    /// -1, 0 or 1; 0 for NaN.
    Sign = 4,
    Add = 5,
    Sub = 6,
    Mul = 7,
    /// Integers are rounded toward zero. In this op and the next three, an integer divisor of zero
    /// gives 0 and the library reports it; `i64::MIN / -1` wraps, with remainder 0.
    Div = 8,
    /// Python's `a // b`, which for floats is worked out from the exact `Fmod`; `a / b` if `b` is 0.
    FloorDiv = 9,
    /// The exact remainder with the sign of `a`.
    Fmod = 10,
    /// `Fmod`, plus `b` if it is not zero and their signs differ.
    Remainder = 11,
    /// An integer to a negative power is 0, unless it is 1 or -1.
    Pow = 12,
    /// NaN if either is; `a` if they are equal.
    Max = 13,
    Min = 14,
    Eq = 15,
    Ne = 16,
    Lt = 17,
    Le = 18,
    /// `b` where `a` is not zero, else `c`.
    Where = 19,

    // For floats.
    Exp = 20,
    Exp2 = 21,
    Expm1 = 22,
    Log = 23,
    Log1p = 24,
    Log2 = 25,
    Log10 = 26,
    Sqrt = 27,
    Rsqrt = 28,
    Sin = 29,
    Cos = 30,
    Tan = 31,
    Tanh = 32,
    Erf = 33,
    Floor = 34,
    Ceil = 35,
    /// Ties go to the even integer.
    Round = 36,
    Trunc = 37,
    Sigmoid = 38,
    /// `a / 2 * (1 + erf(a / sqrt(2)))`.
    Gelu = 39,
    /// `a / (1 + exp(-a))`.
    Silu = 40,
    Copysign = 41,
    Atan2 = 42,
    Hypot = 43,

    // For integers.
    And = 44,
    Or = 45,
    Xor = 46,
    /// A count outside `0..64` shifts every bit out, in this op and the next.
    Shl = 47,
    /// Arithmetic: the sign is kept.
    Shr = 48,
}

/// A way to fold many elements into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReduceOp {
    Sum = 0,
    Prod = 1,
    /// The largest element, or NaN if there is one.
    Max = 2,
    Min = 3,
}

/// What [`Backend::put`] does to the element that it finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PutOp {
    Assign = 0,
    Add = 1,
}

/// A fused function of each row `x` of a matrix of floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RowOp {
    /// `exp(x - max) / sum(exp(x - max))`.
    Softmax = 0,
    /// `x - max - log(sum(exp(x - max)))`.
    LogSoftmax = 1,
    /// `(x - mean) * rsqrt(mean((x - mean)^2) + eps) * weight + bias`.
    LayerNorm = 2,
    /// `x * rsqrt(mean(x^2) + eps) * weight`.
    RmsNorm = 3,
}

/// The arguments of [`Backend::rows`]. The last stride of every view is one.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub op: RowOp,
    pub x: View<'a>,
    pub weight: Option<View<'a>>,
    pub bias: Option<View<'a>>,
    pub eps: f64,
}

/// One step of Adam on each element, with its factors worked out:
///
/// ```text
/// g = gradient + penalty * p
/// m += first * (g - m)
/// v = v * second[0] + second[1] * g * g
/// p = p * shrink - rate * m / (sqrt(v) / root + eps)
/// ```
#[derive(Clone, Copy, Debug)]
pub struct AdamStep {
    pub penalty: f64,
    pub first: f64,
    pub second: [f64; 2],
    pub shrink: f64,
    pub rate: f64,
    pub root: f64,
    pub eps: f64,
}

/// The primitives. In each, `out` is not empty and shares no buffer with an operand. It is
/// contiguous, except in `map` and `put`. The class is that of the first operand's dtype.
pub trait Backend: Send + Sync {
    /// Whether tensors of `dtype` can live here.
    fn supports(&self, _dtype: DType) -> bool {
        true
    }

    /// Whether primitives only queue their work, so that a download has to wait for it.
    fn is_queued(&self) -> bool {
        false
    }

    /// A buffer that holds `bytes`.
    fn upload(&self, bytes: &[u8]) -> Result<Box<Buffer>>;

    /// A buffer of `bytes` bytes with unspecified contents.
    fn allocate(&self, bytes: usize) -> Result<Box<Buffer>>;

    /// Waits for all earlier work, then copies byte ranges, if there are any, to the host.
    fn download(&self, ranges: &[(&Buffer, Range<usize>)]) -> Result<Vec<Vec<u8>>>;

    /// `out[i] = op(operands[..][i])` in `class`, where all have the shape of `out`.
    fn map(&self, op: MapOp, class: Class, operands: &[Operand], out: View) -> Result<()>;

    /// Folds the axes of `x` that follow the axes of `out`. `x` is not empty.
    fn reduce(&self, op: ReduceOp, x: View, out: View) -> Result<()>;

    /// The running sum or product along the last axis.
    fn scan(&self, op: ReduceOp, x: View, out: View) -> Result<()>;

    /// `[.., m, k]` times `[.., k, n]` of one dtype, with the leading axes of `out`, which has the
    /// dtype of the class. `k` is not zero.
    fn matmul(&self, a: View, b: View, out: View) -> Result<()>;

    /// `out[.., j] = x[.., index[.., j]]` along `axis`, or `fill` where the index is out of range.
    /// All have integer dtypes, and one shape but for the length of `x` along `axis`.
    fn take(&self, x: View, axis: usize, index: View, fill: i64, out: View) -> Result<()>;

    /// For each `j` in order, assigns or adds `x[.., j]` to `out[.., index[.., j]]` along the last
    /// axis. An index out of range is skipped. The shapes differ only in `out`'s last length.
    fn put(&self, op: PutOp, x: View, index: View, out: View) -> Result<()>;

    /// The positions that sort the last axis, as `i64`. Equal elements, the two zeros among them,
    /// keep their order, and NaN is above everything.
    fn argsort(&self, x: View, descending: bool, out: View) -> Result<()>;

    /// The longest row that [`Self::rows`] takes. Longer ones are composed of other primitives.
    fn longest_row(&self) -> usize {
        0
    }

    fn rows(&self, _rows: Rows, _out: View) -> Result<()> {
        Err(Error::Unsupported("this backend has no fused row kernels".into()))
    }

    /// Changes `[p, m, v]` in place, if the backend has a fused kernel for that. All four views are
    /// contiguous, of one shape and one float dtype, and in different buffers.
    fn adam(&self, _step: AdamStep, _gradient: View, _state: [View; 3]) -> Result<bool> {
        Ok(false)
    }
}

/// The backend's own type behind a buffer.
pub fn downcast<T: Any>(buffer: &Buffer) -> Result<&T> {
    buffer.downcast_ref().ok_or_else(|| Error::Device("a buffer belongs to another backend".into()))
}
