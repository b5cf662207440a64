//! Between the protocol's tensors and tch's.

use tch::{Kind, Tensor};
use twinsor_protocol::{self as protocol, DType, Failure, Input};

use crate::devices;
use crate::failure::broken;

/// Those that tch has a name for.
pub const KINDS: [(DType, Kind); 16] = [
    (DType::F64, Kind::Double),
    (DType::F32, Kind::Float),
    (DType::F16, Kind::Half),
    (DType::BF16, Kind::BFloat16),
    (DType::I64, Kind::Int64),
    (DType::I32, Kind::Int),
    (DType::I16, Kind::Int16),
    (DType::I8, Kind::Int8),
    (DType::U8, Kind::Uint8),
    (DType::Bool, Kind::Bool),
    (DType::F8E4M3FN, Kind::Float8e4m3fn),
    (DType::F8E5M2, Kind::Float8e5m2),
    (DType::F8E4M3FNUZ, Kind::Float8e4m3fnuz),
    (DType::F8E5M2FNUZ, Kind::Float8e5m2fnuz),
    (DType::Complex64, Kind::ComplexFloat),
    (DType::Complex128, Kind::ComplexDouble),
];

pub fn kind(dtype: DType) -> Result<Kind, Failure> {
    let found = KINDS.iter().find(|(own, _)| *own == dtype);
    found.map(|(_, kind)| *kind).ok_or_else(|| Failure::Unsupported(format!("no {dtype}")))
}

/// The whole storage, viewed with the input's strides.
pub fn upload(input: &Input) -> Result<Tensor, Failure> {
    let signed = |sizes: &[usize]| sizes.iter().map(|&size| size as i64).collect::<Vec<_>>();
    let elements = (input.storage.len() / input.dtype.size()) as i64;
    Tensor::f_from_data_size(&input.storage, &[elements], kind(input.dtype)?)
        .and_then(|storage| storage.f_to_device(devices::chosen()))
        .and_then(|storage| {
            storage.f_as_strided(signed(&input.shape), signed(&input.strides), input.offset as i64)
        })
        .map_err(broken)
}

pub fn download(tensor: &Tensor) -> Result<protocol::Tensor, Failure> {
    let own = tensor.f_kind().map_err(broken)?;
    let dtype = (KINDS.iter().find(|(_, kind)| *kind == own).map(|(dtype, _)| *dtype))
        .ok_or_else(|| Failure::Unsupported(format!("the protocol has no {own:?}")))?;
    let mut data = vec![0; tensor.numel() * dtype.size()];
    // The copy takes the bytes as they lie, and a view may conjugate or negate them.
    let tensor = tensor.f_resolve_conj().and_then(|own| own.f_resolve_neg()).map_err(broken)?;
    tensor.f_copy_data_u8(&mut data, tensor.numel()).map_err(broken)?;
    let shape = tensor.size().into_iter().map(|size| size as usize).collect();
    Ok(protocol::Tensor { dtype, shape, data })
}
