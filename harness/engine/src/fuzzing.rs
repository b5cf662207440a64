//! The parsers behind one entry, for cargo-fuzz and for the tests that keep what it has found.

use std::path::Path;

use twinsor_cases as cases;
use twinsor_cases::Sweeps;
use twinsor_core::diagnostic::Diagnostics;
use twinsor_core::golden::Golden;
use twinsor_core::outcome::Verdict;
use twinsor_core::program::Program;
use twinsor_dumps::{Adapter, Entry};
use twinsor_protocol::Tensor;

use crate::compare::Trees;
use crate::compare::port::map;
use crate::project::Config;
use crate::run::parse_header;

/// Larger cases are only loaded, since making their inputs would be most of the work.
const SMALL_INPUT: usize = 4096;

/// The first line of `sample` names a kind of file or message, and the rest is one. Returns whether
/// that was accepted; no bytes may panic, hang or exhaust the memory.
pub fn parse(sample: &[u8]) -> bool {
    let mut parts = sample.splitn(2, |byte| *byte == b'\n');
    let kind = str::from_utf8(parts.next().unwrap_or_default()).unwrap_or_default();
    let bytes = parts.next().unwrap_or_default();
    match kind {
        "npy" | "npz" | "safetensors" | "torch" | "gguf" | "onnx" | "polygraphy" | "text" => {
            let adapter = Adapter::parse(kind).expect("these are adapters");
            twinsor_dumps::from_bytes(bytes.into(), &adapter)
                .is_ok_and(|dump| dump.tensors.values().all(is_whole))
        }
        "golden" => Golden::from_bytes(bytes).is_ok(),
        "reply" => parse_header(bytes, 1).is_ok(),
        "table" => twinsor_table::Table::parse(bytes, 0).is_ok(),
        "case.toml" | "case.json" | "config" | "expected" | "map" | "dump.txt" | "dump.csv"
        | "dump.json" => {
            let folder = tempfile::tempdir().expect("there is a folder for temporary files");
            let path = folder.path().join(kind);
            std::fs::write(&path, bytes).expect("it has room");
            let mut errors = Diagnostics::default();
            read(kind, &path, &mut errors);
            let is_accepted = !errors.has_errors();
            assert!(is_accepted || !errors.to_string().is_empty());
            is_accepted
        }
        _ => false,
    }
}

/// Whether it loads. Larger ones are expanded views, which take long and show nothing more.
fn is_whole(entry: &Entry) -> bool {
    let count: usize = entry.shape.iter().product();
    let check = |tensor: &Tensor| assert_eq!(tensor.data.len(), count * tensor.dtype.size());
    count > 1 << 20 || entry.load().inspect(check).is_ok()
}

fn read(kind: &str, path: &Path, to: &mut Diagnostics) {
    match kind {
        "config" => drop(Config::read(Some(path), to)),
        "expected" => drop(crate::project::read_expectations(path, to)),
        "map" => drop(map::read(path, to)),
        "case.toml" | "case.json" => {
            let folder = path.parent().unwrap_or(path);
            let (folders, sweeps) = (cases::Folders::new(folder, folder), Sweeps::new(None, to));
            for case in cases::load(&folders, &sweeps, &Default::default(), to).iter().take(2) {
                if case.inputs.iter().all(|one| one.shape.iter().product::<usize>() < SMALL_INPUT) {
                    let program = Program::unresolved(case).resolve(case, &[]);
                    // This panics if a view leaves its storage.
                    program.inputs.iter().for_each(|input| drop(input.contiguous()));
                }
            }
        }
        _ => {
            let (golden, current) = (path.into(), path.into());
            let trees = Trees {
                golden,
                current,
                paths: Default::default(),
                overrides: vec![],
                images: None,
            };
            let outcome = trees.compare(&trees.whole()).outcome;
            assert_ne!(outcome.verdict, Verdict::Different, "a file differs from itself");
            if outcome.failed {
                to.push(twinsor_core::diagnostic::Diagnostic::new(outcome.message));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kept_samples_are_accepted_or_refused_as_their_folders_say() {
        for (folder, is_valid) in [("accepted", true), ("refused", false)] {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz").join(folder);
            for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                assert_eq!(parse(&std::fs::read(&path).unwrap()), is_valid, "{}", path.display());
            }
        }
    }
}
