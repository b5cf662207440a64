//! Which failures belong together, as far as each one's outcome tells.

use twinsor_core::outcome::{Outcome, Severity, Verdict};
use twinsor_core::text::clipped;

use crate::symptom::{Defect, Place, Symptom, words};

/// What stands for the case in the result of a runner that did not exit in good order. No case has
/// a space in its id.
pub const EXIT: &str = "(at exit)";

pub const WRONG_GRADIENT: &str = "wrong gradient";

pub const DISAGREES: &str = "disagrees with PyTorch";

/// The suspect in a training case, where the optimizer may be at fault as well as any op.
pub const TRAINING: &str = "training";

/// Results with the same key are always in one finding.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct GroupKey {
    /// Empty for the failures that blame the case, which are no runner's fault.
    pub runner: String,
    pub severity: Severity,
    /// Failures with one cause belong together, whatever their ops and symptoms.
    pub cause: Option<String>,
    pub suspects: Vec<String>,
    pub label: &'static str,
    /// The first clause of the symptom. The others are circumstance, such as the case that ran
    /// before a crash.
    pub gist: String,
}

impl GroupKey {
    pub fn of(outcome: &Outcome) -> Self {
        let key = Self::by_symptom(outcome);
        match &outcome.cause {
            None => key,
            cause => Self {
                cause: cause.clone(),
                suspects: Vec::new(),
                label: "",
                gist: String::new(),
                ..key
            },
        }
    }

    pub fn by_symptom(outcome: &Outcome) -> Self {
        let (symptom, first) = (Symptom::of(outcome), outcome.telling());
        let is_training = first.is_some_and(|first| first.training.is_some());
        let mut suspects = if is_training { vec![TRAINING.into()] } else { subjects(outcome) };
        // The step that diverges points at an op, and so does a message such as "no topk.default".
        let said = outcome.message.split([';', '\n']).next().unwrap_or_default();
        let is_named = |op: &String| match first {
            Some(_) => symptom.op.as_ref() == Some(op),
            None => words(said).any(|word| word == op),
        };
        if suspects.iter().any(is_named) {
            suspects.retain(is_named);
        }
        Self {
            runner: if outcome.verdict.blames_the_case() { "" } else { &outcome.runner }.into(),
            severity: outcome.severity(),
            cause: None,
            suspects,
            label: label(&symptom, outcome),
            gist: symptom.clauses.first().map(|first| clipped(first, 100)).unwrap_or_default(),
        }
    }
}

fn label(symptom: &Symptom, outcome: &Outcome) -> &'static str {
    let is_file = outcome.runner.is_empty();
    match (symptom.place, symptom.defect) {
        (Place::Loss, _) => "wrong loss",
        (Place::Gradient, _) => WRONG_GRADIENT,
        (Place::Update, _) => "wrong update",
        (_, Defect::Shape | Defect::DType) if is_file => "wrong name, shape or dtype",
        (_, Defect::Shape | Defect::DType) => "wrong shape or dtype",
        (_, Defect::NotRandom) => "not random as it should be",
        (_, Defect::Overrun) => "writes outside a view",
        (_, Defect::Accepted | Defect::Rejected) => DISAGREES,
        (Place::Input, _) => "changes an input",
        (Place::Result, _) => "wrong values",
        (Place::Whole, _) => match symptom.verdict {
            Verdict::Different if outcome.message.starts_with("missing:") => "missing",
            Verdict::Different if outcome.message.starts_with("extra:") => "has no golden",
            Verdict::Exact | Verdict::Close => "passes, but is listed as known",
            Verdict::Unsupported | Verdict::Partial => "declined, and not listed",
            Verdict::OracleError => "the oracle failed",
            verdict => verdict.name(),
        },
    }
}

/// The rows of the grid that `outcome` counts for: its ops, or the pattern of a compared file.
pub fn subjects(outcome: &Outcome) -> Vec<String> {
    match (&outcome.ops[..], outcome.runner.as_str()) {
        ([], "") => {
            let (folder, name) =
                outcome.case.split_at(outcome.case.rfind('/').map_or(0, |at| at + 1));
            let ending = name.rfind('.').map_or("", |at| &name[at..]);
            vec![format!("{folder}*{ending}")]
        }
        ([], _) if outcome.case == EXIT => vec![EXIT.into()],
        ([], _) => vec!["(round trip)".into()],
        (ops, _) => ops.to_vec(),
    }
}
