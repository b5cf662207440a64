//! Goldens, and the tensors that they are made of.

use std::path::PathBuf;

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use twinsor_core::answer::Tensors;
use twinsor_core::files::write_atomically;
use twinsor_core::{arrays, golden};
use twinsor_protocol::{DType, Tensor, element_count};

use crate::{invalid, plain};

/// A name, a dtype, a shape, and the elements in row-major order.
pub type Encoded<'py> = (String, String, Vec<usize>, Bound<'py, PyBytes>);

pub fn dtype(name: &str) -> PyResult<DType> {
    DType::parse(name).ok_or_else(|| invalid(format!("unknown dtype `{name}`")))
}

pub fn decoded(tensors: Vec<Encoded>) -> PyResult<Tensors> {
    let one = |(name, kind, shape, bytes): Encoded| {
        let (dtype, data) = (dtype(&kind)?, bytes.as_bytes().to_vec());
        match element_count(&shape).and_then(|count| count.checked_mul(dtype.size())) {
            Some(size) if size == data.len() => Ok((name, Tensor { dtype, shape, data })),
            _ => Err(invalid(format!("the bytes of `{name}` do not fit {dtype}{shape:?}"))),
        }
    };
    tensors.into_iter().map(one).collect()
}

/// The bytes of a file that holds them.
#[pyfunction]
pub fn safetensors(tensors: Vec<Encoded>) -> PyResult<Vec<u8>> {
    arrays::safetensors::write(&decoded(tensors)?, ("format", "pt".into())).map_err(invalid)
}

/// Its tensors cannot be read from Python, so a kernel finds no answer in it.
#[pyclass]
#[derive(Default)]
pub struct Golden(pub golden::Golden);

#[pymethods]
impl Golden {
    #[new]
    fn new(record: &str, tensors: Vec<Encoded>) -> PyResult<Self> {
        let record = serde_json::from_str(record).map_err(invalid)?;
        golden::Golden { record, tensors: decoded(tensors)? }.whole().map(Self).map_err(invalid)
    }

    /// The one at `path`, if that is whole and was made of this `content`.
    #[staticmethod]
    fn read(path: PathBuf, content: &str) -> Option<Self> {
        let stored = golden::Golden::from_bytes(&std::fs::read(path).ok()?).ok()?;
        (stored.record.content == content).then_some(Self(stored))
    }

    fn write(&self, path: PathBuf) -> PyResult<()> {
        let bytes = self.0.to_bytes().map_err(invalid)?;
        write_atomically(&path, &bytes).map_err(|error| PyOSError::new_err(plain(error)))
    }

    #[getter]
    fn nbytes(&self) -> usize {
        self.0.tensors.values().map(|tensor| tensor.data.len()).sum()
    }
}
