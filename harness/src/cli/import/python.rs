//! Runs an importer's Python half with the project's PyTorch.
//!
//! The sources are compiled in, so they are wherever the harness is, and they lie outside the
//! oracle's package, so a change to them makes no golden stale.

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::doc::{Diagnostic, Result};
use crate::project::{Project, Torch};
use crate::text::shown;

/// Files of harness/python/, each with its path from there and its text.
pub type Sources = &'static [(&'static str, &'static str)];

/// The [`Sources`] at these paths.
macro_rules! sources {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/python/", $path)))),*]
    };
}
pub(super) use sources;

const SHARED: Sources =
    sources!["__main__.py", "twinsor_import/__init__.py", "twinsor_import/dtypes.py"];

/// A running importer. It has the user's working directory and stderr, and ends when dropped.
pub struct Importer {
    pub torch: Torch,
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    _sources: tempfile::TempDir,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line<T> {
    Message(T),
    /// What is wrong, and advice.
    Refusal(String, String),
}

impl Importer {
    /// Calls `main(request)` of the module `twinsor_import.NAME`, which `own` holds.
    pub fn start(
        project: &Project,
        name: &str,
        own: Sources,
        request: &serde_json::Value,
    ) -> Result<Self> {
        let torch = Torch::find(&project.root).ok_or_else(|| {
            Diagnostic::new(format!("no PyTorch found in {}", Torch::PLACES))
                .help("`twinsor setup` installs it")
        })?;
        let unpack = || {
            let folder = tempfile::Builder::new().prefix("twinsor-").tempdir()?;
            for (path, text) in SHARED.iter().chain(own) {
                let path = folder.path().join(path);
                fs::create_dir_all(path.parent().unwrap_or(folder.path()))?;
                fs::write(path, text)?;
            }
            std::io::Result::Ok(folder)
        };
        let folder =
            unpack().map_err(|cause| Diagnostic::io("write to", &std::env::temp_dir(), cause))?;
        let mut child = Command::new(&torch.python)
            .arg(folder.path())
            .args([name, &request.to_string()])
            .env("TWINSOR_TORCH", &torch.folder)
            // Sets must come out in the same order every time.
            .env("PYTHONHASHSEED", "0")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|cause| Diagnostic::io("start", &torch.python, cause))?;
        let lines = BufReader::new(child.stdout.take().expect("stdout is piped")).lines();
        Ok(Self { torch, child, lines, _sources: folder })
    }

    /// The next thing that `main` yields. It is an error if there is none.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let Some(Ok(line)) = self.lines.next() else {
            let end = self.child.wait().map_or_else(|e| e.to_string(), |end| end.to_string());
            let python = shown(&self.torch.python);
            return Err(Diagnostic::new(format!(
                "the importer ended early in {python}, with {end}"
            ))
            .help("any cause is printed above; `twinsor doctor` shows which PyTorch is used"));
        };
        match serde_json::from_str(&line) {
            Ok(Line::Message(message)) => Ok(message),
            Ok(Line::Refusal(message, help)) => Err(Diagnostic::new(message).help(help)),
            Err(cause) => {
                Err(Diagnostic::new(format!("the importer's answer is unusable: {cause}")))
            }
        }
    }
}

impl Drop for Importer {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
