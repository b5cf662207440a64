//! One ONNX `TensorProto`, as in the `test_data_set` folders of ONNX and ONNX Runtime.

use prost::Message;
use twinsor_protocol::{DType, Tensor, element_count};

use crate::{Dump, Entry, Source};

/// The fields that bear on the values, with the tags of onnx.proto.
#[derive(Message)]
struct TensorProto {
    #[prost(int64, repeated, tag = "1")]
    dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    data_type: i32,
    #[prost(bytes = "vec", optional, tag = "3")]
    segment: Option<Vec<u8>>,
    #[prost(float, repeated, tag = "4")]
    float_data: Vec<f32>,
    #[prost(int32, repeated, tag = "5")]
    int32_data: Vec<i32>,
    #[prost(int64, repeated, tag = "7")]
    int64_data: Vec<i64>,
    #[prost(bytes = "vec", optional, tag = "9")]
    raw_data: Option<Vec<u8>>,
    #[prost(double, repeated, tag = "10")]
    double_data: Vec<f64>,
    #[prost(uint64, repeated, tag = "11")]
    uint64_data: Vec<u64>,
    #[prost(int32, tag = "14")]
    data_location: i32,
}

const UINT4: i32 = 21;
const INT4: i32 = 22;

const OTHER: &str = "it is cut short, or not one ONNX tensor, as onnx.save_tensor writes";

pub fn read(source: &Source) -> Result<Dump, String> {
    let mut proto =
        TensorProto::decode(&source.all()?[..]).map_err(|cause| format!("{OTHER}: {cause}"))?;
    if proto.data_type == 0 || proto.segment.is_some() {
        return Err(OTHER.into());
    }
    if proto.data_location != 0 {
        return Err("its data is in another file; save it without external data".into());
    }
    let dtype = dtype(proto.data_type)?;
    let impossible = || format!("no tensor has the shape {:?}", proto.dims);
    let shape: Option<Vec<usize>> = proto.dims.iter().map(|size| (*size).try_into().ok()).collect();
    let shape = shape.ok_or_else(impossible)?;
    let count = element_count(&shape).filter(|count| count.checked_mul(dtype.size()).is_some());
    let (count, is_packed) =
        (count.ok_or_else(impossible)?, [UINT4, INT4].contains(&proto.data_type));
    let mut data = proto.raw_data.take().unwrap_or_else(|| typed_data(&proto, dtype));
    let claimed = if is_packed { count.div_ceil(2) } else { count * dtype.size() };
    if data.len() != claimed {
        return Err(format!(
            "its shape claims {claimed} bytes of data, but it holds {}",
            data.len()
        ));
    }
    if is_packed {
        let high = |byte: u8| if dtype == DType::I8 { (byte as i8 >> 4) as u8 } else { byte >> 4 };
        data = data.iter().flat_map(|byte| [byte << 4, *byte].map(high)).take(count).collect();
    }
    Ok(Dump::of_one(Entry::of_tensor(source, Tensor { dtype, shape, data })))
}

fn dtype(code: i32) -> Result<DType, String> {
    Ok(match code {
        1 => DType::F32,
        2 | UINT4 => DType::U8,
        3 | INT4 => DType::I8,
        4 => DType::U16,
        5 => DType::I16,
        6 => DType::I32,
        7 => DType::I64,
        8 => return Err("it holds strings, not numbers".into()),
        9 => DType::Bool,
        10 => DType::F16,
        11 => DType::F64,
        12 => DType::U32,
        13 => DType::U64,
        14 => DType::Complex64,
        15 => DType::Complex128,
        16 => DType::BF16,
        17 => DType::F8E4M3FN,
        18 => DType::F8E4M3FNUZ,
        19 => DType::F8E5M2,
        20 => DType::F8E5M2FNUZ,
        24 => DType::F8E8M0FNU,
        _ => return Err(format!("its ONNX data type {code} is not supported; cast it first")),
    })
}

/// Narrow elements are the low bytes of wider integers.
fn typed_data(proto: &TensorProto, dtype: DType) -> Vec<u8> {
    let size = dtype.size();
    match dtype.real() {
        DType::F32 => proto.float_data.iter().flat_map(|one| one.to_le_bytes()).collect(),
        DType::F64 => proto.double_data.iter().flat_map(|one| one.to_le_bytes()).collect(),
        DType::I64 => proto.int64_data.iter().flat_map(|one| one.to_le_bytes()).collect(),
        DType::U32 | DType::U64 => proto
            .uint64_data
            .iter()
            .flat_map(|one| one.to_le_bytes().into_iter().take(size))
            .collect(),
        _ => proto
            .int32_data
            .iter()
            .flat_map(|one| one.to_le_bytes().into_iter().take(size))
            .collect(),
    }
}
