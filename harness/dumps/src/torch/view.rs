//! A tensor as PyTorch has it: a view of a storage, with strides and an offset.

use std::ops::Range;

use twinsor_core::arrays::npz::most_unpacked;
use twinsor_protocol::{DType, Input, contiguous_strides, element_count};

use super::pickle::{Id, Node, Pickle};
use crate::{Entry, Source};

#[derive(Clone)]
pub struct Storage {
    pub source: Source,
    pub bytes: Range<usize>,
    pub checksum: Option<u32>,
}

/// How a pickle refers to a storage.
pub struct StorageId<'a> {
    pub key: &'a str,
    pub dtype: DType,
}

/// `strides` and `offset` count elements.
pub struct View {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    pub offset: usize,
    pub is_big_endian: bool,
    /// PyTorch only notes these two, and applies them when the tensor is used.
    pub is_conjugated: bool,
    pub is_negated: bool,
}

impl Storage {
    pub fn of_bytes(source: &Source, bytes: Vec<u8>) -> Self {
        Self { bytes: 0..bytes.len(), source: source.part(bytes), checksum: None }
    }

    pub fn all(&self) -> Result<Vec<u8>, String> {
        self.read(0..self.bytes.len())
    }

    fn read(&self, part: Range<usize>) -> Result<Vec<u8>, String> {
        let bytes = self.source.read(self.bytes.start + part.start..self.bytes.start + part.end)?;
        match self.checksum.filter(|_| part.len() == self.bytes.len()) {
            Some(sum) if sum != crc32fast::hash(&bytes) => {
                Err("it is damaged: a checksum does not match its data".into())
            }
            _ => Ok(bytes),
        }
    }
}

impl<'a> StorageId<'a> {
    pub fn read(pickle: &'a Pickle, id: Id) -> Result<Self, String> {
        let damaged = "its storage is damaged";
        let Node::Persistent(id) = pickle.nodes[id] else { return Err(damaged.into()) };
        let [_, class, key, _device, _count, rest @ ..] = pickle.list(id).ok_or(damaged)? else {
            return Err(damaged.into());
        };
        if rest.iter().any(|view| !matches!(pickle.nodes[*view], Node::None)) {
            return Err("its storage is a view, from before PyTorch 0.4; save it again".into());
        }
        let class = pickle.text(*class).ok_or(damaged)?;
        let kind = class.rsplit('.').next().and_then(|name| name.strip_suffix("Storage"));
        let dtype = match kind.unwrap_or_default() {
            "Untyped" | "_Untyped" | "Byte" => Some(DType::U8),
            "Char" => Some(DType::I8),
            "ComplexFloat" => Some(DType::Complex64),
            "ComplexDouble" => Some(DType::Complex128),
            kind => DType::parse(kind),
        };
        let dtype = dtype.ok_or_else(|| format!("a `{class}` is not supported; cast it first"))?;
        Ok(Self { key: pickle.text(*key).ok_or(damaged)?, dtype })
    }
}

impl View {
    pub fn contiguous(dtype: DType, shape: Vec<usize>) -> Result<Self, String> {
        element_count(&shape).ok_or("it claims more elements than any file holds")?;
        let (strides, [is_big_endian, is_conjugated, is_negated]) =
            (contiguous_strides(&shape), [false; 3]);
        Ok(Self { dtype, shape, strides, offset: 0, is_big_endian, is_conjugated, is_negated })
    }

    /// The bytes of the storage from its first element to its last.
    fn span(&self) -> Option<Range<usize>> {
        (self.shape.len() == self.strides.len()).then_some(())?;
        if self.shape.contains(&0) {
            return Some(0..0);
        }
        let reach = |last: usize, (length, stride): (&usize, &usize)| {
            last.checked_add((length - 1).checked_mul(*stride)?)
        };
        let last = self.shape.iter().zip(&self.strides).try_fold(self.offset, reach)?;
        let end = last.checked_add(1)?.checked_mul(self.dtype.size())?;
        Some(self.offset * self.dtype.size()..end)
    }

    pub fn entry(self, storage: Storage) -> Result<Entry, String> {
        let (dtype, shape, held) = (self.dtype, self.shape.clone(), storage.bytes.len());
        let span = self.span().filter(|span| span.end <= held).ok_or_else(|| {
            format!(
                "it claims to be {dtype}{shape:?}, and reaches past its storage of {held} bytes"
            )
        })?;
        let size = element_count(&shape).and_then(|count| count.checked_mul(dtype.size()));
        if size.is_none_or(|size| size as u64 > most_unpacked(span.len())) {
            let held = span.len();
            return Err(format!("it expands {held} bytes to {dtype}{shape:?}; save it unexpanded"));
        }
        if self.is_negated && dtype.format().is_none() {
            return Err("it is a lazy negation; save its resolve_neg()".into());
        }
        let source = storage.source.clone();
        Ok(Entry::encoded(&source, dtype, shape, move |_| {
            Ok(self.elements(storage.read(span.clone())?))
        }))
    }

    fn elements(&self, mut data: Vec<u8>) -> Vec<u8> {
        let (dtype, shape, strides) = (self.dtype, self.shape.clone(), self.strides.clone());
        if strides != contiguous_strides(&shape) {
            let view =
                Input { name: String::new(), dtype, shape, strides, offset: 0, storage: data };
            data = view.contiguous().data;
        }
        if self.is_big_endian || self.is_negated || self.is_conjugated {
            for (at, part) in data.chunks_exact_mut(dtype.real().size()).enumerate() {
                if self.is_big_endian {
                    part.reverse();
                }
                let is_conjugated = self.is_conjugated && dtype.is_complex() && at % 2 == 1;
                part[part.len() - 1] ^= u8::from(self.is_negated != is_conjugated) << 7;
            }
        }
        data
    }
}
