//! Numbers as they were printed: a value, and how much its digits leave open.

use std::hash::{DefaultHasher, Hash, Hasher};

use twinsor_core::element::{Number, difference};
use twinsor_core::tolerance::{Rule, Tolerance};
use twinsor_judge::Noise;
use twinsor_protocol::DType;

/// A printer that gives some number this many digits prints all in full, so its short ones are exact.
const FULL_DIGITS: usize = 8;

/// With this many, the last may round either way.
const FINE_DIGITS: usize = 5;

/// Past this, f64 has no odd numbers.
const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;

#[derive(Clone, Debug)]
pub struct Printed {
    pub text: String,
    pub value: f64,
    pub place: Place,
    pub around: Around,
    /// Whether it may be a piece of a longer number, as on either side of a decimal comma.
    pub is_piece: bool,
    is_whole: bool,
    decimals: usize,
    significant: usize,
    /// The power of ten of the last digit's place.
    last: f64,
    /// Whether digits may have been cut off, and whether so many are left that the last could
    /// differ between two values that are as good as equal.
    is_rounded: bool,
    is_fine: bool,
}

/// Each of these is a `key`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    /// A column, or a path in JSON.
    pub field: u64,
    /// The words that go with the number, which may name another quantity or only another row.
    pub label: u64,
    pub row: u64,
}

/// What its series says of a number.
#[derive(Clone, Copy, Debug)]
pub struct Around {
    /// The default `atol`, and the most that digits may leave open.
    pub noise: f64,
    pub digits: f64,
    /// Whether it is among counts or ids that are printed as floats.
    pub has_only_integers: bool,
}

impl Around {
    /// What passes with this passes in any series.
    const STRICTEST: Self = Self { noise: 0.0, digits: 0.0, has_only_integers: true };
}

