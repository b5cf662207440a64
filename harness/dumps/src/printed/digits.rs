//! How much a printer has rounded away.

/// The most digits that any number of an array was printed with. Printers drop zeros at the end, so
/// one number alone does not tell.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digits {
    decimals: i32,
    significant: i32,
    has_exponent: bool,
}

impl Digits {
    /// Takes in one more number.
    pub(super) fn see(&mut self, number: &str) {
        let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, ""));
        let Some((_, fraction)) = mantissa.split_once('.') else { return };
        let digits = mantissa.bytes().filter(u8::is_ascii_digit).skip_while(|digit| *digit == b'0');
        let significant = digits.count() as i32;
        // In e-notation only zero prints as zero.
        if significant > 0 || exponent.is_empty() {
            let decimals = (fraction.len() as i32).saturating_sub(exponent.parse().unwrap_or(0));
            let is_first = *self == Self::default();
            self.decimals = if is_first { decimals } else { self.decimals.max(decimals) };
            self.significant = self.significant.max(significant);
            self.has_exponent |= !exponent.is_empty();
        }
    }

    /// With fewer digits, the numbers are taken at their word.
    pub(super) fn are_rounded(&self) -> bool {
        let least = match self.decimals {
            _ if self.has_exponent => 3,
            4.. => 1,
            2.. => 2,
            1 => 5,
            _ => return false,
        };
        self.significant >= least
    }

    /// The most by which the number that was printed as `value` may differ from it.
    pub fn rounding(&self, value: f64) -> f64 {
        if !value.is_finite() || (value == 0.0 && self.has_exponent) {
            return 0.0;
        }
        let last = value.abs().log10().floor() + 1.0 - f64::from(self.significant);
        10f64.powf(last.max(-f64::from(self.decimals))) / 2.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_numbers_tell_the_precision() {
        for (printed, value, rounding) in [
            ("0.5000 -12.0625", 0.5, Some(5e-5)),
            ("0.5 0.12345678", 0.5, Some(5e-9)),
            ("123.457 0.00123457", 123.457, Some(5e-4)),
            ("1.2345e+07 0.0000e+00", 1.2345e7, Some(500.0)),
            ("1.2345e-03 0.0000e+00", 0.0, Some(0.0)),
            ("0.5 1. 1.5", 1.0, None),
            ("12345. 1e-3", 1e-3, None),
        ] {
            let mut digits = Digits::default();
            printed.split(' ').for_each(|number| digits.see(number));
            let found = digits.are_rounded().then(|| digits.rounding(value) as f32);
            assert_eq!(found, rounding, "{printed}");
        }
    }
}
