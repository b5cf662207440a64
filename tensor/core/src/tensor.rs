//! The tensor type: storage, a layout, and the way between host and device.

use std::sync::Arc;

use twinsor_protocol::element_count;

use crate::autograd::Node;
use crate::backend::View;
use crate::device::Storage;
use crate::error::{ensure, refuse};
use crate::{DType, Device, Error, Layout, Result};

/// An array on a device. Clones share their storage and their place in the graph.
#[derive(Clone)]
pub struct Tensor {
    device: Device,
    dtype: DType,
    pub(crate) storage: Arc<Storage>,
    pub(crate) layout: Arc<Layout>,
    /// Present if gradients flow through this tensor.
    pub(crate) node: Option<Arc<Node>>,
}

impl Tensor {
    pub fn from_f32(device: &Device, shape: &[usize], values: &[f32]) -> Result<Self> {
        let count = values.len();
        ensure!(element_count(shape) == Some(count), "from_f32", "{count} values for {shape:?}");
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
        admit(device, dtype)?;
        let elements = storage.len() / dtype.size();
        if layout.strides.len() != layout.rank() || layout.end().is_none_or(|end| end > elements) {
            refuse!("from_storage", "{layout:?} does not fit in {elements} elements");
        }
        let storage = device.storage("an input", storage.len(), Some(storage))?;
        layout.offset = layout.offset.min(elements) + storage.start / dtype.size();
        Ok(Self { device: device.clone(), dtype, storage, layout: layout.into(), node: None })
    }

    /// A new contiguous tensor for `op` to write.
    pub(crate) fn empty(
        op: &'static str,
        device: &Device,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Self> {
        admit(device, dtype)?;
        let bytes = element_count(shape).and_then(|count| count.checked_mul(dtype.size()));
        let Some(bytes) = bytes else { refuse!(op, "shape {shape:?} is too large") };
        let storage = device.storage(op, bytes, None)?;
        let layout = Layout::contiguous(shape, storage.start / dtype.size()).into();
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

    /// Its offset counts from the start of the buffer, guards included.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn rank(&self) -> usize {
        self.layout.rank()
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.layout.count()
    }

    /// The elements in row-major order, as little-endian bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(Self::read_all(&self.device, &[self])?.pop().unwrap_or_default())
    }

    /// The elements in row-major order, converted if they have another dtype.
    pub fn to_f32(&self) -> Result<Vec<f32>> {
        Ok(bytemuck::pod_collect_to_vec(&self.detach().to(DType::F32)?.to_bytes()?))
    }

    /// The value of a tensor of one element.
    pub fn item(&self) -> Result<f64> {
        ensure!(self.count() == 1, "item", "{self:?} has {} elements, not one", self.count());
        Ok(self.dtype.decode(&self.to_bytes()?))
    }

    /// This tensor on `device`: itself, if it is there already. Gradients flow back.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        if *device == self.device {
            return Ok(self.clone());
        }
        let (layout, home) = (Layout::contiguous(self.shape(), 0), self.device.clone());
        let moved = Self::from_storage(device, self.dtype, layout, &self.to_bytes()?)?;
        Ok(moved.with_gradient(&[self], move |grad, _| grad.to_device(&home)))
    }

    /// [`Self::to_bytes`] of several tensors, in one trip to the device.
    pub fn read_all(device: &Device, tensors: &[&Tensor]) -> Result<Vec<Vec<u8>>> {
        let dense = tensors.iter().map(|x| x.detach().contiguous()).collect::<Result<Vec<_>>>()?;
        let ranges = dense.iter().map(|x| {
            let start = if x.count() == 0 { 0 } else { x.layout.offset * x.dtype.size() };
            (&*x.storage.buffer, start..start + x.count() * x.dtype.size())
        });
        device.download(ranges.collect())
    }

    /// The same elements, outside the graph.
    pub fn detach(&self) -> Self {
        self.with_layout(self.layout.clone())
    }

    /// Another view of the same storage, outside the graph.
    pub(crate) fn with_layout(&self, layout: impl Into<Arc<Layout>>) -> Self {
        let (device, storage) = (self.device.clone(), self.storage.clone());
        Self { device, dtype: self.dtype, storage, layout: layout.into(), node: None }
    }

    /// The same bits as another dtype of the same size, outside the graph.
    pub(crate) fn reinterpret(&self, dtype: DType) -> Self {
        Self { dtype, ..self.detach() }
    }

    /// The first `count` elements of the storage that it is a view of, outside the graph.
    pub fn storage_view(&self, count: usize) -> Result<Self> {
        let elements = self.storage.bytes / self.dtype.size();
        if count > elements {
            refuse!("storage_view", "there are only {elements} elements");
        }
        Ok(self.with_layout(Layout::contiguous(&[count], self.storage.start / self.dtype.size())))
    }

    pub fn shares_storage(&self, other: &Tensor) -> bool {
        Arc::ptr_eq(&self.storage, &other.storage)
    }

    pub(crate) fn raw(&self) -> View<'_> {
        let Self { device, dtype, storage, layout, .. } = self;
        View { buffer: &*storage.buffer, dtype: *dtype, layout, device }
    }
}

impl Device {
    /// Whether tensors of `dtype` can live here. Those of fp8 can be moved and cast.
    pub fn has(&self, dtype: DType) -> bool {
        dtype.is_fp8() || (dtype.is_basic() && self.backend().supports(dtype))
    }
}

fn admit(device: &Device, dtype: DType) -> Result<()> {
    let refusal = || Error::Unsupported(format!("this device has no {dtype} tensors"));
    device.has(dtype).then_some(()).ok_or_else(refusal)
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape())
    }
}
