//! The judge: from a golden and an answer to a verdict.

mod blocks;
mod codes;
mod convention;
mod element;
mod expected;
mod gaps;
mod hint;
mod indices;
mod inspect;
mod model;
mod noise;
mod order;
mod random;
mod script;
mod statistics;
mod tally;
mod tensor;
mod training;
mod trial;
mod unchecked;

pub use blocks::BlockComparison;
pub use element::{Reference, assert_close};
pub use expected::{Expectation, Expectations, Selector, lacks_only_gradients};
pub use noise::{Noise, Scaled, slice};
pub use tally::Tally;
pub use tensor::compare;
pub use trial::{Trial, Variant, Witness};
use twinsor_core::answer::{Answer, Cause, Reply};
use twinsor_core::convention::Convention;
use twinsor_core::element::count;
use twinsor_core::golden::{Golden, Part};
use twinsor_core::outcome::{Comparison, Difference, Outcome, POISON, Severity, StepName, Verdict};
use twinsor_core::program::{Program, ProgramKind, Role, TrainingRun};
use twinsor_core::tolerance::{JudgedOutput, Overrides, Rule, Tolerance};
use twinsor_protocol::{DType, Tensor};
pub use unchecked::{count_unchecked, near_zero};

use self::indices::Indices;

/// Judges one runner's answers to one case.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    /// From the weakest to the strongest.
    pub overrides: [&'a Overrides; 3],
    pub runner: &'a str,
}

impl Judge<'_> {
    /// The kinds of arithmetic that an output of `dtype`, of a program of `ops`, may be judged under.
    pub fn arithmetics(&self, dtype: DType, ops: &[&str]) -> Vec<String> {
        Tolerance::arithmetics(&self.overrides, self.output(dtype, ops))
    }

    pub fn judge(&self, program: &Program, golden: &Golden, reply: &Reply) -> Outcome {
        match (reply, &golden.record.rejected) {
            (Err(fault), Some(_)) if fault.cause == Cause::Rejected => {
                Outcome::new(Verdict::Exact, "")
            }
            (Err(fault), _) => Outcome::of_fault(fault),
            (Ok(_), Some(reason)) => Outcome::new(
                Verdict::Different,
                format!("the runner accepts a program that PyTorch rejects: {reason}"),
            ),
            (Ok(answer), None) => self.answer(program, golden, answer),
        }
    }

    fn output<'a>(&'a self, dtype: DType, ops: &'a [&'a str]) -> JudgedOutput<'a> {
        JudgedOutput { adapter: "safetensors", dtype: Some(dtype), runner: Some(self.runner), ops }
    }

    fn answer(&self, program: &Program, golden: &Golden, answer: &Answer) -> Outcome {
        let compare = || self.tensors(program, golden, answer);
        let judged = match &program.kind {
            ProgramKind::Ops => compare(),
            ProgramKind::Training(training) => compare().map(|outcome| {
                training::locate(TrainingRun { program, training }, answer, outcome)
            }),
            ProgramKind::Model { twins: Some(twins), .. } if twins.are_optional => {
                compare().map(model::without_repeats)
            }
            ProgramKind::Model { .. } => {
                compare().map(|outcome| model::locate(program, answer, outcome))
            }
            ProgramKind::TorchScript => script::misshapen(golden, answer).map_or_else(compare, Ok),
        };
        judged.unwrap_or_else(|message| Outcome::new(Verdict::Error, message))
    }

    /// Compares each output. Fails if the reply lacks one.
    fn tensors(
        &self,
        program: &Program,
        golden: &Golden,
        answer: &Answer,
    ) -> Result<Outcome, String> {
        let mut tally = Tally::default();
        self.compare(&mut tally, program, (program, golden, answer))?;
        Ok(tally.finish(program, &golden.record))
    }

    /// `sent` is all of `program`, or a piece of it.
    fn compare(
        &self,
        Tally { outcome, omitted, has_elements, lacks_twins }: &mut Tally,
        program: &Program,
        (sent, golden, answer): (&Program, &Golden, &Answer),
    ) -> Result<(), String> {
        *lacks_twins |= answer.lacks_twins;
        let is_asked = |name: &&String| !answer.lacks_twins || !Role::Alone.is(name);
        for name in golden.record.outputs.iter().filter(is_asked) {
            let Some(current) = answer.outputs.get(name) else {
                let lacking =
                    || format!("the reply lacks `{name}`, and does not list it as omitted");
                let note =
                    answer.omitted.iter().find(|note| note.name == *name).ok_or_else(lacking)?;
                let declared = self.tolerance(program, name, &golden.tensors[name]).conventions;
                let has_results = golden.record.outputs.iter().any(|own| !Role::Gradient.is(own));
                let is_excused = has_results && declared.contains(&Convention::ForwardOnly);
                match is_excused && Role::Gradient.is(name) {
                    true => outcome.rely_on(Convention::ForwardOnly),
                    false => omitted.push(format!("`{name}` is omitted: {}", note.reason)),
                }
                continue;
            };
            *has_elements |= count(current) > 0;
            if name == twinsor_protocol::script::FORM {
                continue;
            }
            let tolerance = self.tolerance(program, name, current);
            let others = |name: &str| answer.outputs.get(name);
            let has_poison = answer.poisoned.contains(name);
            let mut comparison =
                against(outcome, golden, name, current, others, &tolerance, has_poison);
            if Role::Alone.is(name) && program.twins().is_some_and(|twins| twins.are_optional) {
                outcome.unchecked.retain(|own| own.output != *name);
            }
            if let Comparison::Different(difference) = &mut comparison {
                attribute(difference, program, current);
                if has_poison {
                    (outcome.severity, outcome.cause) =
                        (Some(Severity::Broken), Some(POISON.into()));
                }
            }
            outcome.add(comparison);
        }
        check_inputs(outcome, sent, answer);
        for difference in gaps::check(sent, answer) {
            outcome.differ(difference);
            outcome.severity = Some(Severity::Broken);
        }
        Ok(())
    }
}

