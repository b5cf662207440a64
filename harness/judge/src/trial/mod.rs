//! Judges an answer again: under the conventions that its runner declares, and then under whatever
//! else might explain a failure.

mod cause;
mod controls;
mod suspect;
mod variants;

use std::collections::HashMap;

use twinsor_core::answer::{Answer, Cause, Reply, Tensors};
use twinsor_core::convention::Convention;
use twinsor_core::golden::Golden;
use twinsor_core::outcome::{Outcome, Verdict};
use twinsor_core::program::{Program, Role};
use twinsor_core::tolerance::{JudgedOutput, Rule, Settings, Tolerance};
use twinsor_protocol::wire::Omitted;
use twinsor_protocol::{DType, Tensor};

pub use self::variants::Variant;
use crate::Judge;

/// Whom a trial may ask for more. `None` is for what cannot be had, as with frozen goldens.
pub trait Witness {
    /// The case's golden with the budgets that `judge` needs.
    fn golden(&mut self, judge: &Judge) -> Option<Golden>;

    /// PyTorch's results for another program.
    fn pytorch(&mut self, _program: &Program) -> Option<Tensors> {
        None
    }

    /// The runner's reply to another program.
    fn runner(&mut self, _program: &Program) -> Option<Reply> {
        None
    }
}

/// A convention that has excused some of `output`, or the whole reply.
#[derive(Clone)]
pub struct Excuse {
    pub convention: Convention,
    pub output: Option<String>,
    pub is_declared: bool,
}

/// A verdict under some conventions.
#[derive(Default)]
struct Retried {
    outcome: Outcome,
    excuses: Vec<Excuse>,
    /// The answer's, with a right element for each that is excused.
    outputs: Tensors,
}

/// Whether a convention may be used, given those that are declared for the output.
pub type Allowed<'a> = &'a dyn Fn(Convention, &Tolerance) -> bool;

pub struct Trial<'a> {
    judge: Judge<'a>,
    pub(crate) program: &'a Program,
    pub(crate) golden: &'a Golden,
    reply: &'a Reply,
    witness: &'a mut dyn Witness,
    variants: HashMap<Variant, Tensors>,
    /// Whether the runner's reply to a control bears out a convention.
    controls: HashMap<&'static str, bool>,
}

