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
pub use folder::stem;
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
    Ok(Dump { adapter: adapter.name(), ..dump? })
}
