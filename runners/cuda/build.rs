//! Lists the files under `kernels/` once for NVRTC and once for the host's C++ compiler, so that a
//! new kernel cannot be missing from either.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=kernels");
    println!("cargo::rerun-if-changed=sim");
    let out = PathBuf::from(env::var("OUT_DIR")?);

    let mut names = Vec::new();
    for entry in fs::read_dir("kernels")? {
        let file = entry?.file_name().to_string_lossy().into_owned();
        names.extend(file.strip_suffix(".cu").map(String::from));
    }
    names.sort();

    let mut sources = String::from("&[\n");
    let mut header = String::from("#include \"common.cuh\"\n");
    for name in &names {
        let path = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/kernels/{name}.cu\")");
        writeln!(sources, "(\"{name}\", include_str!({path})),")?;
        writeln!(header, "#include \"{name}.cu\"")?;
    }
    writeln!(header, "#define KERNELS(X) X({})", names.join(") X("))?;
    fs::write(out.join("kernels.rs"), sources + "]")?;
    fs::write(out.join("kernels.h"), header)?;

    cc::Build::new()
        .cpp(true)
        .cpp_link_stdlib(None)
        .std("c++17")
        .flags(["-fno-exceptions", "-Wno-unused-parameter"])
        .includes([out, "kernels".into()])
        .file("sim/sim.cpp")
        .try_compile("twinsor_sim")?;
    Ok(())
}
