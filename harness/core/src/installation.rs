//! Where this Twinsor lies. The wheel's command is a script, so its process is Python's.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, io};

#[derive(Clone)]
pub struct Wheel {
    pub script: PathBuf,
    /// The extension module that holds the harness.
    pub module: PathBuf,
    pub python: PathBuf,
    /// The folder of the `torch` that this Python imports.
    pub torch: Option<PathBuf>,
}

/// The wheel's command sets it before it does anything else.
pub static WHEEL: OnceLock<Wheel> = OnceLock::new();

/// What the user types to run it again.
pub fn command() -> OsString {
    let script = WHEEL.get().map(|wheel| wheel.script.clone().into());
    script.or_else(|| env::args_os().next()).unwrap_or("twinsor".into())
}

/// The file that was started.
pub fn executable() -> io::Result<PathBuf> {
    WHEEL.get().map_or_else(env::current_exe, |wheel| wheel.script.canonicalize())
}

/// The file that changes with each build.
pub fn code() -> io::Result<PathBuf> {
    WHEEL.get().map_or_else(env::current_exe, |wheel| Ok(wheel.module.clone()))
}
