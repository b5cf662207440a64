//! From the options of `shrink` to its files.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use twinsor_cases::Selection;
use twinsor_core::case::{Case, CaseKind, Layout};
use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Notify, Result};
use twinsor_core::files::create;
use twinsor_core::outcome::{Outcome, Verdict};
use twinsor_core::text::{counted, quoted, shown};
use twinsor_core::tolerance::Settings;
use twinsor_report::symptom::Symptom;

use super::save::folder_of;
use super::script::script;
use super::{EditableCase, Saved, ScratchSession, ShrinkLimit, Shrinker, Trial};
use crate::project::{Project, RunnerSelection};
use crate::session::tolerance_flags;

/// How many ids are listed when CASE means several.
const LISTED: usize = 8;

pub struct ShrinkOptions {
    /// What selects the case.
    pub target: String,
    pub runners: RunnerSelection,
    pub out: PathBuf,
    /// Where the plain PyTorch script goes.
    pub script: Option<PathBuf>,
    pub time: Duration,
    pub tolerance: Settings,
}

/// `started` sees the failure, and the size of its case in words.
pub fn shrink_case(
    ShrinkOptions { target, runners, out, script: script_path, time, tolerance }: ShrinkOptions,
    notify: Notify,
    started: impl FnOnce(&Outcome, &str),
) -> std::result::Result<Saved, Diagnostics> {
    let mut errors = Diagnostics::default();
    let project = Project::required(&mut errors)?;
    if runners.names.len() + runners.commands.len() > 1 {
        let error = Diagnostic::new("a case is shrunk for one runner");
        errors.push(error.help("give one --runner or one --exec"));
    }
    check_files(&out, script_path.as_deref(), &mut errors);
    let selection = Selection::of(&target);
    let cases = project.require_cases(&selection, &mut errors);
    if !errors.has_errors() {
        errors.keep(check_case(&target, &cases));
    }
    let mut session = ScratchSession::open(project, &runners, tolerance.clone(), errors, notify)?;
    let case = &cases[0];
    let (trial, symptom) = failure(&mut session, case)?;
    let starts = starts(&mut session, case, &trial)?;
    let size = starts.last().map(EditableCase::size).unwrap_or_default();
    started(&trial.outcome, &size);

    let limit = ShrinkLimit { tries: usize::MAX, deadline: Instant::now().checked_add(time) };
    // What a step was given wrong may have had other effects on the way to the compared results.
    let is_alike =
        |found: &Symptom| (found.verdict, &found.clauses) == (symptom.verdict, &symptom.clauses);
    let Some(mut shrinker) =
        Shrinker::start(&mut session, 0, starts, (is_alike, &trial.grade()), limit)
    else {
        return Err(elusive(case).into());
    };
    shrinker.locate();
    shrinker.finish();
    let is_cut_short = shrinker.is_spent();
    let Some(mut saved) = shrinker.save(&out, &format!("Shrunk from {}.", case.id))? else {
        return Err(elusive(case).into());
    };
    if let Some(path) = script_path {
        create(&path, script(&saved, &shrinker.symptom, &folder_of(&path)?).as_bytes())?;
        saved.files.push(path);
    }
    saved.trial.outcome.rerun += &tolerance_flags(&tolerance);
    let mut warnings = Diagnostics::default();
    if is_cut_short {
        let advice = "it may shrink further with more --seconds, or a shorter --timeout";
        warnings.push(Diagnostic::new("the time ran out").help(advice).warning());
    }
    if !shrinker.suits_any_seed {
        let warning = Diagnostic::new("this fails only with some seeds of the gradients");
        warnings.push(warning.help("they depend on the id, so keep the file's path").warning());
    }
    warnings.finish(notify).map(|()| saved)
}

fn check_files(out: &Path, script: Option<&Path>, to: &mut Diagnostics) {
    if out.extension().is_none_or(|ending| ending != "toml") {
        let error = Diagnostic::new(format!("{} would not be read as a case file", shown(out)));
        to.push(error.help("give --out a name that ends in .toml"));
    }
    if script == Some(out) {
        to.push(
            Diagnostic::new("--script and --out name the same file")
                .help("end the script's name in .py"),
        );
    }
    for path in [out].into_iter().chain(script).filter(|path| path.symlink_metadata().is_ok()) {
        let error = Diagnostic::new(format!("{} exists", shown(path)));
        to.push(error.help("choose another name, or remove it"));
    }
}

