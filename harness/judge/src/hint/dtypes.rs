//! The mistakes that belong to one kind of dtype.

use twinsor_core::element::{Number, as_real, count};
use twinsor_protocol::Kind;

use super::{EVIDENCE, Pair};

impl Pair<'_> {
    pub(super) fn complex(&self) -> Option<String> {
        let parts = |at: usize| Number::at(self.current, at).parts();
        let fits = |at: usize, undo: fn([f64; 2], [f64; 2]) -> [f64; 2]| {
            let [re, im] = undo(parts(at), self.right(at).parts());
            self.distance(at, Number::Complex(re, im)) <= 1.0
        };
        let holds = |undo| self.bad.iter().all(|&at| fits(at, undo));
        let conjugate = |[re, im]: [f64; 2], _| [re, -im];
        let hint = match () {
            _ if !self.is_gross() => return None,
            _ if holds(conjugate) && self.passing().all(|at| fits(at, conjugate)) => {
                "the result is the golden's conjugate"
            }
            _ if holds(conjugate) => "the wrong elements are the golden's conjugates",
            _ if self.current_is_real() && holds(|[re, _], [_, im]| [re, im]) => {
                "the imaginary parts are lost"
            }
            _ if holds(|[re, im], _| [im, re]) => "the real and imaginary parts are swapped",
            _ => return None,
        };
        Some(hint.into())
    }

    fn current_is_real(&self) -> bool {
        self.bad.iter().all(|&at| Number::at(self.current, at).parts()[1] == 0.0)
    }

    /// What the parts of the bad elements show, as reals.
    pub(super) fn in_parts(&self) -> Option<String> {
        let right = if self.right.dtype.is_complex() { self.right } else { self.golden };
        let [golden, current, right] =
            &[self.golden, self.current, right].map(|own| as_real(own.clone()));
        let all: Vec<_> = self.bad.iter().flat_map(|at| [2 * at, 2 * at + 1]).collect();
        let pair = Pair { golden, current, right, budget: &|at| (self.budget)(at / 2), bad: &all };
        // Each part has a budget of its own, which may be far below that of the whole.
        let differs = |at: &usize| Number::at(golden, *at) != Number::at(current, *at);
        let bad: Vec<_> = all.iter().copied().filter(differs).collect();
        let pair = if bad.is_empty() { pair } else { Pair { bad: &bad, ..pair } };
        (pair.flushed().or_else(|| pair.not_finite()))
            .or_else(|| Pair { bad: &all, ..pair }.zeros())
            .or_else(|| pair.factor_or_offset())
            .or_else(|| pair.rounding())
            .or_else(|| self.transposed())
    }

    pub(super) fn fp8(&self) -> Option<String> {
        let format = self.golden.dtype.format().filter(|_| self.golden.dtype.is_fp8())?;
        let limit = self.current.values().fold(0.0, |most, value| value.abs().max(most));
        // Where an overflow is no NaN, a NaN in the golden comes from another.
        let is_beyond = |g: f64| g.abs() > limit || (g.is_nan() && format.overflow().is_nan());
        let is_clamped = |(g, c): (f64, f64)| c.abs() == limit && is_beyond(g);
        let steps = |(g, c): (f64, f64)| (c.abs() - g.abs()) / format.ulp(g.abs().min(c.abs()));
        let is_clear = self.bad.len() >= EVIDENCE;
        // A small bias moves a few codes that way too. A way of rounding moves many.
        let one_code = |way: &str, cause: &str| {
            let cause = if 8 * self.bad.len() >= count(self.golden) { cause } else { "" };
            Some(format!("the wrong elements are one code {way}{cause}"))
        };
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
                one_code("nearer to zero", ", as if truncated")
            }
            _ if is_clear && self.values().all(|pair| steps(pair) == 1.0) => {
                one_code("further from zero", ", as if rounded away")
            }
            _ => None,
        }
    }

    /// A small error in large values is more likely one of going through a float.
    pub(super) fn signed(&self) -> Option<String> {
        let dtype = self.golden.dtype;
        let (_, most) = dtype.integer_range().filter(|_| dtype.kind() == Kind::Unsigned)?;
        let half = (most / 2) as f64;
        let is_lost = |(g, c): (f64, f64)| g >= half && c <= half && g != c;
        (self.bad.len() >= EVIDENCE && !dtype.is_basic() && self.values().all(is_lost))
            .then(|| "only values with the top bit set are wrong, as if they were signed".into())
    }
}
