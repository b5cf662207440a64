//! From the failures of random programs to one small case file for each fault.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use twinsor_core::answer::{Cause, Fault};
use twinsor_core::case::escape;
use twinsor_core::diagnostic::{Diagnostics, Result};
use twinsor_core::golden::Golden;
use twinsor_core::program::Program;
use twinsor_judge::{Expectations, Selector};
use twinsor_protocol::{Arg, DType, Tensor};
use twinsor_report::symptom::{Defect, Place, Symptom, gist};

use super::editable::leaves_mut;
use super::{EditableCase, Grade, Saved, ScratchSession, ShrinkLimit, Shrinker, Trial, save};

/// How many ops a file's name has at most.
const NAMED_OPS: usize = 3;

/// What became of one failure.
pub enum Triaged {
    New(Box<Saved>),
    /// The file of an earlier run shows it.
    Filed(PathBuf),
    /// It did not fail again, so the program is written as it was.
    Unsteady(PathBuf),
    /// The expectations file explains it.
    Known,
    Duplicate,
    /// The runner is right to reject the program.
    Invalid,
}

impl Triaged {
    /// Whether a case file shows it.
    pub fn is_finding(&self) -> bool {
        matches!(self, Self::New(_) | Self::Filed(_) | Self::Unsteady(_))
    }
}

/// What tells one fault from another.
#[derive(Clone)]
struct Signature {
    runner: usize,
    symptom: Symptom,
    grade: Grade,
    ops: BTreeSet<String>,
    dtypes: BTreeSet<DType>,
}

pub struct Triage {
    folder: PathBuf,
    /// One for each runner.
    expectations: Vec<Option<Expectations>>,
    signatures: Vec<Signature>,
}

impl Signature {
    fn of(
        runner: usize,
        (symptom, grade): (&Symptom, Grade),
        culprit: Option<&String>,
        editable: &EditableCase,
    ) -> Self {
        let all = editable.steps.iter().map(|step| &step.op);
        let ops = all.filter(|op| culprit.is_none_or(|culprit| culprit == *op));
        let defect = match symptom.defect {
            Defect::LostNaN | Defect::Infinity => Defect::NaN,
            defect => defect,
        };
        Self {
            runner,
            symptom: Symptom { defect, op: None, ..symptom.clone() },
            grade,
            ops: ops.map(|op| op.trim_end_matches('_').into()).collect(),
            dtypes: editable.inputs.iter().map(|input| input.tensor.dtype).collect(),
        }
    }

    /// Whether `other` has all that this needs to fail. An op that gives wrong numbers for ordinary
    /// ones will for NaN too, and a bug may look milder on other inputs, but never the reverse.
    fn covers(&self, other: &Self) -> bool {
        let is_wider = (self.symptom.defect, other.symptom.defect) == (Defect::Value, Defect::NaN);
        let defect = if is_wider { Defect::Value } else { other.symptom.defect };
        let severity = self.grade.0;
        self.runner == other.runner
            && (self.grade == other.grade || (severity.is_bug() && severity <= other.grade.0))
            && self.symptom == Symptom { defect, ..other.symptom.clone() }
            && self.ops.is_subset(&other.ops)
            && self.dtypes.is_subset(&other.dtypes)
    }

    /// Such as `softmax-f16-gradient`.
    fn stem(&self) -> String {
        let mut words: Vec<_> = self.ops.iter().take(NAMED_OPS).map(String::as_str).collect();
        let is_plain = |dtype: &&DType| [DType::F32, DType::I64].contains(dtype);
        words.extend(self.dtypes.iter().filter(|dtype| !is_plain(dtype)).map(|dtype| dtype.name()));
        words.extend((self.symptom.place == Place::Gradient).then_some("gradient"));
        words.extend(match self.symptom.defect {
            _ if self.symptom.place == Place::Input => Some("input"),
            Defect::NaN | Defect::LostNaN | Defect::Infinity => Some("special"),
            Defect::Shape => Some("shape"),
            Defect::DType => Some("dtype"),
            Defect::NotRandom => Some("random"),
            Defect::Overrun => Some("overrun"),
            Defect::Rejected => Some("rejected"),
            Defect::Other => Some(self.symptom.verdict.name()),
            Defect::Value | Defect::SignOfZero | Defect::Accepted => None,
        });
        escape(&words.join("-"))
    }
}

