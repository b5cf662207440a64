//! Guesses at the cause of a difference. Each speaks only where its pattern is clear.

mod dtypes;

use twinsor_core::case::poison;
use twinsor_core::element::{Number, bytes_at, count, unravel};
use twinsor_core::text::counted;
use twinsor_protocol::{DType, Tensor};

/// Fewer elements than this fit a pattern by chance.
const EVIDENCE: usize = 3;

pub const FLUSHED: &str = "subnormals are flushed to zero";
pub const ROUNDING: &str = "the errors are the size of";

struct Pair<'a> {
    golden: &'a Tensor,
    current: &'a Tensor,
    /// Row-major positions, in order. Never empty.
    bad: &'a [usize],
}

pub fn for_elements(
    golden: &Tensor,
    current: &Tensor,
    bad: &[usize],
    has_poison: bool,
) -> Vec<String> {
    let pair = Pair { golden, current, bad };
    let what = match golden.dtype.is_complex() {
        true => pair.complex().or_else(|| pair.in_parts(has_poison)),
        false => pair.fp8().or_else(|| pair.signed()).or_else(|| pair.cause(has_poison)),
    };
    what.into_iter().chain(pair.place()).collect()
}

pub fn for_shapes(golden: &Tensor, current: &Tensor) -> Option<String> {
    let long =
        |tensor: &Tensor| tensor.shape.iter().copied().filter(|len| *len != 1).collect::<Vec<_>>();
    let mut swapped = golden.shape.clone();
    let rank = swapped.len();
    swapped[rank.saturating_sub(2)..].reverse();
    match () {
        _ if golden.shape == current.shape => None,
        _ if long(golden) == long(current) => {
            Some("only axes of length 1 differ, as with a wrong keepdim".into())
        }
        _ => (swapped == current.shape).then(|| "the shape is transposed".into()),
    }
}

