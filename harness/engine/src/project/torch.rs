//! Finds PyTorch by its files, since importing it takes seconds.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use twinsor_core::installation::{self, Wheel};

use crate::locate::{install_folder, on_path};

/// `twinsor setup` keeps this file in an environment for as long as PyTorch is only partly there.
const UNFINISHED: &str = ".unfinished";

#[derive(Clone, Debug)]
pub struct Torch {
    /// The package's folder.
    pub folder: PathBuf,
    pub version: String,
    pub python: PathBuf,
    /// Where it was found, in words.
    pub origin: &'static str,
}

impl Torch {
    pub const PLACES: &str = "$LIBTORCH, $TORCH_VENV, the project's .venv and python3 on PATH";

    pub fn find(root: &Path) -> Option<Self> {
        let variable = |name| std::path::absolute(env::var_os(name)?).ok();
        let libtorch = || {
            let folder = variable("LIBTORCH")?;
            let own = folder.ancestors().nth(4).map(|prefix| prefix.join("bin/python"));
            let python = own.filter(|python| python.exists()).or_else(|| on_path("python3"))?;
            Self::at(folder, python, "$LIBTORCH")
        };
        libtorch()
            .or_else(|| Self::in_venv(&variable("TORCH_VENV")?, "$TORCH_VENV"))
            .or_else(|| Self::in_venv(&root.join(".venv"), "the project's .venv"))
            .or_else(|| {
                let Wheel { torch, python, .. } = installation::WHEEL.get()?.clone();
                Self::at(torch?, python, "the Python that twinsor is installed in")
            })
            .or_else(Self::of_python3)
            .or_else(|| {
                // Two folders above an installed binary is anywhere, such as the home folder.
                let above = install_folder()?.ancestors().nth(2)?.to_owned();
                let checkout =
                    Some(above).filter(|at| at.join("harness/engine/shipped.txt").exists())?;
                Self::in_venv(&checkout.join(".venv"), "the .venv of Twinsor's own checkout")
            })
    }

    /// Whether its extension modules are for the Python that `tag` names, as in `cpython-311`.
    pub fn is_built_for(&self, tag: &str) -> bool {
        children(&self.folder)
            .iter()
            .filter_map(|path| path.file_name()?.to_str())
            .any(|name| name.starts_with(&format!("_C.{tag}-")))
    }

    fn at(folder: PathBuf, python: PathBuf, origin: &'static str) -> Option<Self> {
        let text = fs::read_to_string(folder.join("version.py")).ok()?;
        let line = text.lines().find(|line| line.starts_with("__version__"))?;
        let version = line.split(['\'', '"']).nth(1)?.into();
        Some(Self { folder, version, python, origin })
    }

    fn in_venv(venv: &Path, origin: &'static str) -> Option<Self> {
        if venv.join(UNFINISHED).exists() {
            return None;
        }
        let mut folders =
            children(&venv.join("lib")).into_iter().map(|lib| lib.join("site-packages/torch"));
        folders.find_map(|folder| Self::at(folder, venv.join("bin/python"), origin))
    }

    fn of_python3() -> Option<Self> {
        const ORIGIN: &str = "python3 on PATH";
        let python = on_path("python3")?;
        let venv = python.ancestors().nth(2).filter(|prefix| prefix.join("pyvenv.cfg").exists());
        if venv.is_some_and(|venv| venv.join(UNFINISHED).exists()) {
            return None;
        }
        venv.and_then(|venv| Self::in_venv(venv, ORIGIN)).or_else(|| {
            let code = "import importlib.util as u; print(u.find_spec('torch').origin)";
            let output =
                Command::new(&python).args(["-c", code]).stdin(Stdio::null()).output().ok()?;
            let file = PathBuf::from(String::from_utf8(output.stdout).ok()?.trim_end());
            Self::at(file.parent()?.into(), python.clone(), ORIGIN)
        })
    }
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
