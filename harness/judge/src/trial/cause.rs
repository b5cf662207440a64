//! Finds the least that explains a failure, and from that its severity.

use std::collections::BTreeSet;

use twinsor_core::answer::Tensors;
use twinsor_core::convention::Convention;
use twinsor_core::element::{Number, count};
use twinsor_core::golden::Golden;
use twinsor_core::outcome::{Declaration, Difference, FLUSH, Outcome, Severity, Verdict};
use twinsor_core::tolerance::{Rule, Settings, Tolerance};
use twinsor_protocol::{DType, Tensor};

use super::suspect::{self, Arithmetic, Suspect};
use super::{Excuse, Retried, Trial};
use crate::convention::{FUNCTIONS, SELECTIONS, is_listed, typical};
use crate::hint::FLUSHED;
use crate::{Judge, Reference};

/// Each arithmetic costs a golden, which for more bytes than these would hold up the run.
const MAX_BYTES: usize = 1 << 26;

/// An error beyond this share of its element, and of a typical one, is no matter of precision.
const GROSS: f64 = 1.0 / 64.0;
const GROSS_IN_8_BITS: f64 = 1.0 / 16.0;

/// These come after flushing, which is the narrower.
const ACCURACY: [Convention; 3] =
    [Convention::FewUlps, Convention::AbsoluteError, Convention::F32Accuracy];

/// In a chain, any other op is likelier to be behind a failure than these.
const PLAIN: &str =
    "add sub mul neg sum to view reshape t transpose permute slice expand contiguous";

const FLUSH_LINE: &str = "flush_denormals = true";

/// A verdict under settings that the runner has not declared.
struct Attempt {
    outcome: Outcome,
    excuses: Vec<Excuse>,
    outputs: Tensors,
    flushes: bool,
    arithmetic: Option<Arithmetic>,
}

impl Attempt {
    fn passes(&self) -> bool {
        !matches!(self.outcome.verdict, Verdict::Different | Verdict::Error)
    }

    fn bad(&self) -> usize {
        let each = |own: &Difference| own.elements.as_ref().map_or(usize::MAX, |own| own.bad);
        self.outcome.differences.iter().map(each).fold(0, usize::saturating_add)
    }
}

/// The goldens with further budgets, by their settings.
type Made = Vec<(Settings, Option<Golden>)>;

