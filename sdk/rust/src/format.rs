//! Binary floating-point formats: their limits, and rounding to them.

/// An exponent and a fraction. It need not be a dtype's: TF32 is `Format::ieee(8, 10)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub exponent_bits: u32,
    pub fraction_bits: u32,
    pub encoding: Encoding,
}

/// How a format spends its codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// The greatest exponent holds the infinities and NaN.
    Ieee,
    /// `fn`: only all ones is NaN. What is too large becomes the greatest number.
    Finite,
    /// `fnuz`: the bias is one more, and the code of -0 is the one NaN. What is too large is NaN.
    UnsignedZero,
    /// `fnu`: powers of two with no sign and no zero. All ones is NaN, as is what is too large.
    Unsigned,
}

impl Format {
    pub const F64: Self = Self::ieee(11, 52);
    pub const F32: Self = Self::ieee(8, 23);
    pub const F16: Self = Self::ieee(5, 10);
    pub const BF16: Self = Self::ieee(8, 7);
    pub const E4M3FN: Self = Self { encoding: Encoding::Finite, ..Self::ieee(4, 3) };
    pub const E5M2: Self = Self::ieee(5, 2);
    pub const E4M3FNUZ: Self = Self { encoding: Encoding::UnsignedZero, ..Self::ieee(4, 3) };
    pub const E5M2FNUZ: Self = Self { encoding: Encoding::UnsignedZero, ..Self::ieee(5, 2) };
    pub const E8M0FNU: Self = Self { encoding: Encoding::Unsigned, ..Self::ieee(8, 0) };

    pub const fn ieee(exponent_bits: u32, fraction_bits: u32) -> Self {
        Self { exponent_bits, fraction_bits, encoding: Encoding::Ieee }
    }

    /// Bits of precision, the hidden one included.
    pub const fn digits(self) -> i32 {
        self.fraction_bits as i32 + 1
    }

    /// The exponent of the least normal number.
    pub const fn min_exponent(self) -> i32 {
        let is_lower = matches!(self.encoding, Encoding::UnsignedZero | Encoding::Unsigned);
        2 - (1 << (self.exponent_bits - 1)) - is_lower as i32
    }

    /// The exponent of the greatest number.
    pub const fn max_exponent(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - !matches!(self.encoding, Encoding::Finite) as i32
    }

    /// The gap between 1 and the next number.
    pub const fn epsilon(self) -> f64 {
        power_of_two(1 - self.digits())
    }

    /// The greatest finite number.
    pub const fn max(self) -> f64 {
        let steps_below_two = if matches!(self.encoding, Encoding::Finite) { 2.0 } else { 1.0 };
        (2.0 - steps_below_two * self.epsilon()) * power_of_two(self.max_exponent())
    }

    pub const fn min_normal(self) -> f64 {
        power_of_two(self.min_exponent())
    }

    /// What a positive number that is too large is rounded to.
    pub const fn overflow(self) -> f64 {
        match self.encoding {
            Encoding::Ieee => f64::INFINITY,
            Encoding::Finite => self.max(),
            Encoding::UnsignedZero | Encoding::Unsigned => f64::NAN,
        }
    }

    /// The gap between neighbouring numbers at `value`. At NaN it is the least one.
    #[inline]
    pub fn ulp(self, value: f64) -> f64 {
        let size = value.abs().max(self.min_normal());
        let exponent = (size.to_bits() >> 52) as i32 - 1023;
        power_of_two(exponent.min(self.max_exponent())) * self.epsilon()
    }

    /// The nearest number of this format, ties to even, or else its [`overflow`](Self::overflow).
    #[inline]
    pub fn round(self, value: f64) -> f64 {
        if self == Self::F32 { (value as f32).into() } else { self.round_by_ulp(value) }
    }

    fn round_by_ulp(self, value: f64) -> f64 {
        let (ulp, least) = (self.ulp(value), self.min_normal());
        let mut rounded = (value / ulp).round_ties_even() * ulp;
        if rounded.abs() > self.max() {
            rounded = self.overflow().copysign(value);
        }
        match self.encoding {
            Encoding::Ieee | Encoding::Finite => rounded,
            Encoding::UnsignedZero => rounded + 0.0,
            Encoding::Unsigned if value.abs() <= least => least,
            // PyTorch rounds the bits of an f32, which is subnormal here.
            Encoding::Unsigned if value.abs() < 2.0 * least => 2.0 * least,
            Encoding::Unsigned => rounded.abs(),
        }
    }