pub fn key(name: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    hasher.finish()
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
        let respelled = |_| text.replace('−', "-").replace(['d', 'D'], "e").parse();
        let value: f64 = text.parse().or_else(respelled).ok()?;
        let is_whole = whole > 0 && !has_point && exponent.is_none();
        // One that overflows is compared as text.
        (value.is_finite() || is_whole || whole + decimals == 0).then(|| Self {
            text: text.into(),
            value,
            place: Place::default(),
            around: Around::STRICTEST,
            is_piece: false,
            is_whole,
            decimals,
            significant: mantissa
                .trim_start_matches(['0', '.'])
                .bytes()
                .filter(u8::is_ascii_digit)
                .count(),
            last: f64::from(exponent.unwrap_or(0)) - decimals as f64,
            is_rounded: false,
            is_fine: false,
        })
    }

    /// Whether its printer cuts nothing off.
    pub fn is_full(&self) -> bool {
        self.decimals > 0 && self.significant >= FULL_DIGITS
    }

    /// Takes a short number at its word, as its printer gives others in full.
    pub fn beside_full(&mut self) {
        if self.significant < FINE_DIGITS {
            (self.is_rounded, self.is_fine) = (false, false);
        }
    }

    /// Works out the precision of numbers that were printed together.
    pub fn settle(group: &mut [&mut Self]) {
        let is_full = group.iter().any(|number| number.is_full());
        let long = group.iter().filter(|number| number.significant >= 3);
        let mut formats: Vec<_> = long.map(|number| number.decimals).collect();
        formats.sort_unstable();
        // In e-notation only zero prints as zero.
        let is_exact = |own: &Self| own.is_whole || (own.value == 0.0 && own.has_exponent());
        for number in group.iter_mut().filter(|number| !is_exact(number)) {
            number.is_fine = number.significant >= FINE_DIGITS
                || (number.decimals >= 3 && formats.binary_search(&number.decimals).is_ok());
            number.is_rounded = number.is_fine
                || (number.decimals >= 2 && number.significant >= 2)
                || number.decimals >= 4;
            if is_full {
                number.beside_full();
            }
        }
    }

    fn unit(&self) -> f64 {
        10f64.powf(self.last)
    }

    fn has_exponent(&self) -> bool {
        self.value.is_finite() && self.text.contains(['e', 'E', 'd', 'D'])
    }

    /// Whether it could be what follows a decimal comma.
    pub fn is_bare(&self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_digit()) && !self.text.contains('.')
    }

    /// Whether it has no point, or one that may only part the thousands.
    pub fn may_be_piece(&self) -> bool {
        self.decimals == 3 || (self.decimals == 0 && !self.text.contains('.'))
    }

    /// The digits of a whole number, with or without zeros after a point.
    fn integer(&self) -> Option<&str> {
        let (whole, rest) = self.text.split_once('.').unwrap_or((&self.text, ""));
        let digits = whole.trim_start_matches(['+', '-', '−', '0']);
        let is_plain =
            digits.bytes().all(|c| c.is_ascii_digit()) && rest.bytes().all(|c| c == b'0');
        is_plain.then_some(digits)
    }

    /// Whether zero would pass for it, though it is none.
    pub fn hides_zero(&self, tolerance: &Tolerance) -> bool {
        let size = self.value.abs();
        !self.is_whole && size.is_normal() && size <= self.allowed(tolerance, false)
    }

    /// The error that it may have as the golden, its digits aside.
    fn allowed(&self, tolerance: &Tolerance, is_scaled: bool) -> f64 {
        let (Rule::Fixed { rtol, atol, ulps }, size) = (tolerance.rule, self.value.abs()) else {
            return 0.0;
        };
        let atol =
            if is_scaled { Noise::of_dtype(DType::F32).at(size, self.around.noise) } else { atol };
        (atol + rtol * size).max(ulps * f64::from(f32::EPSILON) * size)
    }

    /// `is_scaled` says that `tolerance` is the default.
    pub fn matches(&self, current: &Self, tolerance: &Tolerance, is_scaled: bool) -> bool {
        if self.text == current.text {
            return true;
        }
        let are_zeros = self.value == 0.0 && current.value == 0.0;
        if tolerance.signed_zeros && are_zeros && self.value.to_bits() != current.value.to_bits() {
            return false;
        }
        if self.is_piece && current.is_piece {
            let [own, other] = [self, current].map(|one| one.text.replace('−', "-"));
            let is_nothing = |text: &str| text.bytes().all(|digit| digit == b'0');
            return own.eq_ignore_ascii_case(&other) || (is_nothing(&own) && is_nothing(&other));
        }
        let error = difference(Number::Float(self.value), Number::Float(current.value));
        let has_whole = self.is_whole || current.is_whole;
        let are_counts = (self.is_whole && current.is_whole)
            || (is_scaled && (has_whole || self.around.has_only_integers));
        if let (Some(own), Some(other), true) = (self.integer(), current.integer(), are_counts) {
            return error == 0.0 && own == other;
        }
        // A float that is printed without a point is still the nearest whole number.
        if is_scaled && has_whole && error > 0.5 && self.value.abs() < EXACT_INTEGERS {
            return false;
        }
        let (coarse, fine) =
            if self.last >= current.last { (self, current) } else { (current, self) };
        let open = match () {
            _ if coarse.last == fine.last && coarse.is_fine && fine.is_fine => coarse.unit(),
            _ if coarse.last == fine.last => 0.0,
            _ if coarse.is_rounded => {
                (coarse.unit() + if fine.is_fine { fine.unit() } else { 0.0 }) / 2.0
            }
            _ => 0.0,
        };
        // Decimal digits are not exact in binary.
        let slack = if open > 0.0 { 4.0 * f64::EPSILON * self.value.abs() } else { 0.0 };
        let allowed = self.allowed(tolerance, is_scaled) + open.min(self.around.digits) + slack;
        error == 0.0 || (error.is_finite() && error <= allowed)
    }
}

#[cfg(test)]
mod tests {
    use super::super::{series::Series, text, tokens};
    use super::*;

    /// Whether the first numbers of two groups match, with no tolerance but that of their digits.
    fn matches(golden: &str, current: &str) -> bool {
        let [golden, current] = [golden, current].map(|text| {
            let series = Series::measure(text::lines(text)).unwrap();
            let mut first = series.apply(text::lines(text)).next().unwrap().unwrap();
            tokens::numbers(&mut first.tokens).next().unwrap().clone()
        });
        let none = Tolerance::of(Rule::Fixed { rtol: 0.0, atol: 0.0, ulps: 0.0 });
        golden.matches(&current, &none, false)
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
