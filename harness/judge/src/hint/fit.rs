//! Changes of the right values that give the wrong ones: a transposition, a permutation, a factor
//! or an offset. With the change undone, each wrong element must be within its budget.

use twinsor_core::element::{Number, count};

use super::{GROSS, Pair};

/// An element that is `n` slacks off fits a change by chance once in `2 n` times. The elements
/// together must give this many bits against chance, and one gives at most `MOST_BITS`.
const BITS: f64 = 16.0;
const MOST_BITS: f64 = 6.0;

/// The most that a constant may leave unexplained: of each wrong element's error, and of all errors
/// as a root mean square.
const UNEXPLAINED: f64 = 0.2;

/// The constant that one element points to, and how far from the real one that may be.
type Estimate = (f64, f64);

impl Pair<'_> {
    pub(super) fn transposed(&self) -> Option<String> {
        let [.., rows, columns] = self.golden.shape[..] else { return None };
        let matches = |rows: usize, columns: usize| {
            (0..count(self.golden)).all(|at| {
                let within = at % (rows * columns);
                let from = at - within + within % rows * columns + within / rows;
                self.distance(from, Number::at(self.current, at)) <= 1.0
            })
        };
        ((matches(rows, columns) || matches(columns, rows)) && self.is_gross())
            .then(|| "the result is the golden transposed".into())
    }

    pub(super) fn reordered(&self) -> Option<String> {
        if !self.is_gross() || !self.is_beyond_chance() {
            return None;
        }
        let sorted = |value: &dyn Fn(usize) -> Number| {
            // The sign of a NaN would decide at which end it stands.
            let key = |at| if value(at).is_nan() { f64::INFINITY } else { value(at).to_f64() };
            let mut keyed: Vec<_> = self.bad.iter().map(|&at| (key(at), at)).collect();
            keyed.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            keyed.into_iter().map(|(_, at)| at)
        };
        let current = |at| Number::at(self.current, at);
        let mut moves = sorted(&|at| self.right(at)).zip(sorted(&current));
        moves
            .all(|(from, to)| self.distance(from, current(to)) <= 1.0)
            .then(|| "the values are right, but in another order".into())
    }

    pub(super) fn factor_or_offset(&self) -> Option<String> {
        if !self.is_beyond_chance() {
            return None;
        }
        let pair = |at| (self.right(at).to_f64(), Number::at(self.current, at).to_f64());
        let factor = self.constant(1.0, |at| {
            let (right, found) = pair(at);
            let slack = (self.budget)(at) * (found / right).abs() + self.rounding_at(found);
            (found / right, slack / right.abs())
        });
        let offset = self.constant(0.0, |at| {
            let (right, found) = pair(at);
            (found - right, self.slack(at) + self.rounding_at(found))
        });
        let what = match (factor, offset) {
            (Some(factor), None) if factor == "-1" => {
                return Some("the sign is flipped: a constant factor of -1".into());
            }
            (Some(factor), None) => format!("factor of {factor}"),
            (None, Some(offset)) => offset,
            // Values that are nearly equal fit both.
            _ => return None,
        };
        Some(format!("the wrong elements are off by a constant {what}"))
    }

    /// Whether the wrong elements are so many, and so far off, that no change fits them by chance.
    /// Equal values err alike, so they count once.
    fn is_beyond_chance(&self) -> bool {
        let (mut seen, mut bits) = (Vec::new(), 0.0);
        self.bad.iter().any(|&at| {
            let (size, error) = (self.right(at).abs(), self.error(at));
            let is_apart = |other: &f64| (other - size).abs() > GROSS * self.slack(at);
            if error >= 1.0 && size.is_finite() && seen.iter().all(is_apart) {
                seen.push(size);
                bits += (2.0 * error).log2().min(MOST_BITS);
            }
            bits >= BITS
        })
    }

    /// The constant that explains the wrong elements, in words. `neutral` changes nothing.
    fn constant(&self, neutral: f64, estimate: impl Fn(usize) -> Estimate) -> Option<String> {
        let wrong = || self.bad.iter().map(|&at| estimate(at));
        let finest = wrong().fold(f64::INFINITY, |least, (_, width)| width.min(least));
        let (sum, weights) = wrong().fold((0.0, 0.0), |(sum, weights), (value, width)| {
            let weight = (finest / width).powi(2);
            (sum + weight * (value - neutral), weights + weight)
        });
        let constant = neutral + sum / weights;
        let fits = |(value, width): Estimate| (value - constant).abs() <= width;
        let explains =
            |value: f64| (value - constant).abs() < UNEXPLAINED * (value - neutral).abs();
        if !wrong().all(|own| fits(own) && explains(own.0)) {
            return None;
        }
        // Of errors near the budget, those that fail all have about one size, whatever their cause.
        // So the constant must then explain the other elements too.
        let others =
            (!self.is_gross()).then(|| self.passing().map(&estimate)).into_iter().flatten();
        let (mut left, mut whole) = (0f64, 0f64);
        for (value, width) in wrong().chain(others.filter(|own| (own.0 + own.1).is_finite())) {
            if !fits((value, width)) {
                return None;
            }
            left = left.hypot((value - constant) / width);
            whole = whole.hypot((value - neutral) / width);
        }
        (left < UNEXPLAINED * whole).then(|| shown(constant, neutral, finest))
    }
}

/// With the fewest digits that are within `width` of it, and tell it from `neutral`.
fn shown(constant: f64, neutral: f64, width: f64) -> String {
    let change = constant - neutral;
    let short = |value: f64| {
        let rounded = |digits: usize| format!("{value:.digits$e}").parse().unwrap_or(value);
        let is_near = |own: &f64| (own - value).abs() <= width.min(0.05 * change.abs());
        let value = (0..5).map(rounded).find(is_near).unwrap_or_else(|| rounded(5));
        if (1e-4..1e9).contains(&value.abs()) { value.to_string() } else { format!("{value:e}") }
    };
    match neutral != 0.0 && change.abs() < 1e-4 {
        true => {
            format!("{neutral} {} {}", if change < 0.0 { '-' } else { '+' }, short(change.abs()))
        }
        false => short(constant),
    }
}
