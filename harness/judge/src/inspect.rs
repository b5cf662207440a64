//! What an output is judged by, which the reports' pictures need too.

use twinsor_core::element::Number;
use twinsor_core::golden::{Golden, Part};
use twinsor_core::program::Program;
use twinsor_core::tolerance::{Rule, Tolerance};
use twinsor_protocol::Tensor;

use crate::element::{Reasons, Test};
use crate::indices::Indices;
use crate::{Judge, Reference, codes, order};

impl Judge<'_> {
    /// What the output `name` is judged by.
    pub fn tolerance(&self, program: &Program, name: &str, current: &Tensor) -> Tolerance {
        let ops = program.ops_behind(name);
        let output = self.output(current.dtype, &ops);
        let mut tolerance = Tolerance::resolve(Rule::Budget(1.0), &self.overrides, output);
        // A round trip computes nothing.
        tolerance.signed_zeros |= program.steps.is_empty();
        // A row of `log_softmax` in steps is a difference of rounded numbers, so its elements all
        // round the same way. The oracle's replays take their errors to be apart.
        if let Some(half) = tolerance.half().filter(|_| ops == ["log_softmax"]) {
            tolerance.extra.rtol += half.epsilon() / 4.0;
        }
        tolerance
    }
}

impl<'a> Reference<'a> {
    /// That of the output `name`, and `current` as it is compared if that is otherwise: with its
    /// ties in the golden's order, its codes decoded, or its valid codes replaced by the golden's.
    pub fn of(
        golden: &'a Golden,
        name: &str,
        current: &Tensor,
        tolerance: &Tolerance,
    ) -> Option<(Self, Option<Tensor>)> {
        let part = |part| golden.part_under(name, part, &tolerance.arithmetic);
        let stored = golden.tensors.get(name)?;
        let has_form = (stored.dtype, &stored.shape) == (current.dtype, &current.shape);
        let decoded = golden.part(name, Part::Decoded).filter(|_| has_form);
        let reference = Self {
            golden: decoded.unwrap_or(stored),
            truth: part(Part::Truth).or_else(|| golden.part(name, Part::Truth)),
            budget: part(Part::Budget),
            limits: part(Part::Limits),
            reasons: part(Part::Reasons)
                .map(|codes| Reasons { codes, texts: &golden.record.reasons }),
            has_indices: golden.record.index_orders.contains_key(name),
        };
        let floats = decoded.map(|own| Tensor { dtype: own.dtype, ..current.clone() });
        let current = floats.as_ref().unwrap_or(current);
        let aligned = match (golden.record.orders.get(name), part(Part::Fields)) {
            (Some(order), _) => order::align(reference.golden, current, order.dim),
            (None, Some(fields)) => has_form.then(|| codes::align(stored, fields, current)),
            (None, None) => Indices::of(golden, name, &tolerance.arithmetic, current)
                .map(|own| own.align(current)),
        };
        Some((reference, aligned.or(floats)))
    }

    /// For a position in `current`: its error, and whether it passes.
    pub fn errors(
        self,
        current: &'a Tensor,
        tolerance: &'a Tolerance,
    ) -> impl Fn(usize) -> (f64, bool) {
        let test = Test::new(self, tolerance);
        move |position| {
            let distance = test.distance(position, Number::at(current, position));
            (distance.error, distance.passes())
        }
    }
}
