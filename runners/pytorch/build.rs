//! Embeds the Python half, and records which Python the binary is linked to.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    pyo3_build_config::add_libpython_rpath_link_args();
    let python = pyo3_build_config::get();
    let version = python.version();
    println!("cargo::rustc-env=LINKED_PYTHON={}", python.executable().unwrap_or("python3"));
    println!("cargo::rustc-env=LINKED_TAG=cpython-{}{}", version.major, version.minor);

    println!("cargo::rerun-if-changed=python");
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("python");
    let mut sources = String::from("&[\n");
    for entry in walkdir::WalkDir::new(root.join("twinsor_oracle")).sort_by_file_name() {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "py") {
            writeln!(sources, "({:?}, include_str!({path:?})),", path.strip_prefix(&root)?)?;
        }
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("sources.rs"), sources + "]")?)
}
