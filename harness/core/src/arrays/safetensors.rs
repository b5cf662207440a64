//! safetensors files, which are also what the trees are made of.

use std::collections::HashMap;

use indexmap::IndexMap;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use twinsor_protocol::{DType, Tensor};

use super::{Array, Stored};

/// The format has no complex128. Such a tensor is pairs of f64, under a name with this ending.
const PAIRS: &str = "#complex128";

pub struct Contents {
    /// In the order of their data.
    pub arrays: IndexMap<String, Array>,
    pub metadata: HashMap<String, String>,
}

pub fn read(bytes: &[u8]) -> Result<Contents, String> {
    let (header, table) = SafeTensors::read_metadata(bytes).map_err(|error| match error {
        SafeTensorError::HeaderTooSmall => "it is cut short".into(),
        SafeTensorError::HeaderTooLarge | SafeTensorError::InvalidHeaderLength => {
            "its header claims to be longer than the file".into()
        }
        SafeTensorError::MetadataIncompleteBuffer => {
            "its header and its length disagree; it may be cut short".into()
        }
        error => format!("it is not a valid safetensors file: {error}"),
    })?;
    let data = &bytes[size_of::<u64>() + header..];
    let mut infos: Vec<_> = table.tensors().into_iter().collect();
    infos.sort_by(|(a, left), (b, right)| (left.data_offsets, a).cmp(&(right.data_offsets, b)));
    let arrays = infos.into_iter().map(|(mut name, info)| {
        let data = data[info.data_offsets.0..info.data_offsets.1].to_vec();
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
        (name, Array::new(stored, shape, data))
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
        let (name, dtype, shape) = match tensor.dtype {
            DType::Complex128 => {
                (format!("{name}{PAIRS}"), DType::F64, [&tensor.shape[..], &[2]].concat())
            }
            dtype => (name.clone(), dtype, tensor.shape.clone()),
        };
        let dtype = serde_json::from_value(dtype.safetensors_name().into())
            .map_err(|_| format!("safetensors has no {dtype}"))?;
        let view = TensorView::new(dtype, shape, &tensor.data);
        Ok((name, view.map_err(|error| error.to_string())?))
    };
    let views = tensors.into_iter().map(view).collect::<Result<Vec<_>, String>>()?;
    safetensors::serialize(views, Some([(key.into(), value)].into()))
        .map_err(|error| error.to_string())
}
