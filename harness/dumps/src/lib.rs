//! Reads the tensors that other programs have saved or printed.
//!
//! [`open`] reads only what says where the tensors are, and [`Entry::load`] one tensor. No size that
//! a file claims is trusted, and nothing in a file is run.

mod adapter;
mod arrays;
mod dump;
mod folder;
mod gguf;
mod onnx;
mod polygraphy;
pub mod printed;
pub mod shards;
mod source;
mod torch;

use std::path::Path;

pub use adapter::{Adapter, Declared};
pub use dump::{Dump, Entry};
pub use folder::{known_stem, stem};
pub use printed::Digits;
use source::Source;
pub use source::unreadable;

/// What the user has said about files.
pub trait Choices {
    fn adapter(&self, file: &Path) -> Option<&Adapter>;
    fn is_ignored(&self, file: &Path) -> bool;
}

/// The tensors of a file, of the set of shards that it belongs to, or of all files in a folder. An
/// error names the file and the cause.
pub fn open(path: &Path, choices: &impl Choices) -> Result<Dump, String> {
    if path.is_dir() {
        return folder::open(path, choices);
    }
    shards::open(path, choices.adapter(path.file_name().unwrap_or_default().as_ref()))
}

/// One file alone, even if it is a shard.
pub fn open_file(path: &Path, chosen: Option<&Adapter>) -> Result<Dump, String> {
    let source = Source::open(path)?;
    let unknown = "it is in no known format of tensors; declare a raw file with \
                   --adapter 'PATTERN=f32[2,3]'";
    let adapter = Adapter::of(path, chosen).ok_or_else(|| source.unreadable(unknown))?;
    read(&source, &adapter).map_err(|cause| source.unreadable(cause))
}

/// The same for bytes in memory. The error is only the cause.
pub fn from_bytes(bytes: Vec<u8>, adapter: &Adapter) -> Result<Dump, String> {
    read(&Source::of_bytes(Path::new(""), bytes), adapter)
}

fn read(source: &Source, adapter: &Adapter) -> Result<Dump, String> {
    let dump = match adapter {
        Adapter::Raw(declared) => arrays::raw(source, declared),
        Adapter::Named("bytes") => Ok(arrays::bytes(source)),
        Adapter::Named("npy") => arrays::npy(source),
        Adapter::Named("npz") => arrays::npz(source),
        Adapter::Named("safetensors") => arrays::safetensors(source),
        Adapter::Named("torch") => torch::read(source),
        Adapter::Named("gguf") => gguf::read(source),
        Adapter::Named("onnx") => onnx::read(source),
        Adapter::Named("polygraphy") => polygraphy::read(source),
        Adapter::Named(name @ ("text" | "csv" | "json")) => printed::read(source, *name != "json"),
        Adapter::Named(name) => Err(format!("a {name} file holds no tensors")),
    };
    dump.map(
        |dump| {
            if dump.adapter.is_empty() { Dump { adapter: adapter.name(), ..dump } } else { dump }
        },
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    use super::*;

    /// The fuzzer's samples that are dumps. Each names its adapter in its first line.
    fn samples() -> Vec<(Adapter, Vec<u8>)> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/accepted");
        let mut paths = Vec::from_iter(folder.read_dir().unwrap().map(|own| own.unwrap().path()));
        paths.sort();
        let sample = |path| {
            let bytes = std::fs::read(path).unwrap();
            let (kind, rest) = bytes.split_at(1 + bytes.iter().position(|byte| *byte == b'\n')?);
            Some((Adapter::parse(str::from_utf8(kind).ok()?).ok()?, rest.to_vec()))
        };
        paths.iter().filter_map(sample).collect()
    }

    /// What is written over a file: any byte, or one that makes a size huge or nests.
    fn patch() -> impl Strategy<Value = Vec<u8>> {
        let odd: Vec<&[u8]> = vec![
            &[0xff; 8],
            &[0xff, 0xff, 0xff, 0x7f],
            &[0; 4],
            b"[",
            b"]",
            b")",
            b"9",
            "é".as_bytes(),
        ];
        prop_oneof![any::<u8>().prop_map(|byte| vec![byte]), select(odd).prop_map(Vec::from)]
    }

    proptest! {
        #![proptest_config(twinsor_core::seeded!())]

        #[test]
        fn a_damaged_file_is_refused_or_loads_whole(
            patches in prop::collection::vec((any::<Index>(), patch()), 1..4),
            cut in prop::option::weighted(0.1, any::<Index>()),
        ) {
            static SAMPLES: std::sync::LazyLock<Vec<(Adapter, Vec<u8>)>> = std::sync::LazyLock::new(samples);
            prop_assert!(SAMPLES.len() > 8);
            for (adapter, mut bytes) in SAMPLES.clone() {
                for (at, patch) in &patches {
                    let at = at.index(bytes.len());
                    bytes[at..].iter_mut().zip(patch).for_each(|(old, new)| *old = *new);
                }
                bytes.truncate(cut.map_or(bytes.len(), |at| at.index(bytes.len())));
                let dump = from_bytes(bytes, &adapter).unwrap_or_default();
                for tensor in dump.tensors.values().flat_map(Entry::load) {
                    let count: usize = tensor.shape.iter().product();
                    prop_assert_eq!(tensor.data.len(), count * tensor.dtype.size());
                }
            }
        }
    }
}
