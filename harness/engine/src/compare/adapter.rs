//! What every adapter takes and gives.

use std::fs;
use std::path::{Path, PathBuf};

use twinsor_core::diagnostic::Diagnostic;
use twinsor_core::outcome::Outcome;
use twinsor_core::tolerance::{JudgedOutput, Overrides, Rule, Tolerance};
use twinsor_judge::assert_close;
use twinsor_protocol::DType;
use twinsor_report::Detail;

/// One file, as it was read.
pub struct Side {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

/// The error says why a file cannot be read.
pub type Compared = Result<FileResult, String>;

/// The result for one path.
#[derive(Default)]
pub struct FileResult {
    pub outcome: Outcome,
    /// What a report can show of a failure.
    pub detail: Detail,
    /// Whether the golden holds nothing to compare.
    pub is_empty: bool,
}

impl From<Outcome> for FileResult {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, ..Self::default() }
    }
}

/// The tolerances of one adapter.
pub struct AdapterSettings<'a> {
    pub overrides: &'a [&'a Overrides],
    pub adapter: &'a str,
}

impl Side {
    pub fn read(path: &Path) -> Result<Self, String> {
        let mut side = Self { path: path.into(), bytes: Vec::new() };
        // Reading a named pipe or a device might never end.
        if !fs::metadata(path).map_err(|cause| side.unreadable(cause))?.is_file() {
            return Err(side.unreadable("it is not a regular file"));
        }
        side.bytes = fs::read(path).map_err(|cause| side.unreadable(cause))?;
        Ok(side)
    }

    pub fn unreadable(&self, cause: impl std::fmt::Display) -> String {
        Diagnostic::io("read", &self.path, cause).message
    }
}

impl AdapterSettings<'_> {
    pub fn subject(&self, dtype: Option<DType>) -> JudgedOutput<'_> {
        JudgedOutput { adapter: self.adapter, dtype, ..JudgedOutput::default() }
    }

    pub fn tolerance(&self, default: Rule, dtype: Option<DType>) -> Tolerance {
        Tolerance::resolve(default, self.overrides, self.subject(dtype))
    }

    /// For numbers that bring no error budget, and whether it is the default for floats, whose
    /// `atol` is yet to be scaled. A tolerance that was set has no `atol` but its own.
    pub fn without_budget(&self, dtype: Option<DType>) -> (Tolerance, bool) {
        // Text does not say its dtype, and most of it comes from f32.
        let kind = dtype.unwrap_or(DType::F32);
        let (mut rule, is_set) =
            (assert_close(kind), Tolerance::is_set(self.overrides, self.subject(dtype)));
        if let (Rule::Fixed { atol, .. }, true) = (&mut rule, is_set) {
            *atol = 0.0;
        }
        (self.tolerance(rule, dtype), !is_set && kind.real().is_float() && !kind.is_fp8())
    }
}
