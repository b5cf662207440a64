//! Wrong elements that lie together: in one row or column, or at the end.

use twinsor_core::element::{Number, count, difference, unravel};
use twinsor_core::program::Program;
use twinsor_core::text::counted;
use twinsor_protocol::Input;

use super::{EVIDENCE, Pair, quantile};

const TAIL: &str = "only the tail is wrong";
const LAST: &str = ", the tail,";
pub const UNWRITTEN: &str = ", as if never written";

/// How many times a typical wrong element's error must exceed that of any other.
const CONTRAST: f64 = 4.0;

/// Cases put special values last on purpose. If an input ends in one, that explains a wrong end as
/// well as its place does, so the hints then say nothing of a tail.
pub fn discount_special_ends(hints: &mut Vec<String>, program: &Program) {
    let ends_in_special = |input: &Input| {
        let steps = input.shape.iter().zip(&input.strides);
        let last: Option<usize> =
            steps.map(|(len, stride)| Some(len.checked_sub(1)? * stride)).sum();
        let size = input.dtype.size();
        let value =
            |at: usize| input.dtype.decode(&input.storage[(input.offset + at) * size..][..size]);
        input.dtype.is_float() && last.is_some_and(|at| !value(at).is_normal())
    };
    if program.inputs.iter().any(ends_in_special) {
        hints.retain(|hint| !hint.starts_with(TAIL));
        hints.iter_mut().for_each(|hint| *hint = hint.replace(LAST, "").replace(UNWRITTEN, ""));
    }
}

impl Pair<'_> {
    pub(super) fn place(&self) -> Option<String> {
        self.line().or_else(|| self.tail())
    }

    /// The first and the last wrong index along each axis.
    fn spans(&self) -> Vec<(usize, usize)> {
        let shape = &self.golden.shape;
        let mut spans = vec![(usize::MAX, 0); shape.len()];
        for &position in self.bad {
            for ((low, high), at) in spans.iter_mut().zip(unravel(position, shape)) {
                (*low, *high) = (at.min(*low), at.max(*high));
            }
        }
        spans
    }

    /// Whether most of a region of that size is wrong, and the rest is clearly right. Errors that are
    /// near their budgets everywhere fail in some region by chance.
    fn is_confined_to(&self, region: usize) -> bool {
        if 2 * self.bad.len() <= region || count(self.golden) - region < EVIDENCE {
            return false;
        }
        let mut errors: Vec<_> = self.bad.iter().map(|&at| self.error(at)).collect();
        let typical = quantile(&mut errors, 0.5);
        (typical >= CONTRAST || self.passing().all(|at| CONTRAST * self.error(at) <= typical))
            && self.stands_out()
    }

    /// The other elements may be as far off, and pass only because their budgets are wider.
    fn stands_out(&self) -> bool {
        let largest = |positions: &mut dyn Iterator<Item = usize>| {
            positions.fold([0f64; 2], |[absolute, relative], at| {
                let golden = Number::at(self.golden, at);
                let error = difference(golden, Number::at(self.current, at));
                [absolute.max(error), relative.max(error / golden.abs())]
            })
        };
        let inside = largest(&mut self.bad.iter().copied());
        let outside = largest(&mut self.passing().filter(|&at| self.slack(at).is_finite()));
        inside.into_iter().zip(outside).any(|(own, other)| own > CONTRAST * other)
    }

    fn line(&self) -> Option<String> {
        let (shape, total) = (&self.golden.shape, count(self.golden));
        let is_line = |(axis, (low, high)): &(usize, (usize, usize))| {
            low == high && self.bad.len() > 1 && self.is_confined_to(total / shape[*axis])
        };
        let (axis, (at, _)) = self.spans().into_iter().enumerate().rev().find(is_line)?;
        let name = ["column", "row"]
            .get(shape.len() - 1 - axis)
            .map_or(format!("index {at} of axis {axis}"), |name| format!("{name} {at}"));
        let is_tail = at + 1 == shape[axis] && at >= EVIDENCE && self.by_value().is_some();
        Some(format!("only {name}{} is wrong", if is_tail { LAST } else { "" }))
    }

    pub(super) fn tail(&self) -> Option<String> {
        let (shape, total, first) = (&self.golden.shape, count(self.golden), self.bad[0]);
        let along = |(axis, (low, high)): (usize, (usize, usize))| {
            let is_clear = shape.len() > 1
                && high + 1 == shape[axis]
                && 2 * low >= shape[axis]
                && self.is_confined_to(total / shape[axis] * (high + 1 - low));
            is_clear.then(|| format!("axis {axis} from index {low} on"))
        };
        let flat = || {
            let is_clear = 2 * first >= total && self.is_confined_to(total - first);
            is_clear.then(|| format!("the last {}", counted(total - first, "element")))
        };
        let region = self.spans().into_iter().enumerate().rev().find_map(along).or_else(flat)?;
        Some(format!("{TAIL}: {region}{}", self.by_value()?))
    }

    /// What sets the right values of the wrong elements apart, as a clause, which may be empty. It is
    /// `None` where they are so unlike the others that their values explain more than their place.
    fn by_value(&self) -> Option<&'static str> {
        let range = |positions: &mut dyn Iterator<Item = usize>| {
            let sizes = positions.map(|at| self.right(at).abs());
            let sizes = sizes.map(|size| if size.is_nan() { f64::INFINITY } else { size });
            sizes.fold((f64::INFINITY, 0f64), |(low, high), size| (low.min(size), high.max(size)))
        };
        let ((low, high), (least, most)) =
            (range(&mut self.bad.iter().copied()), range(&mut self.passing()));
        match () {
            _ if low == f64::INFINITY || (most > 0.0 && low > CONTRAST * most) => None,
            _ if CONTRAST * high < least => None,
            _ if self.bad.len() < EVIDENCE => Some(""),
            _ if low > most => Some(", where the values are also the largest"),
            _ if high < least => Some(", where the values are also the smallest"),
            _ => Some(""),
        }
    }
}
