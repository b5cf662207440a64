//! Numbers as they were printed: a value, and how much its digits leave open.

use crate::element::Number;
use crate::judge::difference;
use crate::tolerance::{Rule, Tolerance};

/// A printer that gives some number this many digits prints all in full, so its short ones are exact.
const FULL_DIGITS: usize = 8;

#[derive(Clone, Debug)]
pub struct Printed {
    pub text: String,
    pub value: f64,
    is_whole: bool,
    decimals: usize,
    significant: usize,
    /// The value of the last digit's place.
    unit: f64,
    /// Whether digits may have been cut off, and whether so many are left that the last could
    /// differ between two values that are as good as equal.
    is_rounded: bool,
    is_fine: bool,
}

impl Printed {
    /// The number that `text` starts with.
    pub fn scan(text: &str) -> Option<Self> {
        let body = text.strip_prefix(['+', '-', '−']).unwrap_or(text);
        let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
        let whole = digits(body);
        let has_point = body[whole..].starts_with('.');
        let decimals = if has_point { digits(&body[whole + 1..]) } else { 0 };
        let mantissa = &body[..whole + usize::from(has_point) + decimals];
        let (mut length, mut exponent) = (mantissa.len(), None);
        if whole + decimals == 0 {
            length = body.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(body.len());
            ["nan", "inf", "infinity"]
                .iter()
                .find(|word| word.eq_ignore_ascii_case(&body[..length]))?;
        } else if let Some(rest) = body[length..]
            .strip_prefix(['e', 'E'])
            .or(body[length..].strip_prefix(['d', 'D']).filter(|_| has_point))
        {
            let sign = usize::from(rest.starts_with(['+', '-']));
            let end = sign + digits(&rest[sign..]);
            // What goes on with letters is a hash or a name.
            exponent = rest[..end]
                .parse::<i32>()
                .ok()
                .filter(|_| !rest[end..].starts_with(char::is_alphabetic));
            length += exponent.map_or(0, |_| 1 + end);
        }
        if decimals > 0 && body[length..].strip_prefix('.').is_some_and(|rest| digits(rest) > 0) {
            return None;
        }
        let text = &text[..text.len() - body.len() + length];
        let value: f64 = text.replace('−', "-").replace(['d', 'D'], "e").parse().ok()?;
        let is_whole = whole > 0 && !has_point && exponent.is_none();
        // One that overflows is compared as text.
        (value.is_finite() || is_whole || whole + decimals == 0).then(|| Self {
            text: text.into(),
            value,
            is_whole,
            decimals,
            significant: mantissa
                .trim_start_matches(['0', '.'])
                .bytes()
                .filter(u8::is_ascii_digit)
                .count(),
            unit: 10f64.powf(f64::from(exponent.unwrap_or(0)) - decimals as f64),
            is_rounded: false,
            is_fine: false,
        })
    }

    /// Works out the precision of numbers that were printed together.
    pub fn settle(group: &mut [&mut Self]) {
        let is_full =
            group.iter().any(|number| number.decimals > 0 && number.significant >= FULL_DIGITS);
        let formats: std::collections::HashSet<_> = group
            .iter()
            .filter(|number| number.significant >= 3)
            .map(|number| number.decimals)
            .collect();
        for number in group
            .iter_mut()
            .filter(|number| !number.is_whole && (!is_full || number.significant >= 5))
        {
            number.is_fine = number.significant >= 5
                || (number.decimals >= 3 && formats.contains(&number.decimals));
            number.is_rounded = number.is_fine
                || (number.decimals >= 2 && number.significant >= 2)
                || number.decimals >= 4;
        }
    }

    pub fn matches(&self, current: &Self, tolerance: &Tolerance) -> bool {
        if self.is_whole && current.is_whole {
            let digits = |text: &str| text.trim_start_matches(['+', '-', '−', '0']).to_string();
            return self.value == current.value && digits(&self.text) == digits(&current.text);
        }
        if tolerance.signed_zeros && self.value == 0.0 && current.value == 0.0 {
            return self.value.is_sign_negative() == current.value.is_sign_negative();
        }
        let Rule::Fixed { rtol, atol, ulps } = tolerance.rule else { return false };
        let size = self.value.abs();
        let (coarse, fine) =
            if self.unit >= current.unit { (self, current) } else { (current, self) };
        let open = match () {
            _ if coarse.unit == fine.unit && coarse.is_fine && fine.is_fine => coarse.unit,
            _ if coarse.unit == fine.unit => 0.0,
            _ if coarse.is_rounded => {
                (coarse.unit + if fine.is_fine { fine.unit } else { 0.0 }) / 2.0
            }
            _ => 0.0,
        };
        // Decimal digits are not exact in binary.
        let slack = if open > 0.0 { 4.0 * f64::EPSILON * size } else { 0.0 };
        let error = difference(Number::Float(self.value), Number::Float(current.value));
        error == 0.0
            || (error.is_finite()
                && error
                    <= (atol + rtol * size).max(ulps * f64::from(f32::EPSILON) * size)
                        + open
                        + slack)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the first numbers of two groups match, with no tolerance but that of their digits.
    fn matches(golden: &str, current: &str) -> bool {
        let [golden, current] = [golden, current].map(|line| {
            let mut numbers: Vec<_> =
                line.split(' ').map(|word| Printed::scan(word).unwrap()).collect();
            Printed::settle(&mut numbers.iter_mut().collect::<Vec<_>>());
            numbers.remove(0)
        });
        golden.matches(&current, &Tolerance::of(Rule::Fixed { rtol: 0.0, atol: 0.0, ulps: 0.0 }))
    }

    #[test]
    fn spellings_and_printed_digits_are_allowed_for() {
        for (a, b) in [
            ("1", "1.0E+00"),
            ("1.5D+02", "+150."),
            ("−.5", "-0.50"),
            ("NaN", "-nan"),
            ("-Infinity", "-inf"),
            ("0", "-0"),
            ("3.14", "3.14159"),
            ("0.123456", "0.123457"),
            ("1.234e-9", "1.235e-9"),
            ("0.0012 0.5000", "0.0013 0.5000"),
        ] {
            assert!(matches(a, b) && matches(b, a), "{a} {b}");
        }
    }

    #[test]
    fn short_numbers_and_integers_are_taken_at_their_word() {
        for (a, b) in [
            ("0.5", "0.6"),
            ("1.0", "1.04"),
            ("1", "1.4"),
            ("0.12", "0.13"),
            ("0.001", "0.002"),
            ("1e-4", "2e-4"),
            ("3.14", "3.146"),
            ("0.123456", "0.123458"),
            ("0.25 0.3333333333", "0.254"),
            ("inf", "-inf"),
            ("nan", "0"),
            ("inf", "1e308"),
            ("9007199254740993", "9007199254740992"),
            ("1", "-1"),
        ] {
            assert!(!matches(a, b) && !matches(b, a), "{a} {b}");
        }
    }

    #[test]
    fn versions_and_words_are_not_numbers() {
        for text in ["1.2.3", "info", "nano", ".", "-", "e5", "1e999"] {
            assert!(Printed::scan(text).is_none(), "{text}");
        }
    }
}