impl Triage {
    /// The files go to a folder for each runner in `folder`.
    pub fn new(session: &ScratchSession, folder: PathBuf, to: &mut Diagnostics) -> Self {
        let files = session.available.iter().map(|runner| session.project.expected(&runner.name));
        let expectations = files.map(|path| crate::project::read_expectations(&path, to)).collect();
        Self { folder, expectations, signatures: Vec::new() }
    }

    /// Takes in the failure of `editable`. `origin` says how to get that program again.
    pub fn add(
        &mut self,
        session: &mut ScratchSession,
        runner: usize,
        (editable, trial): (&EditableCase, &Trial),
        origin: &str,
        limit: ShrinkLimit,
    ) -> Result<Triaged> {
        let Some(symptom) = trial.symptom() else { return Ok(Triaged::Duplicate) };
        let rough = Signature::of(runner, (&symptom, trial.grade()), symptom.op.as_ref(), editable);
        if editable.steps.len() == 1 && self.is_known(session, runner, editable, trial) {
            return Ok(Triaged::Known);
        }
        // Where several steps may be at fault, the one that is known to be wrong need not be the one.
        if (symptom.op.is_some() || editable.steps.len() == 1) && self.has(&rough) {
            return Ok(Triaged::Duplicate);
        }
        let starts = vec![EditableCase { outputs: None, ..editable.clone() }, editable.clone()];
        let is_alike = |found: &Symptom| found.verdict == symptom.verdict;
        let Some(mut shrinker) =
            Shrinker::start(session, runner, starts, (is_alike, &trial.grade()), limit)
        else {
            // PyTorch accepts some programs only outside f64, where the oracle then has no truth.
            if editable
                .case("fuzz")
                .is_some_and(|case| matches!(session.prepare(&case), Ok(Err(_))))
            {
                return Ok(Triaged::Invalid);
            }
            return self.unsteady(session, rough, editable, origin);
        };
        let mut signature = rough;
        for stage in [Shrinker::locate, Shrinker::finish] {
            stage(&mut shrinker);
            signature = Signature::of(
                runner,
                (&shrinker.symptom, shrinker.grade.clone()),
                shrinker.culprit.as_ref(),
                &shrinker.best,
            );
            if self.is_known(shrinker.session, runner, &shrinker.best, &shrinker.trial) {
                return Ok(Triaged::Known);
            }
            if shrinker.symptom.defect == Defect::Rejected && is_accepted_by_accident(&mut shrinker)
            {
                return Ok(Triaged::Invalid);
            }
            if self.has(&signature) {
                return Ok(Triaged::Duplicate);
            }
        }
        for path in self.paths(&shrinker.session.available[runner].name, &signature.stem()) {
            let finding = if path.symlink_metadata().is_err() {
                match shrinker.save(&path, origin)? {
                    Some(saved) => Triaged::New(Box::new(saved)),
                    None => break,
                }
            } else if is_shown(&mut shrinker, &path) {
                Triaged::Filed(path)
            } else {
                continue;
            };
            self.signatures.push(signature);
            return Ok(finding);
        }
        self.unsteady(session, signature, editable, origin)
    }

    fn has(&self, signature: &Signature) -> bool {
        self.signatures.iter().any(|known| known.covers(signature))
    }

    fn paths(&self, runner: &str, stem: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let (folder, stem) = (self.folder.join(runner), stem.to_string());
        (1..).map(move |number| match number {
            1 => folder.join(format!("{stem}.toml")),
            _ => folder.join(format!("{stem}-{number}.toml")),
        })
    }

