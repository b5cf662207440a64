//! From a runner's name to its command. What the engine knows of particular runners is all here.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use indexmap::IndexSet;
use twinsor_core::case::is_safe_name;
use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Notify, suggest};
use twinsor_core::text::quoted;

use super::config::RunnerConfig;
use super::libraries::{LIBRARIES, Library};
use super::{Project, Torch};
use crate::install;
use crate::run::{Candidate, Launch, RunnerSet, not_installed};

/// The runners that are tried when none is named.
const OURS: [&str; 5] = ["cpu", "tch", "vulkan", "cuda", "cuda-sim"];

/// The oracle, put under test like any runner. This is the name in its hello too.
const PYTORCH: &str = "pytorch";

/// PyTorch again, but with the function `kernel` of a Python reference's file in its place, as a
/// saved `twinsor.check` has one.
const KERNEL: &str = "kernel";

/// The one that runs TorchScript modules.
pub const TORCHSCRIPT: &str = "tch";

/// Its times say nothing about a GPU, and it takes minutes over a large case.
const SIMULATOR: &str = "cuda-sim";

/// The thread counts of libraries that read them only once: OpenMP, BLAS, rayon and lavapipe.
const THREAD_VARIABLES: [&str; 5] = [
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "LP_NUM_THREADS",
];

/// Which runners to use. The default is all that are available.
#[derive(Clone, Debug, Default)]
pub struct RunnerSelection {
    pub names: Vec<String>,
    /// Lines for the shell, each of which starts a runner.
    pub commands: Vec<String>,
    pub device: Option<usize>,
    /// The time for one case.
    pub timeout: Option<Duration>,
}

/// The terms on which runners are timed.
#[derive(Clone, Copy)]
pub struct BenchSetup {
    pub threads: usize,
    /// That of the PyTorch that is timed beside them.
    pub peer_device: Option<usize>,
    /// For how long each runner's runs of a case count.
    pub duration: Duration,
}

impl RunnerSelection {
    /// Whether it leaves the choice to the project's settings.
    pub fn is_default(&self) -> bool {
        self.names.is_empty() && self.commands.is_empty()
    }

    /// Starts them, for work that needs no project and no PyTorch.
    pub fn start(&self, notify: Notify) -> Result<RunnerSet, Diagnostics> {
        let mut errors = Diagnostics::default();
        let project = Project::nearest(&mut errors);
        let candidates =
            self.candidates(&project, Torch::find(&project.root).as_ref(), &mut errors);
        errors.finish(notify).map(|()| RunnerSet::start(candidates))
    }

    /// The names that `twinsor verify --runner` takes in this project, less those only on PATH.
    pub fn known(project: &Project) -> IndexSet<&str> {
        let libraries = LIBRARIES.iter().map(|library| library.name);
        Self::usual(project).into_iter().chain(libraries).collect()
    }

    /// Those that are tried when neither the command line nor the settings name any.
    fn usual(project: &Project) -> IndexSet<&str> {
        OURS.into_iter().chain(project.config.runners.keys().map(String::as_str)).collect()
    }

