//! Single elements: the way between numbers and bytes.

use half::{bf16, f16};
use twinsor_protocol::{DType, Kind, Tensor};

/// An integer is kept as one, since an `f64` loses those past 2^53.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i128),
    Float(f64),
    /// The real part and the imaginary one.
    Complex(f64, f64),
}

impl Number {
    /// Of a complex number, the real part.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) | Self::Complex(value, _) => value,
        }
    }

    /// The real part and the imaginary one.
    pub fn parts(self) -> [f64; 2] {
        if let Self::Complex(re, im) = self { [re, im] } else { [self.to_f64(), 0.0] }
    }

    /// The absolute value, or the modulus.
    #[inline]
    pub fn abs(self) -> f64 {
        if let Self::Complex(re, im) = self { re.hypot(im) } else { self.to_f64().abs() }
    }

    pub fn is_nan(self) -> bool {
        self.parts().iter().any(|part| part.is_nan())
    }

    /// A complex number as Python prints it, or with `i` for `j`.
    pub fn parse_complex(text: &str) -> Option<Self> {
        let text = text.replace(' ', "").to_lowercase();
        let bare = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(&text);
        let Some(sum) = bare.strip_suffix(['j', 'i']) else {
            return Some(Self::Complex(bare.parse().ok()?, 0.0));
        };
        let mut signs = sum.rmatch_indices(['+', '-']).map(|(at, _)| at);
        let (re, im) = sum.split_at(signs.find(|at| !sum[..*at].ends_with('e')).unwrap_or(0));
        let im = if ["", "+", "-"].contains(&im) { format!("{im}1") } else { im.into() };
        Some(Self::Complex(if re.is_empty() { 0.0 } else { re.parse().ok()? }, im.parse().ok()?))
    }

    /// The element of `tensor` at a row-major position.
    #[inline]
    pub fn at(tensor: &Tensor, position: usize) -> Self {
        let (dtype, bytes) = (tensor.dtype, bytes_at(tensor, position));
        match (dtype.kind(), bytes.first_chunk()) {
            (Kind::Float(_), _) => Self::Float(dtype.decode(bytes)),
            (Kind::Complex(_), _) => {
                Self::Complex(dtype.decode(bytes), dtype.decode(&bytes[dtype.real().size()..]))
            }
            (Kind::Signed, Some(bytes)) => Self::Int(i64::from_le_bytes(*bytes).into()),
            (Kind::Unsigned, Some(bytes)) => Self::Int(u64::from_le_bytes(*bytes).into()),
            (Kind::Signed | Kind::Unsigned | Kind::Bool, _) => {
                Self::Int((dtype.decode(bytes) as i64).into())
            }
        }
    }

    /// Appends this number as an element. Floats round as PyTorch's casts do, through `f32`.
    /// For an integer dtype, a fraction is cut off and what does not fit wraps around.
    pub fn encode(self, dtype: DType, to: &mut Vec<u8>) {
        let value = self.to_f64();
        match (dtype, dtype.kind()) {
            (DType::F64, _) => to.extend(value.to_le_bytes()),
            (DType::F32, _) => to.extend((value as f32).to_le_bytes()),
            (DType::F16, _) => to.extend(f16::from_f32(value as f32).to_le_bytes()),
            (DType::BF16, _) => to.extend(bf16::from_f32(value as f32).to_le_bytes()),
            (_, Kind::Float(format)) => to.push(format.to_byte((value as f32).into())),
            (_, Kind::Complex(_)) => {
                self.parts().into_iter().for_each(|part| Self::Float(part).encode(dtype.real(), to))
            }
            (_, Kind::Bool) => to.push((self.abs() != 0.0).into()),
            (_, Kind::Signed | Kind::Unsigned) => {
                let whole = match self {
                    Self::Int(whole) => whole,
                    _ if dtype == DType::U64 && value > 0.0 => (value as u64).into(),
                    _ => (value as i64).into(),
                };
                to.extend(&whole.to_le_bytes()[..dtype.size()]);
            }
        }
    }

    /// The shortest digits that tell this element from its neighbours.
    pub fn show(self, dtype: DType) -> String {
        match self {
            Self::Int(value @ (0 | 1)) if dtype == DType::Bool => (value == 1).to_string(),
            Self::Int(value) => value.to_string(),
            Self::Float(value) if dtype == DType::F64 => format!("{value:?}"),
            Self::Float(value) => format!("{:?}", value as f32),
            Self::Complex(..) => {
                complex(self.parts().map(|part| Self::Float(part).show(dtype.real())))
            }
        }
    }
}

