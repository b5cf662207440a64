//! Compiles the files of shipped.txt into the binary, unless it is built for work in this checkout.

#[path = "src/install/listing.rs"]
mod listing;

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

/// tools/setup/setup.py sets it to 1, since an edit of a case would else compile the harness again.
const FROM_CHECKOUT: &str = "TWINSOR_FROM_CHECKOUT";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed={FROM_CHECKOUT}");
    let engine = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let root = engine.ancestors().nth(2).ok_or("the harness lies in the repository")?;
    let is_embedded = env::var_os("CARGO_FEATURE_EMBEDDED").is_some();
    let origin = if !is_embedded && env::var(FROM_CHECKOUT).is_ok_and(|value| value == "1") {
        format!("Origin::Checkout({root:?})")
    } else {
        let mut files = String::new();
        for part in listing::shipped() {
            println!("cargo::rerun-if-changed={}", root.join(part).display());
            for path in listing::files(&root.join(part))? {
                writeln!(files, "({:?}, include_bytes!({path:?})),", path.strip_prefix(root)?)?;
            }
        }
        format!("Origin::Binary(&[\n{files}])")
    };
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("origin.rs"), origin)?)
}