    /// Unknown names go to `to`.
    pub fn candidates(
        &self,
        project: &Project,
        torch: Option<&Torch>,
        to: &mut Diagnostics,
    ) -> Vec<Candidate> {
        let (config, known) = (&project.config, Self::known(project));
        let is_named = !self.is_default();
        let mut names: Vec<_> = match &config.default_runners {
            _ if is_named => self.names.iter().map(|name| (name.as_str(), None)).collect(),
            Some(names) => names.iter().map(|(name, span)| (name.as_str(), Some(span))).collect(),
            None => Self::usual(project).into_iter().map(|name| (name, None)).collect(),
        };
        let mut seen = IndexSet::new();
        names.retain(|(name, _)| seen.insert(*name));
        let settle = |launch: Launch, own: &RunnerConfig| {
            let timeout = self.timeout.or(own.timeout).or(config.timeout).unwrap_or(launch.timeout);
            let launch = with_torch(Launch { timeout, ..launch }, torch);
            own.env
                .iter()
                .fold(launch, |launch, (key, value)| launch.with(key, value))
                .with_device(self.device.or(own.device))
        };
        let mut shared = self.device.map(|index| format!(" --device {index}")).unwrap_or_default();
        shared.extend(self.timeout.map(|limit| format!(" --timeout {}", limit.as_secs_f64())));
        let mut candidates = Vec::new();
        for (name, span) in names {
            let own = config.runners.get(name).cloned().unwrap_or_default();
            let is_pytorch = name == PYTORCH || name == KERNEL || own.torch.is_set();
            let launch = match (&own.command, torch) {
                (Some(words), _) => Ok(Launch::configured(words, &project.root)),
                (None, Some(torch)) if is_pytorch => oracle_launch(torch)
                    .map(|(launch, _)| own.torch.apply(launch, name == KERNEL, &project.root))
                    .map_err(|error| error.message),
                (None, None) if is_pytorch => Err(format!("no PyTorch found in {}", Torch::PLACES)),
                _ => Launch::installed(name)
                    .filter(|_| is_safe_name(name) && own.python.is_none())
                    .map(Ok)
                    .or_else(|| Some(Library::named(name)?.launch(&own, &project.root, torch)))
                    .unwrap_or_else(|| Err(not_installed(name))),
            };
            if launch.is_err() && !known.contains(name) && !is_pytorch {
                let help = format!(
                    "{}\nadd your own with [runners.NAME] in twinsor.toml",
                    suggest(name, known.iter().copied())
                );
                let error = Diagnostic::new(format!("unknown runner `{name}`")).help(help);
                to.push(span.into_iter().fold(error, Diagnostic::at));
                continue;
            }
            candidates.push(Candidate {
                name: Some(name.into()),
                launch: launch.map(|launch| settle(launch, &own)),
                arguments: format!("--runner {}{shared}", quoted(name)),
                is_required: is_named
                    || span.is_some()
                    || own.command.is_some()
                    || !OURS.contains(&name),
            });
        }
        candidates.extend(self.commands.iter().map(|line| Candidate {
            name: None,
            launch: Ok(settle(Launch::new(["sh", "-c", line]), &Default::default())),
            arguments: format!("--exec {}{shared}", quoted(line)),
            is_required: true,
        }));
        candidates
    }
}

impl BenchSetup {
    /// PyTorch, and then the runners of `selection`.
    pub fn candidates(
        self,
        selection: &RunnerSelection,
        project: &Project,
        torch: Option<&Torch>,
        to: &mut Diagnostics,
    ) -> Vec<Candidate> {
        let (names, device) = (vec![PYTORCH.into()], self.peer_device);
        let peer =
            RunnerSelection { names, commands: Vec::new(), device, timeout: selection.timeout };
        let mut all = peer.candidates(project, torch, to);
        let others = selection.candidates(project, torch, to).into_iter();
        all.extend(others.filter(|one| one.is_required || one.name.as_deref() != Some(SIMULATOR)));
        let level = |launch: Launch| {
            let limit = |launch: Launch, name| launch.with(name, self.threads.to_string());
            THREAD_VARIABLES.into_iter().fold(launch.keeping_memory(), limit)
        };
        all.into_iter().map(|one| Candidate { launch: one.launch.map(level), ..one }).collect()
    }
}

/// The oracle for `torch`, and a digest of its sources. It runs in the pyo3 host if that can load
/// this PyTorch.
pub fn oracle_launch(torch: &Torch) -> Result<(Launch, String), Diagnostic> {
    let sources = install::oracle()?;
    let mut digest = blake3::Hasher::new();
    for (path, text) in &sources.0 {
        if path.extension().is_some_and(|extension| extension == "py") {
            digest.update(text);
        }
    }
    let folder = install::unpack("oracle", &sources)?;
    let host = Launch::installed(PYTORCH).filter(|launch| {
        let output = launch.command().arg("--python").stdin(Stdio::null()).output();
        output.is_ok_and(|own| torch.is_built_for(String::from_utf8_lossy(&own.stdout).trim()))
    });
    let launch = match host {
        Some(host) => {
            with_torch(Launch::new([host.words[0].as_os_str(), folder.as_ref()]), Some(torch))
        }
        None => package_launch(torch, "twinsor_oracle", folder),
    };
    Ok((launch, digest.finalize().to_string()))
}

/// `main` of the Python package that `folder` holds, in PyTorch's own Python.
pub fn package_launch(torch: &Torch, name: &str, folder: PathBuf) -> Launch {
    // In place of the working directory, whose modules must not hide PyTorch's or ours.
    let code = format!(
        "import sys; sys.path[0] = sys.argv.pop(1); from {name}.__main__ import main; main()"
    );
    let words = [torch.python.as_os_str(), "-c".as_ref(), code.as_ref(), folder.as_ref()];
    with_torch(Launch::new(words), Some(torch))
}

/// Tells the runner where PyTorch is: the oracle imports it, and `cuda` takes NVRTC from it. Any
/// command may start the oracle, so it is known by its hello.
fn with_torch(launch: Launch, torch: Option<&Torch>) -> Launch {
    let launch = Launch { wants_references: |hello| hello.name == PYTORCH, ..launch };
    torch.into_iter().fold(launch, |launch, torch| launch.with("TWINSOR_TORCH", &torch.folder))
}