    /// The number that `code` stands for, in a format of 8 bits.
    pub fn from_byte(self, code: u8) -> f64 {
        let (size, step) = (code & 0x7F, 1 << self.fraction_bits);
        let (exponent, fraction) = (i32::from(size / step), f64::from(size % step));
        let value = match (self.encoding, code) {
            (Encoding::Unsigned, 0xFF) | (Encoding::UnsignedZero, 0x80) => return f64::NAN,
            (Encoding::Unsigned, _) => return power_of_two(i32::from(code) + self.min_exponent()),
            _ if exponent == 0 => fraction * self.ulp(0.0),
            _ => (f64::from(step) + fraction) * self.ulp(0.0) * power_of_two(exponent - 1),
        };
        let is_infinite = self.encoding == Encoding::Ieee && fraction == 0.0;
        let value = match value > self.max() {
            true if is_infinite => f64::INFINITY,
            true => f64::NAN,
            false => value,
        };
        if code == size { value } else { -value }
    }

    /// The code of `value` once it is [rounded](Self::round), in a format of 8 bits.
    pub fn to_byte(self, value: f64) -> u8 {
        let rounded = self.round(value);
        let steps = ((self.ulp(rounded) / self.ulp(0.0)).to_bits() >> 52) as u32 - 1023;
        let size = match self.encoding {
            Encoding::Unsigned => return if rounded.is_nan() { 0xFF } else { steps as u8 },
            Encoding::UnsignedZero if rounded.is_nan() => return 0x80,
            Encoding::UnsignedZero if rounded == 0.0 => return 0,
            _ if rounded.is_nan() => 0x7F,
            _ if rounded.is_infinite() => 0x80 - (1 << self.fraction_bits),
            _ => (steps << self.fraction_bits) as u8 + (rounded.abs() / self.ulp(rounded)) as u8,
        };
        size | u8::from(value.is_sign_negative()) << 7
    }
}

/// For the exponent of a normal `f64`.
const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_have_their_standard_limits() {
        let limits = |x: Format| (x.max(), x.epsilon(), x.min_normal(), x.ulp(0.0));
        assert_eq!(limits(Format::F64), (f64::MAX, f64::EPSILON, f64::MIN_POSITIVE, 5e-324));
        assert_eq!(Format::BF16.max(), half::bf16::MAX.to_f64());
        assert_eq!([65519.0, 65520.0].map(|x| Format::F16.round(x)), [65504.0, f64::INFINITY]);

        // From the Open Compute Project's specification of 8-bit floats.
        assert_eq!(limits(Format::E4M3FN), (448.0, 0.125, 1.0 / 64.0, 1.0 / 512.0));
        assert_eq!(limits(Format::E5M2), (57344.0, 0.25, power_of_two(-14), power_of_two(-16)));
        // From `torch.finfo`.
        assert_eq!(limits(Format::E4M3FNUZ), (240.0, 0.125, 1.0 / 128.0, 1.0 / 1024.0));
        assert_eq!(limits(Format::E5M2FNUZ), (57344.0, 0.25, power_of_two(-15), power_of_two(-17)));
        let [most, least] = [127, -127].map(power_of_two);
        assert_eq!(limits(Format::E8M0FNU), (most, 1.0, least, least));
    }

    #[test]
    fn bytes_are_those_of_pytorchs_casts() {
        let values = [256.0, 1.0625, -3.0, -1e-30, 1e38, f64::NEG_INFINITY, f64::NAN];
        for (format, codes) in [
            (Format::E4M3FN, [120, 56, 196, 128, 126, 254, 127]),
            (Format::E5M2, [92, 60, 194, 128, 124, 252, 127]),
            (Format::E4M3FNUZ, [128, 64, 204, 0, 128, 128, 128]),
            (Format::E5M2FNUZ, [96, 64, 198, 0, 128, 128, 128]),
            (Format::E8M0FNU, [135, 127, 129, 27, 253, 255, 255]),
        ] {
            assert_eq!(values.map(|value| format.to_byte(value)), codes, "{format:?}");
            for code in (0..=255).filter(|code| !format.from_byte(*code).is_nan()) {
                assert_eq!(format.to_byte(format.from_byte(code)), code, "{format:?}");
            }
        }
    }

    #[test]
    fn rounding_agrees_with_the_hardware() {
        let half_step = f64::from(f32::EPSILON) / 2.0;
        for exponent in -160..140 {
            for fraction in [1.0 + half_step, 1.0 + 3.0 * half_step, 2.0 - half_step, -1.3, 1.5] {
                let value = fraction * power_of_two(exponent);
                assert_eq!(Format::F32.round_by_ulp(value), f64::from(value as f32), "{value:e}");
            }
        }
    }
}
