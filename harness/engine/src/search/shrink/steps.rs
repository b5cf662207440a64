//! Fewer steps: each is dropped, bypassed, or replaced by PyTorch's values of its results.

use std::ops::Range;

use twinsor_core::answer::Tensors;
use twinsor_core::case::{CustomOp, Layout};
use twinsor_core::program::Program;

use super::{ID, Shrinker};
use crate::search::EditableCase;
use crate::search::editable::operands;
use twinsor_report::notation::{assigned, variable};
use twinsor_report::symptom::Place;

/// The layouts that may stand for a view that a step has made.
const VIEWS: [Layout; 6] = [
    Layout::Transposed,
    Layout::Offset,
    Layout::Stepped,
    Layout::Permuted,
    Layout::Padded,
    Layout::Broadcast,
];

impl Shrinker<'_> {
    /// Cuts the program down to its shortest start that fails, whose last step is then to blame.
    pub(super) fn find_culprit(&mut self) {
        let step = self.trial.outcome.telling().and_then(|one| one.step.as_ref());
        let (mut passing, blamed) = (0, step.map(|step| step.number));
        self.fewer_gradients();
        for guess in blamed.into_iter().flat_map(|number| [number, number - 1]) {
            self.cut_after(guess, &mut passing);
        }
        while passing + 1 < self.best.steps.len() {
            self.cut_after((passing + self.best.steps.len()) / 2, &mut passing);
        }
        // A gradient passes through every step, so any of them may have spoilt it.
        if self.best.grad.is_empty() || self.symptom.place == Place::Result {
            self.culprit = self.best.steps.last().map(|step| step.op.clone());
        }
    }

    fn cut_after(&mut self, length: usize, passing: &mut usize) {
        let is_open = (*passing + 1..self.best.steps.len()).contains(&length);
        if is_open && !self.attempt(self.best.prefix(length)) {
            *passing = length;
        }
    }

    pub(super) fn fewer_steps(&mut self) {
        let length = self.best.steps.len();
        if length < 2 {
            return self.fewer_outputs();
        }
        let suspects = if self.culprit.is_some() { length - 1..length } else { 0..length };
        if suspects.rev().any(|at| self.keep_only(at..at + 1)) {
            return self.fewer_outputs();
        }
        let mut kept = 2;
        while kept < length && !self.keep_only(length - kept..length) {
            kept *= 2;
        }
        for at in (0..self.best.steps.len()).rev() {
            if self.best.steps.len() > 1 && !self.replace(at) {
                self.bypass(at);
            }
        }
        self.fewer_outputs();
    }

    /// Where only some tensors are compared, it tries for all, which takes no `outputs`.
    fn fewer_outputs(&mut self) {
        if !self.attempt_edit(|editable| editable.outputs = None) {
            for name in self.best.outputs.clone().unwrap_or_default() {
                self.attempt_edit(|editable| {
                    editable.outputs.iter_mut().for_each(|names| names.retain(|own| *own != name))
                });
            }
        }
    }

    fn keep_only(&mut self, kept: Range<usize>) -> bool {
        let Some(values) = self.values(kept.start) else { return false };
        let mut start = self.best.prefix(kept.end);
        for input in &mut start.inputs {
            // An earlier step has written to it.
            if let Some(value) = values.get(&input.name).filter(|_| self.writes()) {
                *input = input.with(value.clone());
            }
        }
        let editable = start.without(|at| at < kept.start, &values, Layout::Contiguous);
        editable.is_some_and(|editable| self.attempt(editable))
    }

    fn replace(&mut self, at: usize) -> bool {
        let (step, later) = (&self.best.steps[at], &self.best.steps[at + 1..]);
        if later.is_empty() {
            return self.attempt(self.best.prefix(at));
        }
        let is_read =
            later.iter().flat_map(operands).any(|n| assigned(step).contains(&variable(n)));
        let is_view =
            self.best.schema(step).is_some_and(|schema| schema.text.contains("-> Tensor(a)"));
        let views = if is_view && is_read { &VIEWS[..] } else { &[] };
        let values = if is_read { self.values(at + 1) } else { Some(Tensors::new()) };
        let Some(values) = values else { return false };
        [Layout::Contiguous].iter().chain(views).any(|layout| {
            let editable = self.best.without(|own| own == at, &values, *layout);
            editable.is_some_and(|editable| self.attempt(editable))
        })
    }

    /// Has the later steps read an operand in place of the result, which keeps the graph in one piece.
    fn bypass(&mut self, at: usize) -> bool {
        let step = self.best.steps[at].clone();
        let [result] = &step.results[..] else { return false };
        operands(&step).into_iter().any(|operand| {
            self.attempt_edit(|editable| {
                editable.steps.remove(at);
                editable.outputs.iter_mut().for_each(|names| names.retain(|name| name != result));
                editable.rename(|name| (name == result).then(|| operand.into()));
            })
        })
    }

    /// PyTorch's tensors after the first `length` steps.
    fn values(&mut self, length: usize) -> Option<Tensors> {
        let (best, golden) = (&self.best, &self.trial.golden.tensors);
        if length == 0 {
            return Some(Tensors::new());
        }
        if best.outputs.is_none() && !best.raises && !self.writes() {
            return Some(golden.clone());
        }
        let start = best.prefix(length);
        let later: Vec<_> = best.steps[length..].iter().flat_map(operands).map(variable).collect();
        let made = start.steps.iter().flat_map(|step| &step.results);
        let mut wanted: Vec<_> = made.filter(|n| later.contains(&variable(n))).cloned().collect();
        wanted.extend(start.inputs.first().map(|input| input.name.clone()));
        let start =
            EditableCase { outputs: Some(wanted), grad: Vec::new(), raises: false, ..start };
        if self.is_spent() {
            return None;
        }
        Some(self.session.prepare(&start.case(ID)?).ok()?.ok()?.1.tensors)
    }
    /// Whether a step changes a tensor that was there before it.
    fn writes(&self) -> bool {
        let Program { steps, custom, .. } = &self.trial.program;
        steps.iter().any(|step| CustomOp::writes(custom, step) || !step.mutates.is_empty())
    }
}
