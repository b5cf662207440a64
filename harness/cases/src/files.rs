//! The data files that one case file names.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use twinsor_core::arrays::{Array, OnDisk, TensorFile, npy, safetensors};
use twinsor_core::case::MAX_PAYLOAD_BYTES;
use twinsor_core::diagnostic::{Diagnostic, Result, suggest};
use twinsor_core::document::Node;

/// A gibibyte of f32, which is held several times over while a case runs.
pub const MAX_ELEMENTS: usize = 1 << 28;

/// The tensors of a file with more bytes are read only when they are needed.
const LARGE_FILE: u64 = 1 << 24;

/// Each is read once, however many inputs come from it, as all of a model's weights do.
pub struct Files<'a> {
    /// Where the case file lies.
    pub folder: &'a Path,
    read: HashMap<PathBuf, Contents>,
    large: HashMap<PathBuf, Option<TensorFile>>,
}

enum Contents {
    One(Array),
    Named(IndexMap<String, Array>),
}

impl<'a> Files<'a> {
    pub fn beside(case_file: &'a Path) -> Self {
        let folder = case_file.parent().unwrap_or(Path::new(""));
        Self { folder, read: HashMap::new(), large: HashMap::new() }
    }

    /// The tensor `key`, if it lies in a large safetensors file. [`Self::tensor`] has the errors.
    pub fn on_disk(&mut self, file: &Node, key: &Node) -> Option<OnDisk> {
        let open = |path: &PathBuf| {
            path.metadata().ok().filter(|facts| facts.is_file() && facts.len() > LARGE_FILE)?;
            TensorFile::open(path).ok()
        };
        let opened = self.large.entry(self.folder.join(file.as_str()?)).or_insert_with_key(open);
        opened.as_ref()?.tensors.get(key.as_str()?).cloned()
    }

    /// Those of the file that `file` names.
    pub fn bytes(&self, file: &Node) -> Result<Vec<u8>> {
        let path = self.folder.join(file.str()?);
        let read = path.metadata().and_then(|facts| match facts.len() {
            _ if !facts.is_file() => Err(io::Error::other("it is not a regular file")),
            ..=MAX_PAYLOAD_BYTES => std::fs::read(&path),
            _ => Err(io::Error::other(format!("it is longer than {MAX_PAYLOAD_BYTES} bytes"))),
        });
        read.map_err(|cause| {
            let error = Diagnostic::io("read", &path, cause).at(&file.span);
            error.help("the path starts from the case file's folder")
        })
    }

    /// The tensor `key` of the npy or safetensors file that `node` names.
    pub fn tensor(&mut self, node: &Node, key: Option<&Node>) -> Result<twinsor_protocol::Tensor> {
        let path = self.folder.join(node.str()?);
        let fail = |cause: String| Diagnostic::io("read", &path, cause).at(&node.span);
        if !self.read.contains_key(&path) {
            let bytes = self.bytes(node)?;
            let is_npy = path.extension().is_some_and(|ending| ending == "npy");
            let contents = if is_npy || bytes.starts_with(b"\x93NUMPY") {
                Contents::One(npy::read(bytes).map_err(fail)?)
            } else {
                let help = "inputs come from npy, safetensors or CSV files";
                let read = safetensors::read(&bytes).map_err(|cause| fail(cause).help(help));
                Contents::Named(read?.arrays)
            };
            self.read.insert(path.clone(), contents);
        }
        let array = match (&self.read[&path], key) {
            (Contents::One(array), None) => array,
            (Contents::One(_), Some(key)) => {
                return Err(key.span.error("an npy file holds one array").help("remove `key`"));
            }
            (Contents::Named(arrays), _) => {
                let only = arrays.keys().next().filter(|_| arrays.len() == 1).map(String::as_str);
                let name = key.map(Node::str).transpose()?.or(only).unwrap_or_default();
                arrays.get(name).ok_or_else(|| {
                    let message =
                        format!("`key` must name one of the {} tensors in this file", arrays.len());
                    (key.unwrap_or(node).span.error(message))
                        .help(suggest(name, arrays.keys().map(String::as_str)))
                })?
            }
        };
        array.clone().into_plain().map_err(fail)
    }
}
