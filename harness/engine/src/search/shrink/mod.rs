//! Makes a failing case smaller, one edit at a time, while it fails in the same way.

mod arguments;
mod magnitude;
mod shapes;
mod steps;
mod values;

use std::collections::HashSet;
use std::time::Instant;

use twinsor_core::case::Layout;
use twinsor_core::outcome::Verdict;
use twinsor_protocol::DType;
use twinsor_report::symptom::{Place, Symptom};

use self::magnitude::Magnitude;
use super::{EditableCase, Grade, ScratchSession, Trial};

/// Other seeds of the gradients that are tried, where a failure needs some and not others.
pub const SEEDS: u64 = 8;

/// What a try that runs into the runner's time limit counts for.
const TIMEOUT_TRIES: usize = 10;

#[derive(Clone, Copy)]
pub struct ShrinkLimit {
    pub tries: usize,
    pub deadline: Option<Instant>,
}

pub struct Shrinker<'a> {
    pub session: &'a mut ScratchSession,
    pub runner: usize,
    pub symptom: Symptom,
    pub grade: Grade,
    /// The op that must stay: the last of the shortest start of the program that fails.
    pub culprit: Option<String>,
    pub best: EditableCase,
    /// Those that were the best before, from the first on.
    pub earlier: Vec<EditableCase>,
    pub trial: Trial,
    pub tries: usize,
    /// Whether the failure shows with other seeds of the gradients too, as it then must go on doing.
    pub suits_any_seed: bool,
    least_error: Magnitude,
    tried: HashSet<blake3::Hash>,
    limit: ShrinkLimit,
}

/// The id under which cases are tried.
const ID: &str = "shrink";

impl<'a> Shrinker<'a> {
    /// Starts from the first of `starts` whose symptom is `wanted` and that has `grade`, or else from
    /// the most serious with that symptom, if any has it.
    pub fn start(
        session: &'a mut ScratchSession,
        runner: usize,
        starts: Vec<EditableCase>,
        (wanted, grade): (impl Fn(&Symptom) -> bool, &Grade),
        limit: ShrinkLimit,
    ) -> Option<Self> {
        let seeded = (0..SEEDS).flat_map(|seed| {
            let open = starts.iter().filter(move |editable| seed == 0 || !editable.grad.is_empty());
            open.map(move |editable| EditableCase { seed, ..editable.clone() })
        });
        let mut others = Vec::new();
        let alike = seeded.filter_map(|editable| {
            let trial = session.trial(runner, &editable.case(ID)?).ok()?.ok()?;
            trial.symptom().filter(&wanted).map(|symptom| (editable, trial, symptom))
        });
        let same = alike.into_iter().find_map(|own| {
            if own.1.grade() == *grade {
                return Some(own);
            }
            others.push(own);
            None
        });
        let (best, trial, symptom) =
            same.or_else(|| others.into_iter().min_by_key(|own| own.1.outcome.severity()))?;
        let mut shrinker = Self {
            session,
            runner,
            culprit: None,
            tried: HashSet::from([best.digest()]),
            least_error: Magnitude::floor(&trial),
            grade: trial.grade(),
            symptom,
            best,
            earlier: Vec::new(),
            trial,
            tries: 0,
            suits_any_seed: true,
            limit,
        };
        shrinker.suits_any_seed = shrinker.fails_with_other_seeds(&shrinker.best.clone());
        Some(shrinker)
    }

    /// Goes as far as is needed to tell this failure from others: to its ops and dtypes.
    pub fn locate(&mut self) {
        self.find_culprit();
        self.fewer_gradients();
        self.fewer_steps();
        self.plainer_dtypes();
    }

    /// Goes on until no edit is left, or the limit is reached.
    pub fn finish(&mut self) {
        loop {
            let before = self.earlier.len();
            self.plainer_layouts();
            self.plainer_arguments();
            self.smaller_shapes();
            self.fewer_gradients();
            self.fewer_steps();
            self.plainer_dtypes();
            // Plain values make elements alike, so they come once the shapes have settled.
            if self.earlier.len() == before {
                self.plainer_values();
            }
            if self.earlier.len() == before {
                return;
            }
        }
    }

