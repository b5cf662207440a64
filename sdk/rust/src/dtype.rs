//! The one table of element types.
//!
//! A new dtype is a new row at the end. [`Kind`] is exhaustive on purpose, so that the compiler names
//! each `match` that needs a decision.

use std::fmt;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use crate::Format;

/// What a dtype's bits mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Unsigned,
    Signed,
    Float(Format),
    /// The real part and then the imaginary one.
    Complex(Format),
}

struct Row {
    name: &'static str,
    torch: &'static str,
    aliases: &'static [&'static str],
    safetensors: &'static str,
    numpy: Option<&'static str>,
    size: usize,
    kind: Kind,
}

macro_rules! dtypes {
    ($($dtype:ident: $name:literal, $torch:literal, $aliases:expr, $safetensors:literal,
        $numpy:expr, $size:literal, $kind:expr;)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum DType {
            $(#[serde(rename = $name)] $dtype,)*
        }

        impl DType {
            pub const ALL: &[DType] = &[$(Self::$dtype),*];

            #[inline]
            const fn row(self) -> &'static Row {
                use Kind::*;
                match self {
                    $(Self::$dtype => &Row {
                        name: $name,
                        torch: $torch,
                        aliases: &$aliases,
                        safetensors: $safetensors,
                        numpy: $numpy,
                        size: $size,
                        kind: $kind,
                    },)*
                }
            }
        }
    };
}

dtypes! {
    //    ours    PyTorch's   aliases             safetensors, NumPy, bytes, kind
    F64:  "f64",  "float64",  ["double", "fp64"], "F64",  Some("<f8"), 8, Float(Format::F64);
    F32:  "f32",  "float32",  ["float", "fp32"],  "F32",  Some("<f4"), 4, Float(Format::F32);
    F16:  "f16",  "float16",  ["half", "fp16"],   "F16",  Some("<f2"), 2, Float(Format::F16);
    BF16: "bf16", "bfloat16", [],                 "BF16", None,        2, Float(Format::BF16);
    I64:  "i64",  "int64",    ["long"],           "I64",  Some("<i8"), 8, Signed;
    I32:  "i32",  "int32",    ["int"],            "I32",  Some("<i4"), 4, Signed;
    I16:  "i16",  "int16",    ["short"],          "I16",  Some("<i2"), 2, Signed;
    I8:   "i8",   "int8",     [],                 "I8",   Some("|i1"), 1, Signed;
    U8:   "u8",   "uint8",    [],                 "U8",   Some("|u1"), 1, Unsigned;
    Bool: "bool", "bool",     [],                 "BOOL", Some("|b1"), 1, Bool;
    U16:  "u16",  "uint16",   [],                 "U16",  Some("<u2"), 2, Unsigned;
    U32:  "u32",  "uint32",   [],                 "U32",  Some("<u4"), 4, Unsigned;
    U64:  "u64",  "uint64",   [],                 "U64",  Some("<u8"), 8, Unsigned;
    F8E4M3FN: "float8_e4m3fn", "float8_e4m3fn", ["e4m3fn", "e4m3", "fp8_e4m3", "fp8_e4m3fn"],
        "F8_E4M3", None, 1, Float(Format::E4M3FN);
    F8E5M2: "float8_e5m2", "float8_e5m2", ["e5m2", "fp8_e5m2"],
        "F8_E5M2", None, 1, Float(Format::E5M2);
    F8E4M3FNUZ: "float8_e4m3fnuz", "float8_e4m3fnuz", ["e4m3fnuz", "fp8_e4m3fnuz"],
        "F8_E4M3FNUZ", None, 1, Float(Format::E4M3FNUZ);
    F8E5M2FNUZ: "float8_e5m2fnuz", "float8_e5m2fnuz", ["e5m2fnuz", "fp8_e5m2fnuz"],
        "F8_E5M2FNUZ", None, 1, Float(Format::E5M2FNUZ);
    F8E8M0FNU: "float8_e8m0fnu", "float8_e8m0fnu", ["e8m0fnu", "e8m0", "fp8_e8m0"],
        "F8_E8M0", None, 1, Float(Format::E8M0FNU);
    Complex64: "complex64", "complex64", ["cfloat", "c64"],
        "C64", Some("<c8"), 8, Complex(Format::F32);
    // No such name is in safetensors yet.
    Complex128: "complex128", "complex128", ["cdouble", "c128"],
        "C128", Some("<c16"), 16, Complex(Format::F64);
}

impl DType {
    /// Those that any runner may be sent. It gets the others by announcing them.
    pub const BASIC: &[DType] = Self::ALL.split_at(Self::U16 as usize).0;

    pub const fn is_basic(self) -> bool {
        (self as usize) < Self::BASIC.len()
    }

    /// By our name, PyTorch's or an alias, in any letter case and with or without `torch.`.
    pub fn parse(name: &str) -> Option<Self> {
        let name = name.trim().to_ascii_lowercase();
        let name = name.strip_prefix("torch.").unwrap_or(&name);
        Self::find(|row| row.name == name || row.torch == name || row.aliases.contains(&name))
    }

    pub fn from_safetensors(name: &str) -> Option<Self> {
        Self::find(|row| row.safetensors == name)
    }

    /// By a type string such as `<f4`, whatever its byte order.
    pub fn from_numpy(name: &str) -> Option<Self> {
        let code = name.trim_start_matches(['<', '>', '=', '|']);
        Self::find(|row| row.numpy.is_some_and(|own| own[1..] == *code))
    }

