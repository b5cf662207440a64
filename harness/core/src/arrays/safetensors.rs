//! safetensors files, which are also what the trees are made of.

use std::collections::HashMap;
use std::io::Read;

use indexmap::IndexMap;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorView};
use twinsor_protocol::{DType, Tensor, element_count};

use super::{Array, Located, Stored};
use crate::text::clipped;

/// The format has no complex128. Such a tensor is pairs of f64, under a name with this ending.
pub(super) const PAIRS: &str = "#complex128";

/// The format's own limit on a header, in bytes.
const MAX_HEADER: u64 = 100_000_000;

pub struct Contents<T = Array> {
    /// In the order of their data.
    pub arrays: IndexMap<String, T>,
    pub metadata: HashMap<String, String>,
}

pub fn read(bytes: &[u8]) -> Result<Contents, String> {
    let Contents { arrays, metadata } = locate(bytes, bytes.len())?;
    let read = |(name, array): (String, Located)| {
        let data = bytes[array.bytes.clone()].to_vec();
        (name, array.with(data))
    };
    Ok(Contents { arrays: arrays.into_iter().map(read).collect(), metadata })
}

/// Reads only the header of a file of `length` bytes.
pub fn locate(mut file: impl Read, length: usize) -> Result<Contents<Located>, String> {
    let mut claimed = [0; size_of::<u64>()];
    file.read_exact(&mut claimed).map_err(|_| "it is cut short")?;
    let size = u64::from_le_bytes(claimed);
    if size > MAX_HEADER.min(length.saturating_sub(claimed.len()) as u64) {
        return Err("its header claims to be longer than the file".into());
    }
    let mut header = vec![0; size as usize];
    file.read_exact(&mut header).map_err(|cause| cause.to_string())?;
    let table: Metadata = serde_json::from_slice(&header).map_err(|error| {
        format!("it is not a valid safetensors file: {}", clipped(&error.to_string(), 200))
    })?;
    let start = claimed.len() + header.len();
    if table.data_len() != length - start {
        return Err("its header and its length disagree; it may be cut short".into());
    }
    let mut infos: Vec<_> = table.tensors().into_iter().collect();
    infos.sort_by(|(a, left), (b, right)| (left.data_offsets, a).cmp(&(right.data_offsets, b)));
    if let Some((name, _)) = infos.iter().find(|(_, info)| element_count(&info.shape).is_none()) {
        return Err(format!("`{name}` claims more elements than any file holds"));
    }
    let arrays = infos.into_iter().map(|(mut name, info)| {
        let data = start + info.data_offsets.0..start + info.data_offsets.1;
        let (size, mut shape) = (info.dtype.bitsize() / 8, info.shape.clone());
        let stored = match (DType::from_safetensors(&info.dtype.to_string()), info.dtype) {
            (_, Dtype::F64) if name.ends_with(PAIRS) && shape.last() == Some(&2) => {
                name.truncate(name.len() - PAIRS.len());
                shape.pop();
                Stored::Plain(DType::Complex128)
            }
            (Some(dtype), _) => Stored::Plain(dtype),
            (_, dtype) if size > 0 => {
                Stored::Opaque { name: dtype.to_string().to_lowercase(), size }
            }
            (_, dtype) => {
                // Several elements share a byte, so only the bytes have a shape.
                let name =
                    format!("{}{:?}", dtype.to_string().to_lowercase(), std::mem::take(&mut shape));
                Stored::Opaque { name, size: data.len() }
            }
        };
        (name, Located::new(stored, shape, data))
    });
    Ok(Contents {
        arrays: arrays.collect(),
        metadata: table.metadata().clone().unwrap_or_default(),
    })
}

/// A file with one entry of metadata, so that its bytes depend on its contents alone.
pub fn write<'a>(
    tensors: impl IntoIterator<Item = (&'a String, &'a Tensor)>,
    (key, value): (&str, String),
) -> Result<Vec<u8>, String> {
    let view = |(name, tensor): (&'a String, &'a Tensor)| {
        let (name, dtype, shape) = stored_form(name, tensor.dtype, &tensor.shape)?;
        let view = TensorView::new(dtype, shape, &tensor.data);
        Ok((name, view.map_err(|error| error.to_string())?))
    };
    let views = tensors.into_iter().map(view).collect::<Result<Vec<_>, String>>()?;
    safetensors::serialize(views, Some([(key.into(), value)].into()))
        .map_err(|error| error.to_string())
}

/// The name, dtype and shape that a tensor has in a file.
pub(super) fn stored_form(
    name: &str,
    dtype: DType,
    shape: &[usize],
) -> Result<(String, Dtype, Vec<usize>), String> {
    let (name, dtype, shape) = match dtype {
        DType::Complex128 => (format!("{name}{PAIRS}"), DType::F64, [shape, &[2]].concat()),
        dtype => (name.into(), dtype, shape.to_vec()),
    };
    let stored = serde_json::from_value(dtype.safetensors_name().into());
    Ok((name, stored.map_err(|_| format!("safetensors has no {dtype}"))?, shape))
}
