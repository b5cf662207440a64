//! What a file holds, whatever its format.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use twinsor_core::arrays::{Array, Located};
use twinsor_protocol::{DType, Tensor, element_count};

use crate::{Digits, Source};

#[derive(Clone, Default)]
pub struct Dump {
    /// In the file's own order. A tensor that is all of its file has an empty name.
    pub tensors: IndexMap<String, Entry>,
    /// The data that is no tensor, as text: GGUF's settings, or the strings in a dict.
    pub values: IndexMap<String, String>,
    /// What a safetensors file says about itself.
    pub metadata: HashMap<String, String>,
    /// The files of a folder that hold no tensors.
    pub skipped: Vec<PathBuf>,
    /// The name of the adapter that read it, or the first of a folder's files.
    pub adapter: &'static str,
}

/// One tensor, which may not be read yet.
#[derive(Clone)]
pub struct Entry {
    /// The type in the file's own words: a dtype's name, `Q8_0`, [`Self::TEXT`] or [`Self::FP8`].
    pub stored: String,
    /// That of the loaded tensor, which is f32 for a quantised one.
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// If not, the file gives only an order of elements, and any shape of as many will do.
    pub has_shape: bool,
    /// For printed numbers that were rounded.
    pub digits: Option<Digits>,
    is_numeric: bool,
    /// Whether its writer may have left out leading axes of size 1.
    pub(crate) is_trimmed: bool,
    source: Source,
    data: Data,
}

type Decode = dyn Fn(&Source) -> Result<Vec<u8>, String> + Send + Sync;

#[derive(Clone)]
enum Data {
    Plain(Range<usize>),
    Encoded(Arc<Decode>),
}

impl Dump {
    pub(crate) fn of_one(entry: Entry) -> Self {
        Self { tensors: [(String::new(), entry)].into(), ..Self::default() }
    }

    /// Its tensor, if it has just one.
    pub fn only(&self) -> Option<&Entry> {
        self.tensors.values().next().filter(|_| self.tensors.len() == 1)
    }

    pub(crate) fn add(&mut self, name: String, entry: Entry) -> Result<(), String> {
        let twice = format!("it holds `{name}` twice");
        self.tensors.insert(name, entry).map_or(Ok(()), |_| Err(twice))
    }
}

/// The name of what lies under `key` in the dict or list `outer`.
pub(crate) fn joined(outer: &str, key: impl std::fmt::Display) -> String {
    if outer.is_empty() { key.to_string() } else { format!("{outer}.{key}") }
}

impl Entry {
    /// Printed numbers that name no dtype.
    pub const TEXT: &str = "text";

    /// npy does not say which fp8 it holds. It is loaded as the commonest, `float8_e4m3fn`.
    pub const FP8: &str = "V1";

    /// Row-major, little-endian elements at `bytes`.
    pub(crate) fn plain(
        source: &Source,
        dtype: DType,
        shape: Vec<usize>,
        bytes: Range<usize>,
    ) -> Self {
        Self {
            stored: dtype.name().into(),
            dtype,
            shape,
            has_shape: true,
            digits: None,
            is_numeric: true,
            is_trimmed: false,
            source: source.clone(),
            data: Data::Plain(bytes),
        }
    }

    /// `decode` gives such elements.
    pub(crate) fn encoded(
        source: &Source,
        dtype: DType,
        shape: Vec<usize>,
        decode: impl Fn(&Source) -> Result<Vec<u8>, String> + Send + Sync + 'static,
    ) -> Self {
        Self { data: Data::Encoded(Arc::new(decode)), ..Self::plain(source, dtype, shape, 0..0) }
    }

    pub(crate) fn of_tensor(source: &Source, Tensor { dtype, shape, data }: Tensor) -> Self {
        let bytes = 0..data.len();
        Self::plain(&source.part(data), dtype, shape, bytes)
    }

    pub(crate) fn of_array(source: &Source, Array { declared, tensor }: Array) -> Self {
        Self::of_tensor(source, tensor).declared(declared)
    }

    pub(crate) fn located(source: &Source, array: Located) -> Self {
        Self::plain(source, array.dtype, array.shape, array.bytes).declared(array.declared)
    }

    /// Elements of a type that is no dtype are bytes along a last axis.
    pub(crate) fn declared(mut self, stored: String) -> Self {
        if stored == Self::FP8 {
            self.shape.pop();
            self.dtype = DType::F8E4M3FN;
        } else {
            self.is_numeric = stored == self.dtype.name();
        }
        Self { stored, ..self }
    }

    pub(crate) fn stored_as(self, stored: impl Into<String>) -> Self {
        Self { stored: stored.into(), ..self }
    }

    /// The same bytes as elements of another dtype of the same size.
    pub fn viewed_as(mut self, dtype: DType) -> Option<Self> {
        if !self.is_numeric {
            (self.shape.pop() == Some(dtype.size())).then_some(())?;
        } else if self.dtype.size() != dtype.size() {
            return None;
        }
        Some(Self { stored: dtype.name().into(), dtype, is_numeric: true, ..self })
    }

    /// If not, it loads as the bytes of each element along a last axis.
    pub fn is_numeric(&self) -> bool {
        self.is_numeric
    }

    /// Takes `shape`, if what its file says leaves room for that.
    pub fn adopt_shape(&mut self, shape: &[usize]) {
        let is_leading = |axes: &[usize]| self.is_trimmed && axes.iter().all(|size| *size == 1);
        let is_open = !self.has_shape && element_count(shape) == element_count(&self.shape);
        if is_open || shape.strip_suffix(&self.shape[..]).is_some_and(is_leading) {
            self.shape = shape.into();
        }
    }

    pub fn file(&self) -> &Path {
        &self.source.path
    }

    /// An error names the file and the cause.
    pub fn load(&self) -> Result<Tensor, String> {
        let data = match &self.data {
            Data::Plain(bytes) => self.source.read(bytes.clone()),
            Data::Encoded(decode) => decode(&self.source),
        };
        let data = data.map_err(|cause| self.source.unreadable(cause))?;
        Ok(Tensor { dtype: self.dtype, shape: self.shape.clone(), data })
    }

    /// Where in its file the elements lie as `load` gives them, if they do.
    pub fn place(&self) -> Option<Range<usize>> {
        match &self.data {
            Data::Plain(bytes) if self.source.is_file() => Some(bytes.clone()),
            _ => None,
        }
    }
}
