//! The oracle: the package `twinsor_oracle`, run by an embedded Python.

use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;
use std::process::ExitCode;

use pyo3::ffi;
use pyo3::prelude::*;

/// Each file's path and text, in the order of their paths.
const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));

const IMPORTER: &CStr = ffi::c_str!(include_str!("importer.py"));

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|flag| flag == "--describe") {
        // Lets the harness tell, without starting Python, whether its goldens came from these
        // sources and whether this binary can load the PyTorch that it found.
        let mut digest = blake3::Hasher::new();
        for (_, text) in SOURCES {
            digest.update(text.as_bytes());
        }
        println!("{} {}", digest.finalize(), env!("LINKED_TAG"));
        return ExitCode::SUCCESS;
    }
    initialize(&CString::new(env!("LINKED_PYTHON")).expect("a path holds no NUL"));
    Python::attach(|py| {
        let importer = PyModule::from_code(py, IMPORTER, c"importer.py", c"twinsor_importer");
        match importer.and_then(|module| module.call_method1("run", (SOURCES.to_vec(),))) {
            Ok(_) => ExitCode::SUCCESS,
            Err(error) => {
                error.display(py);
                ExitCode::FAILURE
            }
        }
    })
}

/// Starts Python as `executable` would start, so that it finds that one's standard library and
/// virtual environment, rather than those of whichever `python3` is on PATH.
fn initialize(executable: &CStr) {
    let mut config = MaybeUninit::<ffi::PyConfig>::uninit();
    let config = config.as_mut_ptr();
    // SAFETY: this is CPython's documented start-up sequence, run once before any other call into
    // it. The first call initialises `config`.
    unsafe {
        let check = |status: ffi::PyStatus| {
            if ffi::PyStatus_Exception(status) != 0 {
                ffi::Py_ExitStatusException(status);
            }
        };
        ffi::PyConfig_InitPythonConfig(config);
        let name = &raw mut (*config).program_name;
        check(ffi::PyConfig_SetBytesString(config, name, executable.as_ptr()));
        check(ffi::Py_InitializeFromConfig(config));
        ffi::PyConfig_Clear(config);
        ffi::PyEval_SaveThread();
    }
}
