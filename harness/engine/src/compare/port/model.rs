//! The model that a port is held against: its case with PyTorch, or else its golden.

use std::path::Path;

use twinsor_core::case::{Case, CaseKind};
use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Notify, Result};
use twinsor_core::golden::Golden;
use twinsor_core::text::shown;
use twinsor_core::tolerance::Overrides;

use super::outline::Outline;
use super::{PortOptions, local, map};
use crate::one_case::OneCase;
use crate::project::{MODELS, Project, Torch};

pub struct Model {
    pub id: String,
    pub outline: Outline,
    pub source: Source,
    /// The case's own.
    pub tolerance: Overrides,
    pub inconclusive: Option<String>,
}

pub enum Source {
    Case(Box<Case>, Torch),
    /// With the reason why the model is not run.
    Golden(Box<Golden>, &'static str),
}

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending))
}

/// Whether `compare FIRST SECOND` means a model and its dumps, though no flag says so.
pub fn is_model(first: &Path, second: &Path) -> bool {
    if has_ending(first, "toml") && !first.is_dir() {
        return !has_ending(second, "toml");
    }
    if has_ending(first, "safetensors") && second.is_dir() {
        let golden = twinsor_dumps::open_file(first, None).ok();
        let record =
            golden.and_then(|own| own.metadata.get(twinsor_core::golden::RECORD_KEY).cloned());
        let record = record.and_then(|text| serde_json::from_str::<serde_json::Value>(&text).ok());
        return record.is_some_and(|own| own.get("layers").is_some());
    }
    first.starts_with(MODELS) && !first.exists() && first.extension().is_none()
}

/// A map with every layer of `model`.
pub fn starter_map(
    model: &Path,
    frozen: bool,
    notify: Notify,
) -> std::result::Result<String, Diagnostics> {
    Ok(map::starter(&Model::of_golden(model, frozen, "", notify)?.outline))
}

fn without_layers(path: &Path) -> Diagnostics {
    let error = Diagnostic::new(format!("{} has no [layers]", shown(path)));
    error.help("`twinsor import model` writes a case that has").into()
}

impl Model {
    /// `path` is a case, or a golden, which needs no project.
    pub fn open(
        path: &Path,
        project: &Project,
        frozen: bool,
        notify: Notify,
    ) -> std::result::Result<Self, Diagnostics> {
        if has_ending(path, "safetensors") {
            return Self::of_golden(path, true, "only the golden is given", notify);
        }
        if frozen {
            return Self::of_golden(path, true, "--frozen keeps PyTorch from running", notify);
        }
        let case = OneCase::load(&path.to_string_lossy(), project, notify)?;
        if !matches!(&case.kind, CaseKind::Model { layers, .. } if !layers.is_empty()) {
            return Err(without_layers(path));
        }
        let Some(torch) = Torch::find(&project.root) else {
            return Self::of_golden(path, true, "no PyTorch is found", notify).map_err(|_| {
                let places = Torch::PLACES;
                let message =
                    format!("{} has no fresh golden, and no PyTorch is in {places}", case.id);
                Diagnostic::new(message).help("`twinsor setup` installs it").into()
            });
        };
        if !local::is_resumable(&case) {
            let reason = "the case has `prepare`, `grad`, a custom op or an in-place one";
            return Self::of_golden(path, false, reason, notify);
        }
        Ok(Self {
            id: case.id.clone(),
            outline: Outline::of_case(&case),
            tolerance: case.tolerance.clone(),
            inconclusive: case.inconclusive.clone(),
            source: Source::Case(Box::new(case), torch),
        })
    }

    fn of_golden(
        path: &Path,
        frozen: bool,
        reason: &'static str,
        notify: Notify,
    ) -> std::result::Result<Self, Diagnostics> {
        let (golden, case) = if has_ending(path, "safetensors") {
            let bytes = std::fs::read(path).map_err(|cause| cause.to_string());
            let golden = bytes.and_then(|bytes| Golden::from_bytes(&bytes)).map_err(|cause| {
                let help = "name the model's case file, or its golden under oracle/golden/";
                Diagnostic::io("read", path, cause).help(help)
            })?;
            (golden, None)
        } else {
            let mut one = OneCase::open(&path.to_string_lossy(), None, frozen, notify)?;
            (one.require_golden()?.1, Some(one.case))
        };
        if golden.record.layers.is_empty() {
            return Err(without_layers(path));
        }
        Ok(Self {
            id: golden.record.case.clone(),
            outline: Outline::of_golden(&golden, case.as_ref()),
            tolerance: case.map(|own| own.tolerance).unwrap_or_default(),
            inconclusive: golden.record.inconclusive.clone(),
            source: Source::Golden(Box::new(golden), reason),
        })
    }

    /// A golden has budgets only for the model's own weights and precision.
    pub fn check(&self, options: &PortOptions) -> Result<()> {
        match &self.source {
            Source::Golden(_, reason)
                if options.weights.is_some() || !options.precision.is_empty() =>
            {
                let message =
                    format!("--weights and --precision need the model to run, but {reason}");
                Err(Diagnostic::new(message)
                    .help("name the case; `twinsor setup` installs PyTorch"))
            }
            _ => Ok(()),
        }
    }
}