    pub fn is_spent(&self) -> bool {
        self.tries >= self.limit.tries
            || self.limit.deadline.is_some_and(|end| Instant::now() > end)
    }

    /// Whether `trial` fails in the same way, for the same cause and about as grossly.
    pub fn is_same(&self, trial: &Trial) -> bool {
        self.has_symptom(trial)
            && trial.grade() == self.grade
            && self.least_error.is_reached_by(trial)
    }

    fn has_symptom(&self, trial: &Trial) -> bool {
        let has_culprit = |op: &String| trial.program.steps.iter().any(|step| step.op == *op);
        trial.symptom().is_some_and(|found| {
            // After a write in place, the step that made a tensor is not the one that spoilt it.
            self.symptom.is_like(&found)
                && (found.op == self.symptom.op || found.op == self.culprit)
                && self.culprit.as_ref().is_none_or(has_culprit)
        })
    }

    /// Takes `editable` as the best if it fails in the same way.
    fn attempt(&mut self, editable: EditableCase) -> bool {
        self.attempt_if(editable, |_| true)
    }

    fn attempt_if(&mut self, editable: EditableCase, also: impl Fn(&Trial) -> bool) -> bool {
        if self.is_spent() || !self.tried.insert(editable.digest()) {
            return false;
        }
        match self.failure(&editable).filter(|trial| self.is_same(trial) && also(trial)) {
            Some(trial) if !self.suits_any_seed || self.fails_with_other_seeds(&editable) => {
                self.earlier.push(std::mem::replace(&mut self.best, editable));
                self.trial = trial;
                true
            }
            _ => false,
        }
    }

    fn attempt_edit(&mut self, edit: impl FnOnce(&mut EditableCase)) -> bool {
        self.attempt(self.best.edited(edit))
    }

    fn failure(&mut self, editable: &EditableCase) -> Option<Trial> {
        self.tries += 1;
        let trial = self.session.trial(self.runner, &editable.case(ID)?).ok()?.ok()?;
        self.tries += TIMEOUT_TRIES * usize::from(trial.outcome.verdict == Verdict::Timeout);
        self.has_symptom(&trial).then_some(trial)
    }

    /// The seeds of the gradients change with the id, and so with the place of the file.
    fn fails_with_other_seeds(&mut self, editable: &EditableCase) -> bool {
        self.symptom.place != Place::Gradient
            || (1..=2).all(|more| {
                self.failure(&EditableCase { seed: editable.seed + more, ..editable.clone() })
                    .is_some()
            })
    }

    fn fewer_gradients(&mut self) {
        if self.symptom.place != Place::Gradient
            && self.attempt_edit(|editable| editable.grad.clear())
        {
            return;
        }
        for name in self.best.grad.clone() {
            if self.best.grad.len() > 1 {
                self.attempt_edit(|editable| editable.grad.retain(|own| *own != name));
            }
        }
    }

    fn plainer_layouts(&mut self) {
        for at in 0..self.best.inputs.len() {
            self.attempt_edit(|editable| editable.inputs[at].layout = Layout::Contiguous);
        }
    }

    /// To f32, or else to i64: all inputs of one dtype together, then each on its own.
    fn plainer_dtypes(&mut self) {
        for plain in [DType::F32, DType::I64] {
            let together = DType::ALL.iter().map(|dtype| (Some(*dtype), None));
            let alone = (0..self.best.inputs.len()).map(|at| (None, Some(at)));
            for (dtype, place) in together.chain(alone) {
                self.attempt_edit(|editable| {
                    for (at, input) in editable.inputs.iter_mut().enumerate() {
                        let own = input.tensor.dtype;
                        let can_change = plain.is_float() || own.format().is_none();
                        if can_change && own != plain && (dtype == Some(own) || place == Some(at)) {
                            *input = input.mapped(plain, |_, value| value);
                        }
                    }
                });
            }
        }
    }
}