    fn unsteady(
        &mut self,
        session: &ScratchSession,
        signature: Signature,
        editable: &EditableCase,
        origin: &str,
    ) -> Result<Triaged> {
        let runner = &session.available[signature.runner].name;
        let mut paths = self.paths(runner, &format!("{}-unsteady", signature.stem()));
        let path = paths.find(|path| path.symlink_metadata().is_err()).unwrap_or_default();
        let what = signature.symptom.describe();
        let first =
            format!("On {runner}: {what}, but not every time, or only after other programs.");
        save::write(editable, &path, &[first, origin.into()])?;
        self.signatures.push(signature);
        Ok(Triaged::Unsteady(path))
    }

    /// A new program has no id and no tag that an entry could name, so an entry that selects by
    /// those explains it only through its `message`.
    fn is_known(
        &self,
        session: &ScratchSession,
        runner: usize,
        editable: &EditableCase,
        trial: &Trial,
    ) -> bool {
        let (Some(expectations), Some(case)) = (&self.expectations[runner], editable.case(""))
        else {
            return false;
        };
        expectations.entries.iter().any(|entry| {
            let selector = Selector { ids: Vec::new(), tags: Vec::new(), ..entry.selector.clone() };
            let is_by_name = !entry.selector.ids.is_empty() || !entry.selector.tags.is_empty();
            (!is_by_name || !entry.messages.is_empty())
                && selector.selects(&case)
                && entry.holds_for(&session.available[runner].hello)
                && entry.explains(&trial.outcome)
        })
    }
}

/// PyTorch skips its checks where there is nothing to compute, and some kernels check less than their
/// twins for f64. So the program is tried with no empty axis, and in f64. It is invalid if PyTorch
/// then rejects it, unless the runner's answer changes too.
fn is_accepted_by_accident(shrinker: &mut Shrinker) -> bool {
    let filled = shrinker.best.edited(|editable| {
        for input in editable.inputs.iter_mut().filter(|input| input.tensor.data.is_empty()) {
            let (dtype, shape) =
                (input.tensor.dtype, input.tensor.shape.iter().map(|length| *length.max(&1)));
            let data = vec![0; shape.clone().product::<usize>() * dtype.size()];
            *input = input.with(Tensor { dtype, shape: shape.collect(), data });
        }
        let arguments = editable.steps.iter_mut().flat_map(|step| &mut step.args);
        let shapes = arguments
            .filter(|(key, _)| ["size", "shape", "normalized_shape"].contains(&key.as_str()));
        shapes
            .flat_map(|(_, arg)| leaves_mut(arg))
            .filter(|length| **length == Arg::Int(0))
            .for_each(|length| *length = Arg::Int(1));
    });
    let wide = shrinker.best.edited(|editable| {
        for input in editable.inputs.iter_mut().filter(|input| input.tensor.dtype.is_float()) {
            *input = input.mapped(DType::F64, |_, value| value);
        }
    });
    [filled, wide].iter().filter_map(|editable| editable.case("fuzz")).any(|case| {
        let program = Program::unresolved(&case).resolve(&case, &[]);
        let (session, runner) = (&mut *shrinker.session, shrinker.runner);
        session.trace(&case).is_none()
            && match session.ask(runner, &case, &program, &Golden::default()) {
                Ok(_) => false,
                Err(fault) => {
                    let is_as = |first: &Fault| gist(&first.message) == gist(&fault.message);
                    fault.cause == Cause::Unsupported
                        || shrinker.trial.reply.as_ref().is_err_and(is_as)
                }
            }
    })
}

/// Whether the case file `path` still fails in this way.
fn is_shown(shrinker: &mut Shrinker, path: &Path) -> bool {
    let signature = |trial: &Trial| {
        Some(Signature::of(0, (&trial.symptom()?, trial.grade()), None, &EditableCase::default()))
    };
    let filed = shrinker.session.try_file(shrinker.runner, path).as_ref().and_then(signature);
    filed.zip(signature(&shrinker.trial)).is_some_and(|(filed, own)| filed.covers(&own))
}
