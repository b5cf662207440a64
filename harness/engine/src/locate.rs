//! Where this process finds the project and other programs.

use std::path::{Path, PathBuf};

use twinsor_core::installation;
use twinsor_core::tolerance::CONFIG;

/// The working directory or the nearest folder above it, if one has a `twinsor.toml`.
pub fn nearest_root() -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    here.ancestors().find(|folder| folder.join(CONFIG).exists()).map(Into::into)
}

/// The folder of this binary, where its runners lie too.
pub fn install_folder() -> Option<PathBuf> {
    Some(installation::executable().ok()?.parent()?.into())
}

/// The program `name` on PATH.
pub fn on_path(name: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    let found = std::env::split_paths(&folders)
        .map(|folder| folder.join(name))
        .find(|path| is_program(path));
    std::path::absolute(found?).ok()
}

pub fn is_program(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}