/// The texts of two parts as that of one number.
pub fn complex([re, im]: [String; 2]) -> String {
    format!("{re}{}{im}j", if im.starts_with('-') { "" } else { "+" })
}

/// A complex tensor as reals, with the parts along one more axis. Any other stays as it is.
pub fn as_real(Tensor { dtype, mut shape, data }: Tensor) -> Tensor {
    shape.extend(dtype.is_complex().then_some(2));
    Tensor { dtype: dtype.real(), shape, data }
}

#[inline]
pub fn bytes_at(tensor: &Tensor, position: usize) -> &[u8] {
    let size = tensor.dtype.size();
    &tensor.data[position * size..][..size]
}

/// Each element as [`Number::encode`] converts it.
pub fn cast(tensor: &Tensor, dtype: DType) -> Tensor {
    let mut data = Vec::with_capacity(count(tensor) * dtype.size());
    (0..count(tensor)).for_each(|at| Number::at(tensor, at).encode(dtype, &mut data));
    Tensor { dtype, shape: tensor.shape.clone(), data }
}

pub fn count(tensor: &Tensor) -> usize {
    tensor.data.len() / tensor.dtype.size()
}

/// The index along each axis of a row-major position.
pub fn unravel(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (at, &len) in index.iter_mut().zip(shape).rev() {
        (*at, position) = (position % len.max(1), position / len.max(1));
    }
    index
}

pub fn dtype_names() -> Vec<&'static str> {
    DType::ALL.iter().map(|dtype| dtype.name()).collect()
}

pub fn describe(tensor: &Tensor) -> String {
    format!("{}{:?}", tensor.dtype, tensor.shape)
}

/// Zero between two NaNs, and between like infinities.
pub fn difference(a: Number, b: Number) -> f64 {
    let (x, y) = (a.to_f64(), b.to_f64());
    match (a, b) {
        (Number::Int(a), Number::Int(b)) => a.abs_diff(b) as f64,
        (Number::Complex(..), _) | (_, Number::Complex(..)) => {
            let part =
                |at: usize| difference(Number::Float(a.parts()[at]), Number::Float(b.parts()[at]));
            part(0).hypot(part(1))
        }
        _ if x == y || (x.is_nan() && y.is_nan()) => 0.0,
        _ if x.is_finite() && y.is_finite() => (x - y).abs().min(f64::MAX),
        _ => f64::INFINITY,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn complex_numbers_are_read_as_python_writes_them() {
        for (text, re, im) in [
            ("1+2j", 1.0, 2.0),
            ("(-1.5e-3 - 2E+2J)", -1.5e-3, -200.0),
            ("-0.0-0.0j", -0.0, -0.0),
            ("1e-3j", 0.0, 1e-3),
            ("-j", 0.0, -1.0),
            ("3+i", 3.0, 1.0),
            ("inf", f64::INFINITY, 0.0),
            ("nan-infj", f64::NAN, f64::NEG_INFINITY),
        ] {
            let (found, right) = (Number::parse_complex(text), Some(Number::Complex(re, im)));
            assert_eq!(format!("{found:?}"), format!("{right:?}"));
        }
        for text in ["", "1+2", "2j+1", "1++2j", "é+1j", "(1+2j"] {
            assert_eq!(Number::parse_complex(text), None, "{text}");
        }
    }
}
