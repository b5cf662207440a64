//! What a `twinsor` outside its checkout carries with it: the suite, the Python that it runs, and
//! the files that start a project.

mod files;
mod listing;
mod store;

pub use files::{Files, text};
pub use listing::is_litter;
pub use store::unpack;
use twinsor_core::diagnostic::Result;

/// The package `twinsor_oracle`.
pub fn oracle() -> Result<Files> {
    Files::shipped("oracle", "twinsor_oracle")
}

/// The package `twinsor_import`.
pub fn importers() -> Result<Files> {
    Files::shipped("oracle", "twinsor_import")
}

/// The package `twinsor_port`, and the oracle's, which it imports.
pub fn port() -> Result<Files> {
    let mut files = oracle()?;
    files.0.extend(Files::shipped("oracle", "twinsor_port")?.0);
    Ok(files)
}

/// The package `twinsor_setup`, with the one module of the oracle that it needs.
pub fn setup() -> Result<Files> {
    let mut files = Files::shipped("oracle", "twinsor_oracle/driver.py")?;
    files.0.extend(Files::shipped("oracle", "twinsor_oracle/__init__.py")?.0);
    files.0.extend(Files::shipped("oracle", "twinsor_setup")?.0);
    files.0.sort();
    Ok(files)
}

/// The package `twinsor_runner`.
pub fn sdk() -> Result<Files> {
    Files::shipped("sdk/python", "twinsor_runner")
}

/// The script that starts a runner, in the files of `library_runner`.
pub const RUNNER_SCRIPT: &str = "runner.py";

/// The package of the runner in `runners/FOLDER`, with all of ours that it imports.
pub fn library_runner(folder: &str) -> Result<Files> {
    let package = format!("twinsor_{folder}");
    let mut files = Files::shipped(&format!("runners/{folder}"), &package)?;
    files.0.extend(Files::shipped("runners/shared", "twinsor_shared")?.0);
    files.0.extend(sdk()?.0);
    let script = format!("from {package}.__main__ import main\n\nmain()\n");
    files.0.push((RUNNER_SCRIPT.into(), script.into()));
    files.0.sort();
    Ok(files)
}

/// The case files, and the data files beside them.
pub fn suite() -> Result<Files> {
    Files::shipped("cases", "")
}
