//! A project: the folder with a `twinsor.toml`, and where things lie in it.

mod cases;
mod config;
mod expected;
mod libraries;
mod patterns;
mod runners;
mod torch;
mod torch_backend;

use std::path::PathBuf;

pub use cases::{MODELS, OPINFO};
pub use config::{Config, Pair, Paths, seconds};
pub use expected::read_expectations;
pub(crate) use expected::{expectation_files, expectations_digest};
pub use patterns::Pattern;
pub use runners::{BenchSetup, RunnerSelection, TORCHSCRIPT, oracle_launch, package_launch};
pub use torch::Torch;
use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Notify};
use twinsor_core::tolerance::CONFIG;
pub use twinsor_dumps::Adapter;

use crate::locate::nearest_root;

pub struct Project {
    pub root: PathBuf,
    pub config: Config,
    /// False where there is no `twinsor.toml`, and the working directory stands in.
    pub exists: bool,
}

impl Project {
    /// The nearest project, or the default settings if there is none.
    pub fn nearest(to: &mut Diagnostics) -> Self {
        let root = nearest_root();
        let config = Config::read(root.as_ref().map(|root| root.join(CONFIG)).as_deref(), to);
        let here = || std::env::current_dir().unwrap_or_default();
        Self { exists: root.is_some(), root: root.unwrap_or_else(here), config }
    }

    /// The nearest project. Mistakes in its configuration go to `to`.
    pub fn required(to: &mut Diagnostics) -> Result<Self, Diagnostic> {
        Some(Self::nearest(to)).filter(|project| project.exists).ok_or_else(|| {
            Diagnostic::new(format!("there is no {CONFIG} in this folder or above it"))
                .help(format!("`twinsor init` starts a project here; so does `touch {CONFIG}`"))
        })
    }

    /// The same, unless its configuration has mistakes.
    pub fn open(notify: Notify) -> Result<Self, Diagnostics> {
        let mut errors = Diagnostics::default();
        let project = Self::required(&mut errors)?;
        errors.finish(notify).map(|()| project)
    }

    pub fn cases(&self) -> PathBuf {
        self.root.join("cases")
    }

    pub fn golden(&self) -> PathBuf {
        self.root.join("oracle/golden")
    }

    pub fn current(&self, runner: &str) -> PathBuf {
        self.root.join("oracle/current").join(runner)
    }

    pub fn expected(&self, runner: &str) -> PathBuf {
        self.root.join(format!("oracle/expected/{runner}.toml"))
    }

    pub fn reports(&self) -> PathBuf {
        self.root.join("reports")
    }

    pub fn verdicts(&self) -> PathBuf {
        self.reports().join("verdicts")
    }
}
