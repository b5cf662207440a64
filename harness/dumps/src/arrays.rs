//! npy, npz, safetensors and raw files.

use twinsor_core::arrays::{npy, npz, safetensors};
use twinsor_protocol::{DType, Kind};

use crate::adapter::NPY;
use crate::{Declared, Dump, Entry, Source};

pub fn npy(source: &Source) -> Result<Dump, String> {
    Ok(Dump::of_one(npy_entry(source)?))
}

pub fn npy_entry(source: &Source) -> Result<Entry, String> {
    Ok(match npy::locate(source.reader()?, source.length)? {
        Some(array) => Entry::located(source, array),
        None => Entry::of_array(source, npy::read(source.all()?)?),
    })
}

pub fn npz(source: &Source) -> Result<Dump, String> {
    let arrays = npz::read(&source.all()?)?.into_iter();
    let tensors = arrays.map(|(name, array)| (name, Entry::of_array(source, array))).collect();
    Ok(Dump { tensors, ..Dump::default() })
}

pub fn safetensors(source: &Source) -> Result<Dump, String> {
    let contents = safetensors::locate(source.reader()?, source.length)?;
    let arrays = contents.arrays.into_iter();
    let tensors = arrays.map(|(name, array)| (name, Entry::located(source, array))).collect();
    Ok(Dump { tensors, metadata: contents.metadata, ..Dump::default() })
}

pub fn bytes(source: &Source) -> Dump {
    let entry = Entry::plain(source, DType::U8, vec![source.length], 0..source.length);
    Dump::of_one(entry.declared("bytes".into()))
}

pub fn raw(source: &Source, declared: &Declared) -> Result<Dump, String> {
    let (dtype, length) = (declared.dtype, source.length);
    if source.head(NPY.len())? == NPY {
        // NumPy lacks bf16 and fp8, so they are saved as bare bytes or as integers.
        let entry = npy_entry(source)?;
        let is_integer = matches!(entry.dtype.kind(), Kind::Signed | Kind::Unsigned);
        let is_bits = dtype.numpy_name().is_none() && (is_integer || entry.stored == Entry::FP8);
        let viewed = is_bits.then(|| entry.clone().viewed_as(dtype)).flatten();
        return Ok(Dump { adapter: "npy", ..Dump::of_one(viewed.unwrap_or(entry)) });
    }
    let shape = (length % dtype.size() == 0).then(|| declared.shape_of(length / dtype.size()));
    let shape = shape.flatten().ok_or_else(|| {
        let size = dtype.size();
        format!("its {length} bytes do not make {declared}, at {size} bytes an element")
    })?;
    let mut entry = Entry::plain(source, dtype, shape, 0..length);
    entry.has_shape = declared.shape.is_some();
    Ok(Dump::of_one(entry))
}