impl<'a> Trial<'a> {
    pub fn new(
        judge: Judge<'a>,
        (program, golden, reply): (&'a Program, &'a Golden, &'a Reply),
        witness: &'a mut dyn Witness,
    ) -> Self {
        let (variants, controls) = Default::default();
        Self { judge, program, golden, reply, witness, variants, controls }
    }

    /// What becomes of the judge's own verdict under the conventions that are declared.
    pub fn excuse(&mut self, plain: Outcome) -> Outcome {
        let judge = self.judge;
        let outcome = self.as_declared(&judge, plain);
        if outcome.verdict != Verdict::Inconclusive || !outcome.failed {
            return outcome;
        }
        // The runner's arithmetic may leave a case nothing to check, though this answer has no need of it.
        let [project, own, strongest] = judge.overrides;
        let strongest = strongest.beneath(Settings {
            compute: Some("f32"),
            accumulate: Some("f32"),
            flush_denormals: Some(false),
            profile: Some("default"),
            ..Settings::default()
        });
        let strict = Judge { overrides: [project, own, &strongest], ..judge };
        let again = self.as_declared(&strict, strict.judge(self.program, self.golden, self.reply));
        if again.verdict.is_identical() || again.verdict == Verdict::Partial {
            again
        } else {
            outcome
        }
    }

    fn as_declared(&mut self, judge: &Judge, plain: Outcome) -> Outcome {
        let is_lenient =
            || judge.flushes(self.program) || !judge.conventions(self.program).is_empty();
        if plain.verdict != Verdict::Different || !is_lenient() {
            return plain;
        }
        let is_declared = |own, tolerance: &Tolerance| tolerance.conventions.contains(&own);
        let Retried { mut outcome, excuses, .. } = self.under(judge, self.golden, &is_declared);
        for Excuse { convention, .. } in excuses {
            outcome.rely_on(convention);
        }
        if outcome.verdict == Verdict::Exact {
            outcome.verdict = Verdict::Close;
        }
        outcome
    }

    /// The verdict of `judge` on what is left when the `allowed` conventions have had their part.
    fn under(&mut self, judge: &Judge, golden: &Golden, allowed: Allowed) -> Retried {
        match self.reply {
            Ok(answer) if golden.record.rejected.is_none() => {
                let (outputs, excuses) = self.repaired(judge, golden, answer, allowed);
                let reply = Ok(Answer { outputs, ..answer.clone() });
                let outcome = judge.judge(self.program, golden, &reply);
                Retried {
                    outcome,
                    excuses,
                    outputs: reply.map(|own| own.outputs).unwrap_or_default(),
                }
            }
            _ => {
                let mut outcome = judge.judge(self.program, golden, self.reply);
                let tolerance = judge.of_program(self.program);
                let Some(convention) = self.about_validity(|own| allowed(own, &tolerance)) else {
                    return Retried { outcome, ..Retried::default() };
                };
                // Nothing is compared, so it cannot count as identical.
                (outcome.verdict, outcome.failed) = (Verdict::Known, false);
                outcome.listed = Some(format!("the convention `{}`", convention.name()));
                let is_declared = tolerance.conventions.contains(&convention);
                let excuses = vec![Excuse { convention, output: None, is_declared }];
                Retried { outcome, excuses, ..Retried::default() }
            }
        }
    }

    /// The convention by which only one side rejects the program.
    fn about_validity(&mut self, is_allowed: impl Fn(Convention) -> bool) -> Option<Convention> {
        match self.reply {
            Ok(_) => Some(Convention::Lenient).filter(|own| is_allowed(*own)),
            Err(fault) if fault.cause != Cause::Rejected => None,
            Err(_) if self.has_axis_of_a_scalar() => {
                Some(Convention::ZeroDimAxes).filter(|own| is_allowed(*own))
            }
            Err(_) => {
                (is_allowed(Convention::Strict) && self.is_strict()).then_some(Convention::Strict)
            }
        }
    }

    /// The dtype and shape of the input or result `name`.
    pub(crate) fn form(&self, name: &str) -> Option<(Option<DType>, &'a [usize])> {
        let input = self.program.inputs.iter().find(|input| input.name == name);
        input.map(|input| (Some(input.dtype), &input.shape[..])).or_else(|| {
            let mut results = self.golden.record.trace.iter().flat_map(|step| &step.results);
            let result = results.find(|result| result.name == name)?;
            Some((result.dtype, result.shape.as_deref()?))
        })
    }

    /// The elements of the inputs that the case has, and so not those of the gradients' seeds.
    pub(crate) fn operands(&self) -> impl Iterator<Item = (&'a str, Tensor)> + use<'a> {
        let own = self.program.inputs.iter().filter(|input| !Role::Seed.is(&input.name));
        own.map(|input| (input.name.as_str(), input.contiguous()))
    }
}

impl Judge<'_> {
    /// A runner that is declared to have no gradients may decline a request for any, whole. Then
    /// this is its reply to the forward pass alone.
    pub fn ask_forward(
        &self,
        (program, golden, reply): (&Program, &Golden, &Reply),
        ask: impl FnOnce(&Program) -> Reply,
    ) -> Option<Reply> {
        let backward = program.backward.as_ref()?;
        let is_due = reply.as_ref().is_err_and(|fault| fault.cause == Cause::Unsupported)
            && golden.record.rejected.is_none()
            && program.training_run().is_none()
            && self.of_program(program).conventions.contains(&Convention::ForwardOnly);
        let forward = is_due.then(|| program.clone().forward_only())?;
        let omit = |name: &String| Omitted {
            name: Role::Gradient.of(name),
            reason: "no gradients".into(),
        };
        Some(ask(&forward).map(|mut answer| {
            answer.omitted.extend(backward.wrt.iter().map(omit));
            answer
        }))
    }

    /// What holds for a program as a whole. Its dtype is that of its first input.
    fn of_program(&self, program: &Program) -> Tolerance {
        let ops: Vec<_> = program.steps.iter().map(|step| step.op.as_str()).collect();
        let dtype = program.inputs.first().map(|input| input.dtype);
        let output = JudgedOutput { dtype, ..self.output(DType::F32, &ops) };
        Tolerance::resolve(Rule::Budget(1.0), &self.overrides, output)
    }

    /// Those that may bear on `program`, whatever its dtypes.
    fn settings(&self, program: &Program) -> Vec<Settings> {
        let ops: Vec<_> = program.steps.iter().map(|step| step.op.as_str()).collect();
        let layers = self.overrides.iter().flat_map(|own| own.reaching(self.runner, &ops));
        layers.map(|(_, settings)| settings.clone()).collect()
    }

    pub fn conventions(&self, program: &Program) -> Vec<Convention> {
        let declared = self.settings(program).into_iter().flat_map(|own| own.conventions);
        declared.filter(|(_, is_on)| *is_on).map(|(convention, _)| convention).collect()
    }

    fn flushes(&self, program: &Program) -> bool {
        self.settings(program).iter().any(|own| own.flush_denormals == Some(true))
    }

    /// Those that the runner's settings may need for `program`.
    pub fn variants(&self, program: &Program) -> Vec<Variant> {
        let needed = self.conventions(program).into_iter().flat_map(Variant::needed_by).copied();
        needed.chain(self.flushes(program).then_some(Variant::Flushed)).collect()
    }
}
