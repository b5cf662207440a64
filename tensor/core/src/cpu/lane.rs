//! The three types that kernels compute in, and their conversions from and to every dtype.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use num_traits::{AsPrimitive, Float, Num};

use super::{map, math, vectorized};
use crate::DType;
use crate::backend::MapOp;

pub(super) trait Lane: Pod + Num + PartialOrd + Send + Sync {
    const DTYPE: DType;

    fn from_constant(bits: u64) -> Self;
    fn from_f32(value: f32) -> Self;
    fn from_f64(value: f64) -> Self;
    fn from_i64(value: i64) -> Self;
    fn as_f32(self) -> f32;
    fn as_f64(self) -> f64;
    fn as_i64(self) -> i64;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// The ops that differ between floats and integers.
    fn apply(op: MapOp, operands: [&[Self]; 3], out: &mut [Self]);

    #[inline(always)]
    fn is_unordered(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        if self >= other || self.is_unordered() { self } else { other }
    }

    #[inline(always)]
    fn smaller(self, other: Self) -> Self {
        if self <= other || self.is_unordered() { self } else { other }
    }
}

macro_rules! lane {
    ($lane:ty, $dtype:ident, $constant:expr, $plus:path, $times:path, $apply:path) => {
        impl Lane for $lane {
            const DTYPE: DType = DType::$dtype;

            fn from_constant(bits: u64) -> Self {
                $constant(bits)
            }
            lane!(@convert from_f32 as_f32 f32, from_f64 as_f64 f64, from_i64 as_i64 i64);
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
            fn apply(op: MapOp, operands: [&[Self]; 3], out: &mut [Self]) {
                $apply(op, operands, out)
            }
        }
    };
    (@convert $($from:ident $to:ident $other:ty),*) => {$(
        #[inline(always)]
        fn $from(value: $other) -> Self {
            value.as_()
        }
        #[inline(always)]
        fn $to(self) -> $other {
            self.as_()
        }
    )*};
}
lane!(
    f32,
    F32,
    |bits| f32::from_bits(bits as u32),
    std::ops::Add::add,
    std::ops::Mul::mul,
    map::float
);
lane!(f64, F64, f64::from_bits, std::ops::Add::add, std::ops::Mul::mul, map::float);
lane!(i64, I64, u64::cast_signed, i64::wrapping_add, i64::wrapping_mul, map::integer);

/// A float lane, with the functions that models spend their time in. Those of `f32` vectorize.
pub(super) trait Real: Lane + Float {
    fn exponential(self) -> Self;
    fn hyperbolic_tangent(self) -> Self;
    fn erf(self) -> Self;
    fn round_even(self) -> Self;
}

macro_rules! real {
    ($lane:ty: $($name:ident = $function:path),*) => {
        impl Real for $lane {$(
            #[inline(always)]
            fn $name(self) -> Self {
                $function(self)
            }
        )*}
    };
}
real!(f32: exponential = math::exp, hyperbolic_tangent = math::tanh, erf = math::erf, round_even = f32::round_ties_even);
real!(f64: exponential = f64::exp, hyperbolic_tangent = f64::tanh, erf = libm::erf, round_even = f64::round_ties_even);

/// Fills `out` from every `stride`th element of `bytes`.
pub(super) fn load<T: Lane>(bytes: &[u8], dtype: DType, stride: usize, out: &mut [T]) {
    #[inline(always)]
    fn each<E: Pod, T: Copy>(bytes: &[u8], stride: usize, out: &mut [T], convert: impl Fn(E) -> T) {
        let elements: &[E] = cast_slice(bytes);
        match stride {
            0 => out.fill(convert(elements[0])),
            1 => out.iter_mut().zip(elements).for_each(|(to, &from)| *to = convert(from)),
            _ => (0..out.len()).for_each(|at| out[at] = convert(elements[at * stride])),
        }
    }
    if (dtype, T::DTYPE, stride) == (DType::F16, DType::F32, 1) {
        return cast_slice::<_, f16>(bytes)[..out.len()].convert_to_f32_slice(cast_slice_mut(out));
    }
    vectorized!(match dtype {
        DType::F64 => each(bytes, stride, out, T::from_f64),
        DType::F32 => each(bytes, stride, out, T::from_f32),
        DType::F16 => each(bytes, stride, out, |x: f16| T::from_f32(x.to_f32())),
        DType::BF16 => each(bytes, stride, out, |x: bf16| T::from_f32(x.to_f32())),
        DType::I64 => each(bytes, stride, out, T::from_i64),
        DType::I32 => each(bytes, stride, out, |x: i32| T::from_i64(x.into())),
        DType::I16 => each(bytes, stride, out, |x: i16| T::from_i64(x.into())),
        DType::I8 => each(bytes, stride, out, |x: i8| T::from_i64(x.into())),
        DType::U8 | DType::Bool => each(bytes, stride, out, |x: u8| T::from_i64(x.into())),
        _ => unreachable!("{dtype} is kept from the primitives"),
    })
}

/// Writes `values` to every `stride`th element of `bytes`.
pub(super) fn store<T: Lane>(values: &[T], bytes: &mut [u8], dtype: DType, stride: usize) {
    #[inline(always)]
    fn each<E: Pod, T: Copy>(
        from: &[T],
        bytes: &mut [u8],
        stride: usize,
        convert: impl Fn(T) -> E,
    ) {
        let elements: &mut [E] = cast_slice_mut(bytes);
        match stride {
            1 => elements.iter_mut().zip(from).for_each(|(to, &from)| *to = convert(from)),
            _ => (0..from.len()).for_each(|at| elements[at * stride] = convert(from[at])),
        }
    }
    if (dtype, T::DTYPE, stride) == (DType::F16, DType::F32, 1) {
        let halves = &mut cast_slice_mut::<_, f16>(bytes)[..values.len()];
        return halves.convert_from_f32_slice(cast_slice(values));
    }
    vectorized!(match dtype {
        DType::F64 => each(values, bytes, stride, T::as_f64),
        DType::F32 => each(values, bytes, stride, T::as_f32),
        DType::F16 => each(values, bytes, stride, |x| f16::from_f32(x.as_f32())),
        DType::BF16 => each(values, bytes, stride, |x| bf16::from_f32(x.as_f32())),
        DType::I64 => each(values, bytes, stride, T::as_i64),
        DType::I32 => each(values, bytes, stride, |x| x.as_i64() as i32),
        DType::I16 => each(values, bytes, stride, |x| x.as_i64() as i16),
        DType::Bool => each(values, bytes, stride, |x| u8::from(!x.is_zero())),
        DType::I8 | DType::U8 => each(values, bytes, stride, |x| x.as_i64() as u8),
        _ => unreachable!("{dtype} is kept from the primitives"),
    })
}
