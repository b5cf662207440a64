//! `twinsor._native`: the harness as the Python package needs it. Tensors come as bytes, and
//! everything else as the JSON that the reports store. `twinsor/_native.pyi` has the types.

mod golden;
mod judge;
mod reports;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use twinsor_core::installation::{WHEEL, Wheel};

#[pymodule(name = "_native", gil_used = true)]
mod native {
    #[pymodule_export]
    use crate::golden::{Golden, safetensors};
    #[pymodule_export]
    use crate::judge::Judge;
    #[pymodule_export]
    use crate::reports::{explain, publish};
    #[pymodule_export]
    use crate::run_command;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

/// Runs the command line `words`, and gives its exit code.
#[pyfunction]
fn run_command(
    py: Python<'_>,
    words: Vec<OsString>,
    module: PathBuf,
    python: PathBuf,
    torch: Option<PathBuf>,
) -> u8 {
    let script = words.first().cloned().unwrap_or_default().into();
    WHEEL.get_or_init(|| Wheel { script, module, python, torch });
    let code = py.detach(|| twinsor_cli::run(words));
    (0..=u8::MAX).find(|number| ExitCode::from(*number) == code).unwrap_or(u8::MAX)
}

/// Without the colours that a terminal would get.
fn plain(text: impl ToString) -> String {
    console::strip_ansi_codes(&text.to_string()).trim_end().into()
}

fn invalid(cause: impl ToString) -> PyErr {
    PyValueError::new_err(plain(cause))
}
