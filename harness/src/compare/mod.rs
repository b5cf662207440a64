//! Two trees of files that any program made.

mod image;
mod large;
mod lines;
pub mod map;
mod number;
mod port;
mod structured;
mod tensors;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

pub use port::Port;
use twinsor_protocol::DType;
use walkdir::WalkDir;

use crate::doc::Diagnostic;
use crate::files::{check_below, is_unfinished};
use crate::judge::{Outcome, Verdict};
use crate::project::Paths;
use crate::report::Detail;
use crate::text::{matches, shown};
use crate::tolerance::{Overrides, Rule, Subject, Tolerance};

const EXTENSIONS: [(&str, &[&str]); 8] = [
    ("safetensors", &["safetensors"]),
    ("npy", &["npy"]),
    ("npz", &["npz"]),
    ("text", &["txt", "text", "log", "out", "md", "stdout", "stderr"]),
    ("csv", &["csv", "tsv"]),
    ("json", &["json", "jsonl", "ndjson"]),
    ("png", &["png"]),
    ("bytes", &["bin", "raw", "dat", "bytes"]),
];

/// Two folders, or two files.
pub struct Trees<'a> {
    pub golden: PathBuf,
    pub current: PathBuf,
    pub paths: Paths,
    /// From the weakest to the strongest.
    pub overrides: Vec<&'a Overrides>,
    /// The folder of reports, and the one in it where the diff images go.
    pub images: Option<(PathBuf, PathBuf)>,
}

/// One file, as it was read.
struct Side {
    path: PathBuf,
    bytes: Vec<u8>,
}

/// The error says why a file cannot be read.
type Compared = Result<Outcome, String>;

/// The tolerances of one adapter.
struct Settings<'a> {
    overrides: &'a [&'a Overrides],
    adapter: &'a str,
}

impl Trees<'_> {
    /// The paths that either side has, less the ignored ones. Two files have one, which is empty.
    pub fn files(&self) -> Result<Vec<PathBuf>, Diagnostic> {
        let [golden, current] = [&self.golden, &self.current]
            .map(|path| fs::metadata(path).map_err(|cause| Diagnostic::io("read", path, cause)));
        match (golden?.is_dir(), current?.is_dir()) {
            (true, true) => {}
            (false, false) => return Ok(vec![PathBuf::new()]),
            _ => {
                let message = format!(
                    "one of {} and {} is a folder, and the other is not",
                    shown(&self.golden),
                    shown(&self.current)
                );
                return Err(Diagnostic::new(message).help("compare two folders, or two files"));
            }
        }
        let mut files = BTreeSet::new();
        for root in [&self.golden, &self.current] {
            for entry in WalkDir::new(root).follow_links(true) {
                // What cannot be walked is listed, and fails when it is read.
                let path = match &entry {
                    Ok(entry) if entry.file_type().is_dir() || is_unfinished(entry.path()) => {
                        continue;
                    }
                    Ok(entry) => entry.path(),
                    Err(error) => error.path().unwrap_or(root),
                };
                files.extend(path.strip_prefix(root).map(Path::to_path_buf));
            }
        }
        Ok(files
            .into_iter()
            .filter(|file| !any_matches(&self.paths.ignore, &file.to_string_lossy()))
            .collect())
    }

    /// The outcome, and what a report can show of a failure.
    pub fn compare(&self, file: &Path) -> (Outcome, Detail) {
        let mut detail = Detail::default();
        let is_single = file.as_os_str().is_empty();
        let [golden, current] = [&self.golden, &self.current]
            .map(|root| if is_single { root.clone() } else { root.join(file) });
        let name =
            if is_single { golden.file_name().unwrap_or_default() } else { file.as_os_str() }
                .to_string_lossy();
        let mut outcome = match [&golden, &current].map(|path| path.symlink_metadata().is_ok()) {
            [true, false] => Outcome::new(
                Verdict::Different,
                format!("missing: {} does not exist", shown(&current)),
            ),
            [false, true] => Outcome::new(
                Verdict::Different,
                format!("extra: {} has no golden", shown(&current)),
            ),
            _ => self
                .contents(&name, &golden, &current, &mut detail)
                .unwrap_or_else(|cause| Outcome::new(Verdict::Error, cause)),
        };
        if outcome.failed && any_matches(&self.paths.soft, &name) {
            (outcome.verdict, outcome.failed) = (Verdict::Known, false);
            outcome.listed = Some("this path is soft, so it only warns".into());
        }
        (Outcome { case: name.into(), ..outcome }, detail)
    }

    fn contents(&self, name: &str, golden: &Path, current: &Path, detail: &mut Detail) -> Compared {
        let adapter = self.adapter(name).ok_or_else(|| {
            format!("no adapter reads {name}; choose one with --adapter 'PATTERN=NAME', or leave it out with --ignore")
        })?;
        let settings = Settings { overrides: &self.overrides, adapter };
        if let Some(compared) = large::compare(golden, current, &settings) {
            return compared;
        }
        let (golden, current) = (Side::read(golden)?, Side::read(current)?);
        let is_exact = golden.bytes == current.bytes;
        let mut outcome = match adapter {
            "text" => lines::compare(&golden, &current, &settings, lines::of_text)?,
            "csv" => lines::compare(&golden, &current, &settings, structured::csv)?,
            "json" => lines::compare(&golden, &current, &settings, structured::json)?,
            "png" => image::compare(&golden, &current, &settings, self.picture(name)?, detail)?,
            _ => return tensors::compare(golden, current, &settings, detail),
        };
        if !outcome.failed {
            outcome.verdict = if is_exact { Verdict::Exact } else { Verdict::Close };
        }
        Ok(outcome)
    }

    /// Where the diff of the image `name` goes.
    fn picture(&self, name: &str) -> Result<Option<PathBuf>, String> {
        let Some((reports, folder)) = &self.images else { return Ok(None) };
        let path = folder.join(format!("{name}.diff.png"));
        check_below(reports, &path).map(|()| Some(path)).map_err(|error| error.message)
    }

    fn adapter(&self, name: &str) -> Option<&'static str> {
        let chosen = self.paths.adapters.iter().rev().find(|(pattern, _)| is_match(pattern, name));
        chosen.map(|(_, adapter)| *adapter).or_else(|| {
            let extension = Path::new(name).extension()?.to_str()?.to_lowercase();
            EXTENSIONS
                .iter()
                .find(|(_, own)| own.contains(&extension.as_str()))
                .map(|(adapter, _)| *adapter)
        })
    }
}