    fn find(is_it: impl Fn(&Row) -> bool) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| is_it(dtype.row()))
    }

    /// The name on the wire.
    pub const fn name(self) -> &'static str {
        self.row().name
    }

    /// What follows `torch.` in Python.
    pub const fn torch_name(self) -> &'static str {
        self.row().torch
    }

    /// The name in the header of a safetensors file.
    pub const fn safetensors_name(self) -> &'static str {
        self.row().safetensors
    }

    /// The type string in the header of an npy file, if NumPy has this dtype.
    pub const fn numpy_name(self) -> Option<&'static str> {
        self.row().numpy
    }

    /// Bytes in one element.
    #[inline]
    pub const fn size(self) -> usize {
        self.row().size
    }

    #[inline]
    pub const fn kind(self) -> Kind {
        self.row().kind
    }

    /// The exponent and fraction of a float, or of each part of a complex number.
    #[inline]
    pub const fn format(self) -> Option<Format> {
        match self.kind() {
            Kind::Float(format) | Kind::Complex(format) => Some(format),
            Kind::Bool | Kind::Unsigned | Kind::Signed => None,
        }
    }

    /// Whether it is a real float.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Float(_))
    }

    pub const fn is_fp8(self) -> bool {
        self.is_float() && self.size() == 1
    }

    #[inline]
    pub const fn is_complex(self) -> bool {
        matches!(self.kind(), Kind::Complex(_))
    }

    /// That of each part of a complex number. Any other is its own.
    #[inline]
    pub const fn real(self) -> Self {
        match self {
            Self::Complex64 => Self::F32,
            Self::Complex128 => Self::F64,
            other => other,
        }
    }

    /// The least and the greatest value of an integer or of `bool`.
    pub const fn integer_range(self) -> Option<(i128, i128)> {
        let bits = 8 * self.size();
        match self.kind() {
            Kind::Bool => Some((0, 1)),
            Kind::Unsigned => Some((0, (1 << bits) - 1)),
            Kind::Signed => Some((-1 << (bits - 1), (1 << (bits - 1)) - 1)),
            Kind::Float(_) | Kind::Complex(_) => None,
        }
    }

    /// The value of the element that starts `bytes`. An integer past 2^53 is rounded, and of a
    /// complex number this is the real part.
    ///
    /// # Panics
    /// If `bytes` is shorter than one element.
    #[inline]
    pub fn decode(self, bytes: &[u8]) -> f64 {
        fn head<const N: usize>(bytes: &[u8]) -> [u8; N] {
            *bytes.first_chunk().expect("a whole element")
        }
        match self {
            Self::F64 | Self::Complex128 => f64::from_le_bytes(head(bytes)),
            Self::F32 | Self::Complex64 => f32::from_le_bytes(head(bytes)).into(),
            Self::F16 => f16::from_le_bytes(head(bytes)).to_f64(),
            Self::BF16 => bf16::from_le_bytes(head(bytes)).to_f64(),
            Self::I64 => i64::from_le_bytes(head(bytes)) as f64,
            Self::I32 => i32::from_le_bytes(head(bytes)).into(),
            Self::I16 => i16::from_le_bytes(head(bytes)).into(),
            Self::I8 => i8::from_le_bytes(head(bytes)).into(),
            Self::U8 | Self::Bool => bytes[0].into(),
            Self::U16 => u16::from_le_bytes(head(bytes)).into(),
            Self::U32 => u32::from_le_bytes(head(bytes)).into(),
            Self::U64 => u64::from_le_bytes(head(bytes)) as f64,
            Self::F8E4M3FN => Format::E4M3FN.from_byte(bytes[0]),
            Self::F8E5M2 => Format::E5M2.from_byte(bytes[0]),
            Self::F8E4M3FNUZ => Format::E4M3FNUZ.from_byte(bytes[0]),
            Self::F8E5M2FNUZ => Format::E5M2FNUZ.from_byte(bytes[0]),
            Self::F8E8M0FNU => Format::E8M0FNU.from_byte(bytes[0]),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_leads_back_to_its_dtype() {
        for &dtype in DType::ALL {
            for name in [dtype.name(), dtype.torch_name()].iter().chain(dtype.row().aliases) {
                assert_eq!(DType::parse(name), Some(dtype));
            }
            assert_eq!(DType::from_safetensors(dtype.safetensors_name()), Some(dtype));
            assert!(dtype.numpy_name().is_none_or(|name| DType::from_numpy(name) == Some(dtype)));
        }
        assert_eq!(DType::parse(" torch.Half"), Some(DType::F16));
        assert_eq!(DType::from_numpy(">i8"), Some(DType::I64));
        assert_eq!((DType::parse("f8"), DType::from_numpy("<f16")), (None, None));
    }

    #[test]
    fn sizes_and_ranges_agree_with_the_kinds() {
        for dtype in DType::ALL {
            let Some(format) = dtype.format() else { continue };
            let bits = u32::from(*dtype != DType::F8E8M0FNU) + format.exponent_bits;
            assert_eq!(bits + format.fraction_bits, 8 * dtype.real().size() as u32);
        }
        let ranges = [DType::I64, DType::U64, DType::I8, DType::Bool].map(DType::integer_range);
        let wide = [(i64::MIN.into(), i64::MAX.into()), (0, u64::MAX.into())];
        assert_eq!(ranges, [wide[0], wide[1], (-128, 127), (0, 1)].map(Some));
        assert_eq!(DType::BASIC.last(), Some(&DType::Bool));
    }
}
