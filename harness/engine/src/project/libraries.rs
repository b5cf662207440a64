//! The shipped runners for outside libraries, which are Python, and the Python that runs each.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use indexmap::IndexSet;
use twinsor_core::installation;
use twinsor_core::text::shown;

use super::Torch;
use super::config::RunnerConfig;
use crate::install;
use crate::locate::on_path;
use crate::run::Launch;

/// Names the Python for every library whose `[runners.NAME]` has no `python`.
const VARIABLE: &str = "TWINSOR_PYTHON";

/// Prints the first of its arguments that cannot be imported. The working directory is no package.
const FIND_MISSING: &str = "import sys, importlib.util as u; sys.path[:] = filter(None, sys.path); \
                            print(next((m for m in sys.argv[1:] if not u.find_spec(m)), ''))";

pub struct Library {
    /// For `--runner`. The runner gets it as its one argument.
    pub name: &'static str,
    /// Its package is `runners/FOLDER/twinsor_FOLDER`, which shipped.txt must list.
    folder: &'static str,
    /// The top-level modules that it imports.
    modules: &'static [&'static str],
    /// What `pip install` takes to provide them.
    packages: &'static str,
}

pub const LIBRARIES: &[Library] = &[
    Library { name: "jax", folder: "jax", modules: &["jax", "jaxlib"], packages: "jax" },
    Library {
        name: "onnxruntime",
        folder: "onnxruntime",
        modules: &["onnxruntime", "onnx", "ml_dtypes"],
        packages: "onnxruntime onnx ml_dtypes",
    },
    Library {
        name: "mlx",
        folder: "mlx",
        modules: &["mlx", "numpy"],
        packages: if cfg!(target_os = "macos") { "mlx numpy" } else { "'mlx[cpu]' numpy" },
    },
    // It finds the library itself, which is no Python package.
    Library { name: "ggml", folder: "ggml", modules: &["numpy"], packages: "numpy" },
    Library { name: "ggml-vulkan", folder: "ggml", modules: &["numpy"], packages: "numpy" },
];

impl Library {
    pub fn named(name: &str) -> Option<&'static Self> {
        LIBRARIES.iter().find(|library| library.name == name)
    }

    /// The command that starts its runner, or why there is none.
    pub fn launch(
        &self,
        own: &RunnerConfig,
        root: &Path,
        torch: Option<&Torch>,
    ) -> Result<Launch, String> {
        let python = self.python(own, root, torch)?;
        let folder = install::library_runner(self.folder)
            .and_then(|files| install::unpack(&format!("{}-runner", self.folder), &files))
            .map_err(|error| error.message)?;
        let words = [python, folder.join(install::RUNNER_SCRIPT), self.name.into()];
        Ok(Launch { folder: Some(root.into()), ..Launch::new(words) })
    }

    /// A Python that the user names is the only one tried, since another has another version.
    fn python(
        &self,
        own: &RunnerConfig,
        root: &Path,
        torch: Option<&Torch>,
    ) -> Result<PathBuf, String> {
        let Self { name, packages, .. } = self;
        let configured = own.python.as_ref().map(|python| interpreter(python.as_ref(), root));
        let variable = env::var_os(VARIABLE).filter(|python| !python.is_empty());
        let named =
            configured.or_else(|| Some(interpreter(variable?.as_ref(), &env::current_dir().ok()?)));
        let pythons = named.map_or_else(|| usual_pythons(root, torch), |one| [one].into());
        let mut reasons = Vec::new();
        for python in pythons {
            match self.lack(&python, own, root) {
                None => return Ok(python),
                Some(lack) => reasons.push(format!("{} {lack}", shown(&python))),
            }
        }
        let reasons =
            if reasons.is_empty() { "no Python found".into() } else { reasons.join(", ") };
        Err(format!(
            "{reasons}. Run `pip install {packages}`, or name a Python that has it with \
             ${VARIABLE} or `python` in [runners.{name}]"
        ))
    }

    /// What keeps `python` from running it, if anything does.
    fn lack(&self, python: &Path, own: &RunnerConfig, root: &Path) -> Option<String> {
        let mut command = Command::new(python);
        command.args(["-c", FIND_MISSING]).args(self.modules).envs(own.env.iter().cloned());
        match command.current_dir(root).stdin(Stdio::null()).output() {
            Err(cause) => Some(format!("does not start ({cause})")),
            Ok(output) if !output.status.success() => Some("is no working Python 3".into()),
            Ok(output) => {
                let text = String::from_utf8_lossy(&output.stdout);
                let missing = text.lines().last().filter(|module| !module.is_empty())?;
                Some(format!("has no {missing}"))
            }
        }
    }
}

/// A program on PATH, or the path from `base` of a Python or of its environment.
fn interpreter(named: &Path, base: &Path) -> PathBuf {
    match base.join(named) {
        folder if folder.is_dir() => folder.join("bin/python"),
        path => named.to_str().filter(|name| !name.contains('/')).and_then(on_path).unwrap_or(path),
    }
}

/// Those that exist, from the most deliberate choice to the least.
fn usual_pythons(root: &Path, torch: Option<&Torch>) -> IndexSet<PathBuf> {
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let environments = active.flat_map(std::path::absolute).chain([root.join(".venv")]);
    environments
        .map(|folder| folder.join("bin/python"))
        .chain(installation::WHEEL.get().map(|wheel| wheel.python.clone()))
        .chain(torch.map(|torch| torch.python.clone()))
        .chain(on_path("python3"))
        .filter(|python| python.exists())
        .collect()
}
