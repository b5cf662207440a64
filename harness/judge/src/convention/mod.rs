//! Which wrong elements each convention excuses. Those are replaced by right ones, and the answer is
//! judged again: so it is still held to all that no convention touches.

mod accuracy;
mod kinks;
mod masked;
mod promotion;
mod searched;
mod special;

use twinsor_core::answer::{Answer, Tensors};
use twinsor_core::convention::Convention;
use twinsor_core::element::{Number, bytes_at, cast, count};
use twinsor_core::golden::{Golden, Part};
use twinsor_core::outcome::Comparison;
use twinsor_core::program::Role;
use twinsor_protocol::{DType, Format, Tensor};

pub use self::accuracy::FUNCTIONS;
pub use self::special::SELECTIONS;
use crate::element::{Test, value};
use crate::trial::{Allowed, Excuse, Trial, Variant};
use crate::{Judge, Reference, compare};

/// One output of the answer, in the golden's dtype.
pub struct Output<'a> {
    name: &'a str,
    current: &'a Tensor,
    test: Test<'a>,
    /// The ops that it depends on.
    ops: Vec<&'a str>,
    /// All the outputs, as they came.
    all: &'a Tensors,
    /// The positions of the elements that fail. If only a test of the whole tensor does, all.
    bad: Vec<usize>,
    fails_as_a_whole: bool,
}

impl Output<'_> {
    fn dtype(&self) -> DType {
        self.current.dtype
    }

    fn is_gradient(&self) -> bool {
        Role::Gradient.is(self.name)
    }

    fn found(&self, at: usize) -> f64 {
        value(self.current, at)
    }

    fn golden(&self, at: usize) -> f64 {
        value(self.test.reference.golden, at)
    }

    fn truth(&self, at: usize) -> Number {
        Number::at(self.test.reference.truth.unwrap_or(self.test.reference.golden), at)
    }

    /// How far the element may be from another right value than the truth.
    fn room(&self, at: usize, right: f64) -> f64 {
        let budget = Some(self.test.budget(at)).filter(|own| own.is_finite()).unwrap_or(0.0);
        let format = self.dtype().format().filter(|_| right.is_finite());
        budget + format.map_or(0.0, |format| 4.0 * format.ulp(right))
    }

    /// Whether the element is `right`, but for rounding.
    fn is_near(&self, at: usize, right: f64) -> bool {
        let (found, rounded) =
            (self.found(at), self.dtype().format().map_or(right, |format| format.round(right)));
        found == rounded
            || (found.is_nan() && right.is_nan())
            || (found - right).abs() <= self.room(at, right)
    }

    /// Whether the element lies among `values`, but for rounding.
    fn is_among(&self, at: usize, values: &[f64]) -> bool {
        let (found, (low, high)) = (self.found(at), range(values));
        (low..=high).contains(&found) || self.is_near(at, low) || self.is_near(at, high)
    }

    /// Whether the finite ones of these variants of an element differ by more than a nudge explains.
    fn jumps(&self, at: usize, variants: &[f64]) -> bool {
        let (low, high) = range(variants);
        // A budget is large beside a pole, and the variants themselves are in f64.
        high - low > self.room(at, 0.0).min(1e-4) + 1e-6 * low.abs().max(high.abs())
    }

    fn depends_on(&self, ops: &str) -> bool {
        self.ops.iter().any(|op| is_listed(op, ops))
    }

    fn typical(&self) -> f64 {
        typical(self.test.reference.golden)
    }

    /// Gives `to` PyTorch's elements at these positions, or the truth where the oracle has flagged those.
    fn put_right(&mut self, excused: &[usize], to: &mut Tensor) {
        let golden = self.test.reference.golden;
        for &at in excused {
            let mut bytes = bytes_at(golden, at).to_vec();
            if !self.test.distance(at, Number::at(golden, at)).passes() {
                bytes.clear();
                self.truth(at).encode(golden.dtype, &mut bytes);
            }
            to.data[at * bytes.len()..][..bytes.len()].copy_from_slice(&bytes);
        }
        self.bad.retain(|at| excused.binary_search(at).is_err());
    }

    fn those(&self, is_excused: impl Fn(usize) -> bool) -> Vec<usize> {
        self.bad.iter().copied().filter(|at| is_excused(*at)).collect()
    }
}

/// The median size of the finite elements that are not zero. A mean would go by a few huge ones.
pub fn typical(tensor: &Tensor) -> f64 {
    let sizes = (0..count(tensor)).map(|at| Number::at(tensor, at).abs());
    let mut sizes: Vec<_> = sizes.filter(|own| own.is_finite() && *own > 0.0).collect();
    match sizes.len() {
        0 => 0.0,
        length => *sizes.select_nth_unstable_by((length - 1) / 2, f64::total_cmp).1,
    }
}

/// Whether `op`, in place or not, is among the words of `list`.
pub fn is_listed(op: &str, list: &str) -> bool {
    let op = op.trim_matches('_').trim_start_matches("special_");
    list.split_whitespace().any(|own| own == op)
}