impl Trial<'_> {
    /// Gives `outcome`, which [`Self::excuse`] has made, its severity and its cause.
    pub fn explain(&mut self, outcome: &mut Outcome) {
        if outcome.verdict != Verdict::Different || outcome.severity.is_some() {
            return;
        }
        outcome.severity = Some(Severity::Wrong);
        let (made, mut nearest) = (&mut Made::new(), None::<Attempt>);
        let flushes = [false].into_iter().chain(self.may_flush().then_some(true));
        for is_loose in [false, true] {
            for flushes in flushes.clone() {
                let barred = if is_loose { &[][..] } else { &ACCURACY };
                let Some(attempt) = self.attempt(made, barred, flushes, None) else { continue };
                if attempt.passes() {
                    let attempt = self.least(made, attempt, None);
                    return self.name_cause(outcome, &attempt, &attempt.outcome);
                }
                // Errors of every size have some small ones among them, which explains nothing.
                let is_nearer = nearest.as_ref().is_none_or(|own| match is_loose {
                    true => attempt.outcome.differences.len() < own.outcome.differences.len(),
                    false => attempt.bad() < own.bad(),
                });
                nearest = if is_nearer { Some(attempt) } else { nearest };
            }
        }
        let Some(nearest) = nearest else { return };
        let errors = nearest.outcome.differences.iter().map(|own| self.worst_share(&nearest, own));
        let worst = errors.fold(0.0, f64::max);
        for suspect in if worst.is_finite() { self.suspects(&nearest) } else { Vec::new() } {
            let arithmetic = suspect.arithmetic;
            let is_gross = worst > if arithmetic.has_8_bits() { GROSS_IN_8_BITS } else { GROSS };
            if is_gross && !arithmetic.is_particular() {
                continue;
            }
            let tried = self.attempt(made, &[], nearest.flushes, Some(&suspect));
            // An arithmetic under which zeros would pass explains nothing.
            let shows =
                |own: &Attempt| own.passes() && own.outcome.verdict != Verdict::Inconclusive;
            let Some(attempt) = tried.filter(shows) else { continue };
            let attempt = self.least(made, attempt, Some(&suspect));
            self.name_cause(outcome, &attempt, &nearest.outcome);
            if is_gross {
                outcome.severity = Some(Severity::Wrong);
            }
            return;
        }
        let place = |own: &Difference| {
            (own.output.clone(), own.elements.as_ref().map(|own| own.worst.index.clone()))
        };
        let left = nearest.outcome.differences.first();
        if left.map(place) != outcome.differences.first().map(place) {
            outcome.unexplained = left.cloned().map(Box::new);
        }
    }

    /// `attempt` without the conventions that it passes without.
    fn least(
        &mut self,
        made: &mut Made,
        mut attempt: Attempt,
        suspect: Option<&Suspect>,
    ) -> Attempt {
        let new = |attempt: &Attempt| -> BTreeSet<_> {
            attempt
                .excuses
                .iter()
                .filter(|own| !own.is_declared)
                .map(|own| own.convention)
                .collect()
        };
        for convention in new(&attempt) {
            let mut kept = new(&attempt);
            if !kept.remove(&convention) || (kept.is_empty() && suspect.is_none()) {
                continue;
            }
            let all = Convention::ALL.into_iter().map(|(own, ..)| own);
            let barred: Vec<_> = all.filter(|own| !kept.contains(own)).collect();
            let fewer = self.attempt(made, &barred, attempt.flushes, suspect);
            attempt = fewer.filter(Attempt::passes).unwrap_or(attempt);
        }
        attempt
    }

    /// Judges under every convention that is declared or not `barred`. `None` where the
    /// budgets cannot be had, or the errors do not look like those of the `suspect`.
    fn attempt(
        &mut self,
        made: &mut Made,
        barred: &[Convention],
        flushes: bool,
        suspect: Option<&Suspect>,
    ) -> Option<Attempt> {
        let arithmetic = suspect.map(|own| own.arithmetic);
        let settings = arithmetic.map_or_else(Settings::default, Arithmetic::settings);
        let settings = Settings { flush_denormals: flushes.then_some(true), ..settings };
        let [project, own, strongest] = self.judge.overrides;
        let strongest = strongest.beneath(settings.clone());
        let judge = Judge { overrides: [project, own, &strongest], ..self.judge };
        let golden = self.with_budgets(&judge, settings, made)?;
        let allowed = |convention: Convention, tolerance: &Tolerance| {
            !barred.contains(&convention) || tolerance.conventions.contains(&convention)
        };
        let Retried { outcome, excuses, outputs } = self.under(&judge, golden, &allowed);
        let attempt = Attempt { outcome, excuses, outputs, flushes, arithmetic };
        let fits = |own: &Suspect| !attempt.passes() || own.explains(&judge, self.program, golden);
        suspect.is_none_or(fits).then_some(attempt)
    }

    fn with_budgets<'b>(
        &mut self,
        judge: &Judge,
        settings: Settings,
        made: &'b mut Made,
    ) -> Option<&'b Golden>
    where
        Self: 'b,
    {
        let Self { program, golden, .. } = *self;
        let has = |name: &String| {
            let own = &golden.tensors[name];
            let needed = judge.tolerance(program, name, own).arithmetic;
            golden.record.arithmetics.contains(&needed)
        };
        if settings == Settings::default() || golden.record.outputs.iter().all(has) {
            return Some(golden);
        }
        if made.iter().all(|(own, _)| *own != settings) {
            let inputs = program.inputs.iter().map(|input| input.storage.len());
            let bytes: usize =
                inputs.chain(golden.tensors.values().map(|own| own.data.len())).sum();
            let more = (bytes <= MAX_BYTES).then(|| self.witness.golden(judge)).flatten();
            made.push((settings.clone(), more));
        }
        made.iter().find(|(own, _)| *own == settings)?.1.as_ref()
    }

    /// Whether any number is so near an end of its range that a step could make a subnormal of it.
    fn may_flush(&self) -> bool {
        let is_extreme = |tensor: &Tensor| {
            tensor.dtype.format().is_some_and(|format| {
                let least = format.min_normal().powf(if format.max() > 1e30 { 0.3 } else { 1.0 });
                let sizes = (0..count(tensor)).map(|at| Number::at(tensor, at).abs());
                let mut sizes = sizes.filter(|own| own.is_finite() && *own > 0.0);
                sizes.any(|own| own < least || own > 1.0 / least)
            })
        };
        let outputs = self.golden.record.outputs.iter().map(|name| &self.golden.tensors[name]);
        self.reply.is_ok()
            && (outputs.into_iter().any(is_extreme)
                || self.operands().any(|(_, own)| is_extreme(&own)))
    }

    /// The kinds of arithmetic that are worth a trial, from the most particular to the loosest.
    fn suspects(&self, left: &Attempt) -> Vec<Suspect> {
        let found = || {
            let difference = left.outcome.differences.first()?;
            let current = left.outputs.get(&difference.output)?;
            let tolerance = self.judge.tolerance(self.program, &difference.output, current);
            let (reference, _) =
                Reference::of(self.golden, &difference.output, current, &tolerance)?;
            let is_open = matches!(tolerance.rule, Rule::Budget(_))
                && self.program.training_run().is_none()
                && current.dtype == reference.golden.dtype;
            let dtypes = self.program.dtypes(&self.golden.record.trace);
            let halves = [DType::F16, DType::BF16].into_iter().filter(|own| dtypes.contains(own));
            is_open.then(|| {
                let errors = reference.errors(current, &tolerance);
                let evident = Suspect::evident(current, |at| errors(at).1, difference);
                let others = Suspect::all(self.program, halves, reference, current, difference);
                evident.into_iter().chain(others).collect()
            })
        };
        found().unwrap_or_default()
    }

    /// The largest error in a difference that `left` has, as a share of its element or of a typical
    /// one. What is flushed may have been excused there.
    fn worst_share(&self, left: &Attempt, Difference { output, elements, .. }: &Difference) -> f64 {
        let worst = || {
            elements.as_ref().filter(|own| own.max_error.is_finite())?;
            let current = left.outputs.get(output)?;
            let tolerance = self.judge.tolerance(self.program, output, current);
            let (reference, _) = Reference::of(self.golden, output, current, &tolerance)?;
            let (right, errors) = (reference.golden, reference.errors(current, &tolerance));
            let is_function =
                self.program.ops_behind(output).iter().any(|op| is_listed(op, FUNCTIONS));
            let floor = typical(right).max(if is_function { 1.0 } else { 0.0 });
            let share = |at: usize| {
                let (error, passes) = errors(at);
                let is_flushed = left.flushes && Number::at(current, at).abs() == 0.0;
                (!passes && !is_flushed && error.is_finite())
                    .then(|| error / floor.max(Number::at(right, at).abs()))
            };
            (right.dtype == current.dtype)
                .then(|| (0..count(right)).filter_map(share).fold(0.0, f64::max))
        };
        worst().unwrap_or(f64::INFINITY)
    }

    /// `left` is what was wrong before the arithmetic of `attempt` was allowed.
    fn name_cause(&self, outcome: &mut Outcome, attempt: &Attempt, left: &Outcome) {
        let mut causes = Vec::new();
        let hint = attempt.arithmetic.map(Arithmetic::hint);
        let hint = hint.or(attempt.flushes.then(|| suspect::hint(FLUSHED, FLUSH_LINE)));
        if let Some((first, hint)) = outcome.differences.first_mut().zip(hint) {
            first.hints.retain(|own| !Suspect::is_vaguer(own));
            first.hints.insert(0, hint);
        }
        if let Some(arithmetic) = attempt.arithmetic {
            causes.push((Severity::Imprecise, arithmetic.cause()));
            self.declare_arithmetic(outcome, arithmetic, left);
        }
        for Excuse { convention, output, .. } in
            attempt.excuses.iter().filter(|own| !own.is_declared)
        {
            use Convention::{AbsoluteError, DropsNan, F32Accuracy, FewUlps, Poles, Ties};
            // These could hide a bug in another op, so they are declared for those that need them.
            let is_narrow = matches!(
                convention,
                Ties | DropsNan | Poles | FewUlps | AbsoluteError | F32Accuracy
            );
            let setting = format!("convention.{} = true", convention.name());
            self.declare(outcome, setting, output.as_ref().filter(|_| is_narrow), None);
            causes.push((convention.severity(), convention.name().into()));
        }
        if attempt.flushes {
            self.declare(outcome, FLUSH_LINE.into(), None, None);
            causes.push((Severity::Imprecise, FLUSH.into()));
        }
        if let Some((severity, cause)) = causes.into_iter().min_by_key(|(severity, _)| *severity) {
            (outcome.severity, outcome.cause) = (Some(severity), Some(cause));
        }
    }

    fn declare_arithmetic(&self, outcome: &mut Outcome, arithmetic: Arithmetic, left: &Outcome) {
        for Difference { output, .. } in &left.differences {
            let dtype = self.golden.tensors.get(output).map(|own| own.dtype.name().into());
            for setting in arithmetic.lines() {
                self.declare(outcome, setting, Some(output), dtype.clone());
            }
        }
    }

    /// Adds `setting`, for the op that is most likely behind `output` unless it covers that already.
    fn declare(
        &self,
        to: &mut Outcome,
        setting: String,
        output: Option<&String>,
        dtype: Option<String>,
    ) {
        let ops = output.map(|name| self.program.ops_behind(name)).unwrap_or_default();
        let covers = |own: &Declaration| {
            (&own.setting, &own.dtype) == (&setting, &dtype)
                && own.op.as_deref().is_none_or(|op| ops.contains(&op))
        };
        if !to.declarations.iter().any(covers) {
            let lists = if setting.contains("nan") {
                [SELECTIONS, FUNCTIONS]
            } else {
                [FUNCTIONS, SELECTIONS]
            };
            let listed = lists.iter().find_map(|list| ops.iter().find(|op| is_listed(op, list)));
            let op = listed
                .or(ops.iter().find(|op| !is_listed(op, PLAIN)))
                .or(ops.first())
                .filter(|op| !op.is_empty())
                .map(|op| op.to_string());
            to.declarations.push(Declaration { setting, op, dtype });
        }
    }
}