impl Side {
    fn read(path: &Path) -> Result<Self, String> {
        let mut side = Self { path: path.into(), bytes: Vec::new() };
        // Reading a named pipe or a device might never end.
        if !fs::metadata(path).map_err(|cause| side.unreadable(cause))?.is_file() {
            return Err(side.unreadable("it is not a regular file"));
        }
        side.bytes = fs::read(path).map_err(|cause| side.unreadable(cause))?;
        Ok(side)
    }

    fn unreadable(&self, cause: impl std::fmt::Display) -> String {
        Diagnostic::io("read", &self.path, cause).message
    }
}

impl Settings<'_> {
    fn tolerance(&self, default: Rule, dtype: Option<DType>) -> Tolerance {
        Tolerance::resolve(
            default,
            self.overrides,
            Subject { adapter: self.adapter, dtype, ..Subject::default() },
        )
    }
}

fn any_matches(patterns: &[String], path: &str) -> bool {
    patterns.iter().any(|pattern| is_match(pattern, path))
}

/// As in `.gitignore`: a pattern matches a path or a folder above it, from the root if it has a
/// slash inside and else at any depth.
fn is_match(pattern: &str, path: &str) -> bool {
    let pattern = pattern.trim_end_matches('/');
    let (is_anchored, pattern) = match pattern.strip_prefix("**/") {
        Some(rest) => (false, rest),
        None => (pattern.contains('/'), pattern.trim_start_matches("./").trim_start_matches('/')),
    };
    let slashes = || path.match_indices('/').map(|(at, _)| at);
    let mut starts = [0].into_iter().chain(slashes().map(|at| at + 1).filter(|_| !is_anchored));
    starts.any(|start| {
        slashes()
            .chain([path.len()])
            .any(|end| end > start && matches(&pattern.replace("/**/", "/*"), &path[start..end]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_gitignore() {
        for pattern in ["*.log", "b", "b/", "a/b", "./a", "/a/*", "**/c.log", "a/**", "a/**/c.log"]
        {
            assert!(is_match(pattern, "a/b/c.log"), "{pattern}");
        }
        for pattern in ["", "log", "b/c.log", "/b", "a/b/c", "*.txt"] {
            assert!(!is_match(pattern, "a/b/c.log"), "{pattern}");
        }
    }
}