fn check_case(typed: &str, cases: &[Case]) -> Result<()> {
    match cases {
        [case] if case.ops() == [twinsor_protocol::script::OP] => {
            let error = Diagnostic::new("a TorchScript module is one call, which cannot be shrunk");
            Err(error.help("`twinsor import model` writes a model as steps, and those can be"))
        }
        [_] => Ok(()),
        _ => {
            let ids = cases.iter().take(LISTED).map(|case| quoted(&case.selector));
            let more = (cases.len() > LISTED).then(|| "...".to_string());
            let ids: Vec<_> = ids.chain(more).collect();
            let error =
                Diagnostic::new(format!("`{typed}` means {}", counted(cases.len(), "case")));
            Err(error
                .help(format!("name one that `twinsor verify` shows to fail:\n{}", ids.join("\n"))))
        }
    }
}

/// That of the one runner that fails `case`, which is then the only one in `session`.
fn failure(session: &mut ScratchSession, case: &Case) -> Result<(Trial, Symptom)> {
    session.borrow_golden(case);
    let (mut failures, mut others) = (Vec::new(), IndexSet::new());
    for runner in 0..session.available.len() {
        let trial = session.trial(runner, case)?.map_err(|fault| {
            Diagnostic::new(format!("PyTorch has no answer to {}: {}", case.id, fault.message))
        })?;
        match trial.symptom() {
            Some(symptom) => failures.push((runner, trial, symptom)),
            None => drop(others.insert(why_not(&trial.outcome))),
        }
    }
    if failures.len() > 1 {
        let names: Vec<_> = failures.iter().map(|own| own.1.outcome.runner.as_str()).collect();
        let error = Diagnostic::new(format!("{} fails on {}", case.id, names.join(", ")));
        return Err(error.help(format!("choose one, as in `--runner {}`", names[0])));
    }
    let Some((runner, trial, symptom)) = failures.pop() else {
        let how = Vec::from_iter(others).join("; ");
        let error = Diagnostic::new(format!("{how}, so there is nothing to shrink"));
        return Err(error.help("`twinsor verify` lists the cases that fail"));
    };
    session.keep_only(runner);
    Ok((trial, symptom))
}

fn why_not(Outcome { case, runner, message, verdict, .. }: &Outcome) -> String {
    match verdict {
        Verdict::Unsupported => format!("{runner} declines {case} ({message})"),
        Verdict::Partial => format!("{case} passes on {runner} as far as it is answered"),
        Verdict::Known => format!("a convention of {runner} explains {case}"),
        Verdict::Inconclusive => format!("{case} is inconclusive"),
        _ => format!("{case} passes on {runner}"),
    }
}

/// The cases to start from, the most telling first. The last is the case as it is.
fn starts(session: &mut ScratchSession, case: &Case, trial: &Trial) -> Result<Vec<EditableCase>> {
    if let Some(train) = case.train() {
        // One pass forward and back, which is all of a training case but its optimizer.
        let mut once = Case { kind: CaseKind::Ops, grad: train.parameters.clone(), ..case.clone() };
        let loss = once.steps.iter().position(|step| step.results.contains(&train.loss));
        once.steps.truncate(loss.map_or(0, |at| at + 1));
        once.outputs = vec![train.loss.clone()];
        let editable =
            session.prepare(&once)?.map(|(program, _)| EditableCase::of(&once, &program));
        return Ok(editable
            .into_iter()
            .map(|editable| EditableCase { outputs: None, ..editable })
            .collect());
    }
    let whole = EditableCase::of(case, &trial.program);
    // A model's step may fail only on its own, where its budget is the narrowest.
    let step = trial.outcome.telling().and_then(|one| one.step.as_ref());
    let alone = step.filter(|_| matches!(case.kind, CaseKind::Model { alone: true, .. })).and_then(
        |step| {
            let start =
                EditableCase { outputs: None, grad: Vec::new(), ..whole.prefix(step.number) };
            start.without(|at| at + 1 < step.number, &trial.golden.tensors, Layout::Contiguous)
        },
    );
    let exposed =
        (!whole.steps.is_empty()).then(|| EditableCase { outputs: None, ..whole.clone() });
    Ok(alone.into_iter().chain(exposed).chain([whole]).collect())
}

fn elusive(case: &Case) -> Diagnostic {
    match case.train() {
        Some(_) => Diagnostic::new(format!("one pass of {}, forward and back, is right", case.id))
            .help(
                "so the fault is in the optimizer or a later step, and those cannot be shrunk; \
             `twinsor verify` names the step, and `steps` in [train] can end the case there",
            ),
        None => {
            Diagnostic::new(format!("{} failed once, but not when it was tried again", case.id))
                .help("the runner's answer varies from run to run, or with the case's id")
        }
    }
}
