//! Numbers beside tensors, and PyTorch's rules for the dtype of a result.

use half::{bf16, f16};
use twinsor_protocol::Kind;

use crate::backend::Class;
use crate::error::ensure;
use crate::{DType, Result, Tensor};

/// A number that is not in a tensor. Its kind takes part in type promotion, but it has no width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Bool(bool),
    Int(i64),
    Float(f64),
}

impl Scalar {
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Float(value) => value,
            other => other.to_i64() as f64,
        }
    }

    pub(crate) fn to_i64(self) -> i64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Int(value) => value,
            Self::Float(value) => value as i64,
        }
    }

    /// The dtype of a tensor made from this number alone.
    pub fn dtype(self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Int(_) => DType::I64,
            Self::Float(_) => DType::F32,
        }
    }

    pub(crate) fn bits(self, class: Class) -> u64 {
        match (class, self) {
            (Class::F32, Self::Int(value)) => (value as f32).to_bits().into(),
            (Class::F32, _) => (self.to_f64() as f32).to_bits().into(),
            (Class::F64, _) => self.to_f64().to_bits(),
            (Class::Int, _) => self.to_i64() as u64,
        }
    }

    /// The value after a cast to `dtype`.
    pub(crate) fn cast(self, dtype: DType) -> Self {
        let (single, whole) = (f32::from_bits(self.bits(Class::F32) as u32), self.to_i64());
        match dtype {
            DType::F64 => Self::Float(self.to_f64()),
            DType::F32 => Self::Float(single.into()),
            DType::F16 => Self::Float(f16::from_f32(single).into()),
            DType::BF16 => Self::Float(bf16::from_f32(single).into()),
            DType::I64 => Self::Int(whole),
            DType::I32 => Self::Int((whole as i32).into()),
            DType::I16 => Self::Int((whole as i16).into()),
            DType::I8 => Self::Int((whole as i8).into()),
            DType::U8 => Self::Int((whole as u8).into()),
            DType::Bool => Self::Bool(self.to_f64() != 0.0),
            _ => dtype.format().map_or(self, |format| Self::Float(format.round(single.into()))),
        }
    }

    /// [`Self::cast`], for an argument that must not overflow. As in PyTorch, a negative integer
    /// may wrap into `u8`.
    pub(crate) fn fit(self, op: &'static str, dtype: DType) -> Result<Self> {
        let value = self.to_f64();
        let (least, most) = dtype.integer_range().unwrap_or_default();
        let fits = match (dtype.kind(), self) {
            (Kind::Bool, _) => true,
            (Kind::Float(format) | Kind::Complex(format), _) => {
                !value.is_finite() || value.abs() <= format.max()
            }
            (Kind::Unsigned, Self::Int(_)) => value.abs() <= most as f64,
            (Kind::Unsigned | Kind::Signed, _) => (least as f64..=most as f64).contains(&value),
        };
        ensure!(fits, op, "{value} does not fit in {dtype}");
        Ok(self.cast(dtype))
    }
}

/// An operand that may be a tensor or a number.
#[derive(Clone, Debug)]
pub enum Value {
    Tensor(Tensor),
    Scalar(Scalar),
}

impl Value {
    pub(crate) fn tensor(&self) -> Option<&Tensor> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            Self::Scalar(_) => None,
        }
    }

    pub(crate) fn dtype(&self) -> DType {
        match self {
            Self::Tensor(tensor) => tensor.dtype(),
            Self::Scalar(scalar) => scalar.dtype(),
        }
    }

    pub(crate) fn detach(&self) -> Self {
        self.tensor().map_or_else(|| self.clone(), |tensor| tensor.detach().into())
    }
}

macro_rules! numbers {
    ($($number:ty => $kind:ident),*) => {$(
        impl From<$number> for Scalar {
            fn from(number: $number) -> Self {
                Self::$kind(number)
            }
        }
    )*};
}
numbers!(bool => Bool, i64 => Int, f64 => Float);

impl<T: Into<Scalar>> From<T> for Value {
    fn from(number: T) -> Self {
        Self::Scalar(number.into())
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl From<&Tensor> for Value {
    fn from(tensor: &Tensor) -> Self {
        Self::Tensor(tensor.clone())
    }
}

impl From<&Value> for Value {
    fn from(value: &Value) -> Self {
        value.clone()
    }
}

/// The order of promotion.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Category {
    Bool,
    Integer,
    Float,
}

fn category(dtype: DType) -> Category {
    match dtype.kind() {
        Kind::Bool => Category::Bool,
        Kind::Unsigned | Kind::Signed => Category::Integer,
        Kind::Float(_) | Kind::Complex(_) => Category::Float,
    }
}

/// Whether a result may be written to a tensor of another dtype, as in `torch.can_cast`.
pub fn can_cast(from: DType, to: DType) -> bool {
    category(from) <= category(to)
}

/// The narrowest dtype of the later kind that holds both.
pub fn promote(a: DType, b: DType) -> DType {
    use DType::*;
    let order = |dtype: DType| (category(dtype), dtype.size());
    match (a, b) {
        (U8, I8) | (I8, U8) => I16,
        (F16, BF16) | (BF16, F16) => F32,
        _ => std::cmp::max_by_key(b, a, |&dtype| order(dtype)),
    }
}

/// The common dtype of operands. A 0-d tensor counts only if it is of a later kind than all the
/// tensors with axes, and a number only if it is of a later kind than all the tensors.
pub fn result_type(values: &[&Value]) -> DType {
    let standing = |value: &Value| value.tensor().map_or(2, |x| u8::from(x.rank() == 0));
    let common = |group: u8| {
        let members = values.iter().filter(|value| standing(value) == group);
        members.map(|value| value.dtype()).reduce(promote)
    };
    let later = |first, next| if category(next) > category(first) { next } else { first };
    (0..3).filter_map(common).reduce(later).unwrap_or(DType::F32)
}

/// The dtype of a function whose results are fractions.
pub(crate) fn floating(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::F32 }
}

/// The dtype that steps inside an op are carried in.
pub(crate) fn working(dtype: DType) -> DType {
    Class::of(dtype).dtype()
}

/// The integer dtype as which the elements of `dtype` are moved, with the bits of every NaN kept.
pub(crate) fn bits_dtype(dtype: DType) -> DType {
    match dtype.size() {
        1 => DType::U8,
        2 => DType::I16,
        4 => DType::I32,
        _ => DType::I64,
    }
}

/// The integer of [`bits_dtype`] that has the bits of `value` in `dtype`.
pub(crate) fn bits_of(value: Scalar, dtype: DType) -> i64 {
    let value = value.cast(dtype);
    match dtype {
        DType::F16 => f16::from_f64(value.to_f64()).to_bits().into(),
        DType::BF16 => bf16::from_f64(value.to_f64()).to_bits().into(),
        DType::F64 | DType::F32 => value.bits(Class::of(dtype)) as i64,
        _ => dtype.format().map_or(value.to_i64(), |fp8| fp8.to_byte(value.to_f64()).into()),
    }
}