/// Names the step that has made `current`, or should have written to it.
fn attribute(difference: &mut Difference, program: &Program, current: &Tensor) {
    hint::weigh_against(program, &mut difference.hints);
    let name = &difference.output;
    let is_written = program.steps.iter().any(|step| step.mutates.contains(name));
    if is_written && program.input(name).as_ref() == Some(current) {
        let hint = "this input comes back as it was sent, but PyTorch writes to it";
        difference.hints = vec![hint.into()];
    }
    difference.step = program.step_of(name).map(|at| StepName {
        number: at + 1,
        op: program.steps[at].op.clone(),
        layer: program.layers().get(at).filter(|path| !path.is_empty()).cloned(),
    });
}

/// Adds a difference for each input that comes back changed, though PyTorch leaves it alone.
fn check_inputs(outcome: &mut Outcome, program: &Program, answer: &Answer) {
    let strict = Tolerance { signed_zeros: true, ..Tolerance::of(Rule::Budget(1.0)) };
    for name in &program.unchanged {
        let (Some(after), Some(before)) = (answer.outputs.get(name), program.input(name)) else {
            continue;
        };
        let comparison = compare(name, (&before).into(), after, &strict, false);
        if let Comparison::Different(mut difference) = comparison {
            difference.hints.insert(0, "this is an input, which PyTorch leaves unchanged".into());
            outcome.differ(*difference);
            outcome.severity = Some(Severity::Broken);
        }
    }
}

/// Compares `current` with the output `name` by all that the golden knows about it, and notes
/// how loosely. `others` finds the other outputs of the same answer.
pub fn against<'a>(
    outcome: &mut Outcome,
    golden: &Golden,
    name: &str,
    current: &Tensor,
    others: impl Fn(&str) -> Option<&'a Tensor>,
    tolerance: &Tolerance,
    has_poison: bool,
) -> Comparison {
    let plain = |outcome: &mut Outcome, current: &Tensor| {
        by_reference(outcome, golden, name, current, &others, tolerance, has_poison)
    };
    match golden.part(name, Part::Draws) {
        Some(_) => random::against(outcome, golden, name, current, &others, tolerance, plain),
        None => plain(outcome, current),
    }
}

fn by_reference<'a>(
    outcome: &mut Outcome,
    golden: &Golden,
    name: &str,
    current: &Tensor,
    others: impl Fn(&str) -> Option<&'a Tensor>,
    tolerance: &Tolerance,
    has_poison: bool,
) -> Comparison {
    let (reference, aligned) =
        Reference::of(golden, name, current, tolerance).expect("a golden has its outputs");
    outcome.judged_by(tolerance);
    count_unchecked(outcome, name, reference, tolerance);
    let flag = golden.record.flags.get(name);
    outcome.warnings.extend(flag.cloned());
    let mispaired = || {
        let lanes = Indices::of(golden, name, &tolerance.arithmetic, current)?;
        lanes.mispaired(name, current, others).map(|found| Comparison::Different(found.into()))
    };
    let is_pytorchs = current.data == reference.golden.data;
    match compare(name, reference, aligned.as_ref().unwrap_or(current), tolerance, has_poison) {
        Comparison::Different(mut difference) => {
            if flag.is_some() && is_pytorchs {
                let hint =
                    "this is PyTorch's own answer, but it is too far from the program in f64";
                difference.hints = vec![hint.into()];
            }
            Comparison::Different(difference)
        }
        Comparison::Exact if !is_pytorchs => mispaired().unwrap_or(Comparison::Close(0.0)),
        comparison => mispaired().unwrap_or(comparison),
    }
}
