//! The tensor type: storage, a layout, and the way between host and device.

use std::sync::Arc;

use twinsor_protocol::element_count;

use crate::autograd::Node;
use crate::backend::{Backend, View};
use crate::device::Storage;
use crate::{DType, Device, Error, Layout, Result};

/// An immutable array on a device. Clones share their storage and their place in the graph.
#[derive(Clone)]
pub struct Tensor {
    device: Device,
    dtype: DType,
    storage: Arc<Storage>,
    /// Its offset counts from the start of the buffer, guards included.
    pub(crate) layout: Layout,
    /// Present if gradients flow through this tensor.
    pub(crate) node: Option<Arc<Node>>,
}

impl Tensor {
    pub fn from_f32(device: &Device, shape: &[usize], values: &[f32]) -> Result<Self> {
        if element_count(shape) != Some(values.len()) {
            let message = format!("{} values do not fill shape {shape:?}", values.len());
            return Err(Error::invalid("from_f32", message));
        }
        let layout = Layout::contiguous(shape, 0);
        Self::from_storage(device, DType::F32, layout, bytemuck::cast_slice(values))
    }

    /// Uploads the whole of `storage` and views it through `layout`.
    pub fn from_storage(
        device: &Device,
        dtype: DType,
        mut layout: Layout,
        storage: &[u8],
    ) -> Result<Self> {
        if dtype != DType::F32 {
            return Err(Error::Unsupported(format!("no {dtype} tensors")));
        }
        let elements = storage.len() / dtype.size();
        if layout.strides.len() != layout.rank() || layout.end().is_none_or(|end| end > elements) {
            let message = format!("{layout:?} does not fit in {elements} elements");
            return Err(Error::invalid("from_storage", message));
        }
        let storage = device.storage("an input", storage.len(), Some(storage))?;
        layout.offset = layout.offset.min(elements) + storage.start / dtype.size();
        Ok(Self { device: device.clone(), dtype, storage, layout, node: None })
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The elements in row-major order, as little-endian bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let dense = self.detach().contiguous()?;
        let start = dense.layout.offset * dense.dtype.size();
        let range = start..start + dense.layout.count() * dense.dtype.size();
        Ok(self.device.backend().download(&[(&*dense.storage.buffer, range)])?.concat())
    }

    pub fn to_f32(&self) -> Result<Vec<f32>> {
        Ok(bytemuck::pod_collect_to_vec(&self.to_bytes()?))
    }

    /// The same elements, outside the graph.
    pub fn detach(&self) -> Self {
        self.with_layout(self.layout.clone())
    }

    /// Another view of the same storage, outside the graph.
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        let (device, storage) = (self.device.clone(), self.storage.clone());
        Self { device, dtype: self.dtype, storage, layout, node: None }
    }

    pub(crate) fn view(&self) -> View<'_> {
        View { buffer: &*self.storage.buffer, layout: &self.layout }
    }

    /// A 0-d tensor on this tensor's device.
    pub(crate) fn scalar(&self, value: f64) -> Result<Self> {
        Self::from_f32(&self.device, &[], &[value as f32])
    }

    /// A new contiguous tensor that `primitive` computes from `operands`.
    pub(crate) fn compute(
        op: &'static str,
        operands: &[&Tensor],
        shape: &[usize],
        primitive: impl FnOnce(&dyn Backend, View) -> Result<()>,
    ) -> Result<Self> {
        let Tensor { device, dtype, .. } = operands[0];
        if operands.iter().any(|operand| operand.device != *device) {
            return Err(Error::invalid(op, "the operands are on different devices"));
        }
        let bytes = element_count(shape).and_then(|count| count.checked_mul(dtype.size()));
        let bytes = bytes.ok_or_else(|| Error::invalid(op, format!("{shape:?} is too large")))?;
        let storage = device.storage(op, bytes, None)?;
        let layout = Layout::contiguous(shape, storage.start / dtype.size());
        let out = Self { device: device.clone(), dtype: *dtype, storage, layout, node: None };
        if bytes > 0 {
            primitive(device.backend(), out.view())?;
        }
        Ok(out)
    }
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Tensor({}{:?})", self.dtype, self.shape())
    }
}
