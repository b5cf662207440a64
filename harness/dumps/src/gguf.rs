//! GGUF, whose quantised tensors are loaded as the f32 values that they stand for.

use anamnesis::{
    AnamnesisError, F32Out, GgufMetadataValue, GgufTensorInfo, GgufType, dequantize_gguf,
    parse_gguf_front_matter_from_reader,
};
use twinsor_protocol::{DType, element_count};

use crate::{Dump, Entry, Source};

pub fn read(source: &Source) -> Result<Dump, String> {
    let front = parse_gguf_front_matter_from_reader(source.reader()?).map_err(cause)?;
    let mut dump = Dump::default();
    for info in &front.tensor_infos {
        let mut entry =
            entry(source, info).map_err(|cause| format!("in `{}`: {cause}", info.name))?;
        entry.is_trimmed = true;
        dump.add(info.name.clone(), entry)?;
    }
    dump.values.extend(front.metadata.into_iter().map(|(key, value)| (key, text(value))));
    dump.values.sort_keys();
    Ok(dump)
}

fn cause(error: AnamnesisError) -> String {
    match error {
        AnamnesisError::Unsupported { detail, .. } => format!("it is not supported: {detail}"),
        AnamnesisError::Parse { reason } => format!("it is cut short, or not GGUF: {reason}"),
        error => format!("it is cut short, or not GGUF: {error}"),
    }
}

fn entry(source: &Source, info: &GgufTensorInfo) -> Result<Entry, String> {
    // GGUF lists the innermost axis first.
    let shape: Vec<_> = info.shape.iter().rev().copied().collect();
    let count = element_count(&shape).ok_or("it claims more elements than any file holds")?;
    let kind = info.dtype;
    let length = kind.byte_size_for_n_elements(count as u64).map_err(cause)?;
    let bytes = source.range(info.data_offset, length)?;
    let dtype = match kind {
        GgufType::F64 => DType::F64,
        GgufType::F32 => DType::F32,
        GgufType::F16 => DType::F16,
        GgufType::BF16 => DType::BF16,
        GgufType::I64 => DType::I64,
        GgufType::I32 => DType::I32,
        GgufType::I16 => DType::I16,
        GgufType::I8 => DType::I8,
        _ => {
            let decode = move |source: &Source| {
                dequantize_gguf::<F32Out>(&source.read(bytes.clone())?, kind, count).map_err(cause)
            };
            return Ok(
                Entry::encoded(source, DType::F32, shape, decode).stored_as(kind.to_string())
            );
        }
    };
    Ok(Entry::plain(source, dtype, shape, bytes))
}

/// Without the width of a number, which writers choose freely.
fn text(value: GgufMetadataValue) -> String {
    use GgufMetadataValue::*;
    match value {
        String(text) => text,
        Bool(value) => value.to_string(),
        U8(value) => value.to_string(),
        I8(value) => value.to_string(),
        U16(value) => value.to_string(),
        I16(value) => value.to_string(),
        U32(value) => value.to_string(),
        I32(value) => value.to_string(),
        U64(value) => value.to_string(),
        I64(value) => value.to_string(),
        F32(value) => value.to_string(),
        F64(value) => value.to_string(),
        Array(items) => {
            let typed = format!("{items:?}");
            let bare = typed.split_once('(').and_then(|(_, rest)| rest.strip_suffix(')'));
            bare.unwrap_or(&typed).into()
        }
        other => format!("{other:?}"),
    }
}