/// The least and the greatest of the finite ones.
fn range(values: &[f64]) -> (f64, f64) {
    let finite = values.iter().filter(|own| own.is_finite());
    finite.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), own| {
        (low.min(*own), high.max(*own))
    })
}

/// The element of `tensor` that broadcasts to the position `at` of `shape`.
fn broadcast(tensor: &Tensor, shape: &[usize], at: usize) -> Option<f64> {
    let index = twinsor_core::element::unravel(at, shape);
    let extra = shape.len().checked_sub(tensor.shape.len())?;
    let mut position = 0;
    for ((length, full), at) in tensor.shape.iter().zip(&shape[extra..]).zip(&index[extra..]) {
        position = match *length {
            1 => position,
            length if length == *full => position * length + at,
            _ => return None,
        };
    }
    Some(value(tensor, position))
}

impl Trial<'_> {
    /// The outputs of `answer`, with a right element for each that an `allowed` convention excuses.
    pub(crate) fn repaired(
        &mut self,
        judge: &Judge,
        golden: &Golden,
        answer: &Answer,
        allowed: Allowed,
    ) -> (Tensors, Vec<Excuse>) {
        let (mut outputs, mut excuses) = (answer.outputs.clone(), Vec::new());
        let coarsest = self.coarsest_promoted(&answer.outputs);
        for name in &golden.record.outputs {
            let (Some(current), Some(stored)) = (outputs.get_mut(name), golden.tensors.get(name))
            else {
                continue;
            };
            let is_opaque =
                [Part::Draws, Part::Decoded].map(|part| golden.part(name, part).is_some());
            let tolerance = judge.tolerance(self.program, name, stored);
            if current.shape != stored.shape {
                if tolerance.flushes()
                    && current.dtype == stored.dtype
                    && self.has_flushed_shape(name, current)
                {
                    *current = stored.clone();
                }
                continue;
            }
            let mut excuse = |convention| {
                let is_declared = tolerance.conventions.contains(&convention);
                excuses.push(Excuse { convention, output: Some(name.clone()), is_declared });
            };
            let promoted = (current.dtype != stored.dtype).then(|| current.clone());
            if let Some(promoted) = &promoted {
                if !allowed(Convention::Promotion, &tolerance) || !self.may_promote(name, promoted)
                {
                    continue;
                }
                *current = cast(promoted, stored.dtype);
                excuse(Convention::Promotion);
            }
            let found = Reference::of(golden, name, current, &tolerance);
            let Some((reference, aligned)) = found.filter(|_| !is_opaque.contains(&true)) else {
                continue;
            };
            let seen = aligned.unwrap_or_else(|| current.clone());
            let Comparison::Different(difference) =
                compare(name, reference, &seen, &tolerance, false)
            else {
                continue;
            };
            let (test, fails_as_a_whole) =
                (Test::new(reference, &tolerance), difference.statistic.is_some());
            let fails = |at: &usize| !test.distance(*at, Number::at(&seen, *at)).passes();
            let bad = (0..count(&seen)).filter(|at| fails_as_a_whole || fails(at)).collect();
            let (ops, all) = (self.program.ops_behind(name), &answer.outputs);
            let mut output = Output { name, current: &seen, test, ops, all, bad, fails_as_a_whole };
            for (convention, ..) in Convention::ALL {
                if output.bad.is_empty() || !allowed(convention, &tolerance) {
                    continue;
                }
                let excused = self.excused(convention, &output, promoted.as_ref(), coarsest);
                if !excused.is_empty() {
                    output.put_right(&excused, current);
                    excuse(convention);
                }
            }
        }
        (outputs, excuses)
    }

    /// Whether the output `name` is PyTorch's for inputs whose subnormals are zero. Budgets cover what
    /// that does to values, but not another shape, as from `nonzero`.
    fn has_flushed_shape(&mut self, name: &str, current: &Tensor) -> bool {
        self.load(Variant::Flushed);
        self.variants(Variant::Flushed, name).is_some_and(|stack| {
            let right = (0..count(current)).map(|at| stack.at(at)[0]);
            stack.shape() == current.shape && right.eq(current.values())
        })
    }

    /// The positions, in order. `promoted` is the output as it came, if its dtype was another.
    fn excused(
        &mut self,
        convention: Convention,
        output: &Output,
        promoted: Option<&Tensor>,
        coarsest: Option<Format>,
    ) -> Vec<usize> {
        match convention {
            Convention::Promotion => self.promoted(output, promoted, coarsest),
            Convention::FewUlps => accuracy::few_ulps(output),
            Convention::AbsoluteError => accuracy::absolute_error(output),
            Convention::F32Accuracy => accuracy::f32_accuracy(output),
            _ if output.fails_as_a_whole || output.dtype().is_complex() => Vec::new(),
            Convention::MaskedRows => self.in_masked_rows(output),
            Convention::Kinks => self.at_kinks(output),
            Convention::Ties => self.at_ties(output),
            Convention::DropsNan => self.without_nan(output),
            Convention::Poles => self.at_poles(output),
            Convention::ZeroDimAxes
            | Convention::Strict
            | Convention::Lenient
            | Convention::ForwardOnly => Vec::new(),
        }
    }
}
