//! Tensors in other programs' files.

pub mod npy;
pub mod npz;
mod on_disk;
pub mod safetensors;

use std::ops::Range;

use twinsor_protocol::{DType, Tensor};

pub use self::on_disk::{OnDisk, TensorFile};

/// A tensor from a file, whose dtype may be one that the protocol lacks.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// The dtype that the file declares.
    pub declared: String,
    /// The same values, or the bytes of each along a last axis.
    pub tensor: Tensor,
}

/// What a file says that its elements are.
enum Stored {
    Plain(DType),
    Opaque { name: String, size: usize },
}

/// An [`Array`] that is not read yet, and lies row-major and little-endian in its file.
#[derive(Clone, Debug)]
pub struct Located {
    pub declared: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Range<usize>,
}

impl Located {
    fn new(stored: Stored, mut shape: Vec<usize>, bytes: Range<usize>) -> Self {
        let (declared, dtype) = match stored {
            Stored::Plain(dtype) => (dtype.to_string(), dtype),
            Stored::Opaque { name, size } => {
                shape.push(size);
                (name, DType::U8)
            }
        };
        Self { declared, dtype, shape, bytes }
    }

    fn with(self, data: Vec<u8>) -> Array {
        let Self { declared, dtype, shape, .. } = self;
        Array { declared, tensor: Tensor { dtype, shape, data } }
    }
}

impl Array {
    /// The tensor, if its dtype is one of the protocol's.
    pub fn into_plain(self) -> Result<Tensor, String> {
        if self.declared != self.tensor.dtype.name() {
            return Err(format!("its dtype is {}, which cases do not have", self.declared));
        }
        Ok(self.tensor)
    }
}