impl Pair<'_> {
    fn at(&self, position: usize) -> (f64, f64) {
        (Number::at(self.golden, position).to_f64(), Number::at(self.current, position).to_f64())
    }

    fn cause(&self, has_poison: bool) -> Option<String> {
        (self.flushed().or_else(|| self.zeros()).or_else(|| self.not_finite(has_poison)))
            .or_else(|| self.transposed().or_else(|| self.factor()).or_else(|| self.rounding()))
            .or_else(|| self.offset().or_else(|| self.reordered()))
    }

    /// The golden and current value of each bad element.
    fn values(&self) -> impl Iterator<Item = (f64, f64)> {
        self.bad.iter().map(|&at| self.at(at))
    }

    /// The relative difference up to which two values count as the same in a pattern.
    fn closeness(&self) -> f64 {
        self.golden.dtype.format().map_or(0.0, |format| (4.0 * format.epsilon()).max(1e-5))
    }

    fn flushed(&self) -> Option<String> {
        let least = self.golden.dtype.format()?.min_normal();
        self.values().all(|(g, c)| c == 0.0 && g != 0.0 && g.abs() < least).then(|| FLUSHED.into())
    }

    fn zeros(&self) -> Option<String> {
        match () {
            _ if self.values().all(|(g, c)| g == 0.0 && c == 0.0) => {
                Some("only the signs of zeros differ".into())
            }
            // That is a NaN lost, not an element left unwritten.
            _ if self.values().all(|(g, _)| g.is_nan()) => None,
            _ if self.current.values().all(|c| c == 0.0) => Some("the result is all zeros".into()),
            _ => self
                .values()
                .all(|(_, c)| c == 0.0)
                .then(|| "the wrong elements are zero, as if never written".into()),
        }
    }

    fn not_finite(&self, has_poison: bool) -> Option<String> {
        let dtype = self.current.dtype;
        let is_poison = |&at: &usize| {
            dtype != DType::Bool
                && bytes_at(self.current, at).iter().all(|byte| *byte == poison(dtype))
        };
        let hint = match () {
            _ if has_poison
                && (self.bad.iter().any(is_poison)
                    || self.values().any(|(g, c)| c.is_nan() && g.is_finite())) =>
            {
                "poison may have been read: the storage outside an input's view holds it, so check strides and offsets"
            }
            _ if self.bad.iter().all(is_poison) => {
                "the wrong elements hold the poison pattern: they were never written, or read out of bounds"
            }
            _ if self.values().all(|(g, c)| g.is_finite() && !c.is_finite()) => {
                "the golden is finite here: look for an overflow, inf - inf or 0 / 0 on the way"
            }
            _ if self.values().all(|(g, c)| g.is_nan() && !c.is_nan()) => {
                "NaN is lost, as in a min, max or comparison that ignores it"
            }
            _ => return None,
        };
        Some(hint.into())
    }

    fn transposed(&self) -> Option<String> {
        let [.., rows, columns] = self.golden.shape[..] else { return None };
        let size =
            self.golden.values().filter(|g| g.is_finite()).fold(0.0, |most, g| g.abs().max(most));
        let matches = |rows: usize, columns: usize| {
            (0..count(self.golden)).all(|at| {
                let within = at % (rows * columns);
                let from = at - within + within % rows * columns + within / rows;
                let (g, c) = (self.at(from).0, self.at(at).1);
                g == c || (g - c).abs() <= self.closeness() * size
            })
        };
        let spread = self.values().any(|(g, c)| (g - c).abs() > 10.0 * self.closeness() * size);
        (spread && (matches(rows, columns) || matches(columns, rows)))
            .then(|| "the result is the golden transposed".into())
    }

    fn factor(&self) -> Option<String> {
        let (g, c) = self.values().max_by(|a, b| a.0.abs().total_cmp(&b.0.abs()))?;
        let factor = c / g;
        // Small values carry the rounding errors of large ones.
        let fits = |(x, y): (f64, f64)| {
            (y - factor * x).abs() <= (self.closeness() * c.abs()).min(0.1 * (y - x).abs())
        };
        let is_clear = self.values().filter(|(x, _)| *x != g).count() + 1 >= EVIDENCE
            && self.values().all(fits);
        is_clear.then(|| match factor {
            -1.0 => "the sign is flipped: a constant factor of -1".into(),
            _ => {
                format!("the wrong elements are off by a constant factor of {}", six_digits(factor))
            }
        })
    }

    fn offset(&self) -> Option<String> {
        let (g, c) = self.values().next()?;
        let fits = |(x, y): (f64, f64)| (y - x - (c - g)).abs() <= 0.02 * (c - g).abs();
        let is_clear = self.values().filter(|(x, _)| *x != g).count() + 1 >= EVIDENCE
            && self.values().all(fits);
        is_clear.then(|| {
            format!("the wrong elements are off by a constant {}", twinsor_core::text::rough(c - g))
        })
    }

    fn reordered(&self) -> Option<String> {
        let (mut golden, mut current): (Vec<_>, Vec<_>) = self.values().unzip();
        golden.sort_by(f64::total_cmp);
        current.sort_by(f64::total_cmp);
        let is_same =
            golden.iter().zip(&current).all(|(g, c)| (g - c).abs() <= self.closeness() * g.abs());
        let has_moved =
            self.values().any(|(g, c)| (g - c).abs() > 4.0 * self.closeness() * g.abs());
        (self.bad.len() >= EVIDENCE && is_same && has_moved)
            .then(|| "the values are right, but in another order".into())
    }

    /// By the size of the errors beside that of the values, both as root mean squares.
    fn rounding(&self) -> Option<String> {
        let finite = (0..count(self.golden))
            .map(|at| self.at(at))
            .filter(|(g, c)| g.is_finite() && c.is_finite());
        let (error, size) = finite.fold((0.0, 0.0), |(error, size): (f64, f64), (g, c)| {
            (error.hypot(g - c), size.hypot(g))
        });
        let kind = match (self.golden.dtype, (error / size).log2()) {
            _ if self.bad.len() < EVIDENCE.max(count(self.golden) / 4) => return None,
            (DType::F64, -27.0..-21.0) => "f32",
            (DType::F64 | DType::F32, -14.0..-10.0) => "TF32 or f16",
            (DType::F64 | DType::F32, -10.0..-7.0) => "bf16",
            _ => return None,
        };
        Some(format!("{ROUNDING} {kind} rounding"))
    }

    fn place(&self) -> Option<String> {
        let (shape, total) = (&self.golden.shape, count(self.golden));
        let (first, rank) = (self.bad[0], shape.len());
        let mut spans: Vec<_> = unravel(first, shape).into_iter().map(|at| (at, at)).collect();
        for &position in self.bad {
            for ((low, high), at) in spans.iter_mut().zip(unravel(position, shape)) {
                (*low, *high) = (at.min(*low), at.max(*high));
            }
        }
        // Most of what is named must be wrong.
        let fills = |region: usize| 2 * self.bad.len() > region;
        let line = |axis: usize| {
            let (low, high) = spans[axis];
            let name = ["column", "row"]
                .get(rank - 1 - axis)
                .map_or(format!("index {low} of axis {axis}"), |name| format!("{name} {low}"));
            let is_last = if low + 1 == shape[axis] { ", the tail," } else { "" };
            let is_clear =
                low == high && shape[axis] > 1 && self.bad.len() > 1 && fills(total / shape[axis]);
            is_clear.then(|| format!("only {name}{is_last} is wrong"))
        };
        let tail = |axis: usize| {
            let (low, high) = spans[axis];
            let is_clear = high + 1 == shape[axis]
                && 2 * low >= shape[axis]
                && fills(total / shape[axis] * (high + 1 - low));
            is_clear.then(|| format!("only the tail is wrong: axis {axis} from index {low} on"))
        };
        let flat_tail = || {
            let is_clear = 2 * first >= total && fills(total - first);
            is_clear.then(|| {
                format!("only the tail is wrong: the last {}", counted(total - first, "element"))
            })
        };
        match rank {
            0 | 1 => flat_tail(),
            _ => (0..rank)
                .rev()
                .find_map(line)
                .or_else(|| (0..rank).rev().find_map(tail))
                .or_else(flat_tail),
        }
    }
}

