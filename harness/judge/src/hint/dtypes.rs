//! The mistakes that belong to one kind of dtype.

use twinsor_core::element::{Number, as_real};
use twinsor_protocol::Kind;

use super::{EVIDENCE, Pair};

impl Pair<'_> {
    pub(super) fn complex(&self) -> Option<String> {
        let holds = |change: fn(f64, f64) -> [f64; 2]| {
            self.bad.iter().all(|&at| {
                let (right, found) = (Number::at(self.golden, at), Number::at(self.current, at));
                let ([re, im], [x, y]) = (right.parts(), found.parts());
                let [re, im] = change(re, im);
                right != found && (re - x).hypot(im - y) <= self.closeness() * right.abs()
            })
        };
        let hint = match () {
            _ if holds(|re, im| [re, im]) => return None,
            _ if holds(|re, im| [re, -im]) => "the result is the golden's conjugate",
            _ if holds(|re, _| [re, 0.0]) => "the imaginary parts are lost",
            _ if holds(|re, im| [im, re]) => "the real and imaginary parts are swapped",
            _ => return None,
        };
        Some(hint.into())
    }

    /// What the parts of the bad elements show, as reals.
    pub(super) fn in_parts(&self, has_poison: bool) -> Option<String> {
        let [golden, current] = [self.golden, self.current].map(|own| as_real(own.clone()));
        let mut bad: Vec<_> = self.bad.iter().flat_map(|at| [2 * at, 2 * at + 1]).collect();
        let differs = |at: &usize| Number::at(&golden, *at) != Number::at(&current, *at);
        if bad.iter().any(differs) {
            bad.retain(differs);
        }
        Pair { golden: &golden, current: &current, bad: &bad }.cause(has_poison)
    }

    pub(super) fn fp8(&self) -> Option<String> {
        let format = self.golden.dtype.format().filter(|_| self.golden.dtype.is_fp8())?;
        let limit = self.values().next()?.1.abs();
        let is_clamped = |(g, c): (f64, f64)| c.abs() == limit && (g.is_nan() || g.abs() > limit);
        let steps = |(g, c): (f64, f64)| (c.abs() - g.abs()) / format.ulp(g.abs().min(c.abs()));
        let is_clear = self.bad.len() >= EVIDENCE;
        match () {
            _ if self.flushed().is_some() => None,
            _ if limit > format.max() / 4.0 && self.values().all(is_clamped) => {
                Some(format!("the result saturates at {limit}"))
            }
            _ if self.values().all(|(g, c)| g.abs() == format.overflow() && c.is_nan()) => {
                Some(format!("an overflow gives NaN, where PyTorch gives {}", format.overflow()))
            }
            _ if format.digits() == 1 => None,
            _ if is_clear && self.values().all(|pair| steps(pair) == -1.0) => {
                Some("the wrong elements are one code nearer to zero, as if truncated".into())
            }
            _ if is_clear && self.values().all(|pair| steps(pair) == 1.0) => {
                Some("the wrong elements are one code further from zero: ties go to even".into())
            }
            _ => None,
        }
    }

    pub(super) fn signed(&self) -> Option<String> {
        let dtype = self.golden.dtype;
        let (_, most) = dtype.integer_range().filter(|_| dtype.kind() == Kind::Unsigned)?;
        let half = (most / 2) as f64;
        (self.bad.len() >= EVIDENCE && !dtype.is_basic() && self.values().all(|(g, _)| g >= half))
            .then(|| "only values with the top bit set are wrong, as if they were signed".into())
    }
}