fn six_digits(value: f64) -> f64 {
    format!("{value:.5e}").parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hints for a 6 by 6 tensor whose element at each row and column is changed so.
    fn hints(change: impl Fn(usize, usize, f32) -> f32) -> String {
        let golden: Vec<_> = (0..36).map(value).collect();
        let current: Vec<_> = (0..36).map(|at| change(at / 6, at % 6, golden[at])).collect();
        let bad: Vec<_> = (0..36).filter(|&at| golden[at] != current[at]).collect();
        for_elements(
            &Tensor::from_f32(&[6, 6], &golden),
            &Tensor::from_f32(&[6, 6], &current),
            &bad,
            true,
        )
        .join("; ")
    }

    fn value(position: usize) -> f32 {
        (position as f32 * 1.7 + 0.3).sin() * 3.0
    }

    #[test]
    fn each_pattern_gets_its_hint_and_no_other() {
        let noise = |x: f32| x + (x * 1e3).sin();
        assert_eq!(hints(|_, _, x| noise(x)), "");
        assert_eq!(hints(|_, _, _| 0.0), "the result is all zeros");
        assert_eq!(
            hints(|_, _, x| x * 1.0005),
            "the wrong elements are off by a constant factor of 1.0005"
        );
        assert_eq!(hints(|_, _, x| x + 1.0), "the wrong elements are off by a constant 1");
        assert_eq!(
            hints(|row, column, _| value(column * 6 + row)),
            "the result is the golden transposed"
        );
        assert_eq!(hints(|row, _, x| if row == 2 { noise(x) } else { x }), "only row 2 is wrong");
        assert_eq!(
            hints(|_, column, x| if column == 0 { noise(x) } else { x }),
            "only column 0 is wrong"
        );
        assert_eq!(
            hints(|_, column, x| if column >= 4 { noise(x) } else { x }),
            "only the tail is wrong: axis 1 from index 4 on"
        );
        assert_eq!(
            hints(|row, column, x| if row * 6 + column >= 34 { noise(x) } else { x }),
            "only the tail is wrong: the last 2 elements"
        );
        assert!(
            hints(|_, _, x| half::f16::from_f32(x).to_f32())
                .starts_with("the errors are the size of TF32 or f16")
        );
        assert!(
            hints(|_, _, x| half::bf16::from_f32(x).to_f32())
                .starts_with("the errors are the size of bf16")
        );
        assert!(hints(|_, _, _| f32::NAN).starts_with("poison"));
    }

    #[test]
    fn a_zero_in_place_of_nan_is_a_lost_nan() {
        let [golden, current] = [f32::NAN, 0.0].map(|first| Tensor::from_f32(&[2], &[first, 1.0]));
        assert!(for_elements(&golden, &current, &[0], false)[0].starts_with("NaN is lost"));
    }
}
