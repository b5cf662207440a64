//! The one argument block that every kernel takes.

use crate::backend::View;
use crate::{Error, Layout, Result};

/// Axes that a kernel can index, once neighbours that lie densely are merged.
const MAX_RANK: usize = 16;

/// Mirrored field by field in `common.cuh` and `common.wgsl`.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Params {
    pub(super) op: u32,
    /// Added to the group index, when the work takes several launches.
    pub(super) first_group: u32,
    pub(super) rank: u32,
    /// For a reduction, how many of the axes are kept.
    pub(super) outer_rank: u32,
    /// Where each of the three buffers' views starts.
    offsets: [u32; 3],
    /// Sizes that each kernel names for itself.
    sizes: [u32; 8],
    shape: [u32; MAX_RANK],
    /// For each of the two operands.
    strides: [[u32; MAX_RANK]; 2],
}

impl Params {
    pub(super) fn new(views: [View; 3], sizes: &[usize]) -> Result<Self> {
        let mut params = Self::default();
        for (offset, view) in params.offsets.iter_mut().zip(views) {
            index(view.layout.end().unwrap_or(usize::MAX).max(view.layout.count()))?;
            *offset = index(view.layout.offset)?;
        }
        for (slot, &size) in params.sizes.iter_mut().zip(sizes) {
            *slot = index(size)?;
        }
        Ok(params)
    }

    /// Appends the axes of two views of one shape.
    pub(super) fn push_axes(&mut self, a: &Layout, b: &Layout) -> Result<()> {
        let merged = Layout::coalesce(&[a, b]);
        for axis in 0..merged[0].rank() {
            let at = self.rank as usize;
            if at == MAX_RANK {
                return Err(Error::Unsupported(format!(
                    "GPU kernels index at most {MAX_RANK} axes"
                )));
            }
            self.shape[at] = index(merged[0].shape[axis])?;
            self.strides[0][at] = index(merged[0].strides[axis])?;
            self.strides[1][at] = index(merged[1].strides[axis])?;
            self.rank += 1;
        }
        Ok(())
    }
}

/// Kernels index with 32 bits. One is kept spare, so that rounding up to a group cannot wrap.
pub(super) fn index(value: usize) -> Result<u32> {
    i32::try_from(value).map(i32::unsigned_abs).map_err(|_| {
        Error::Unsupported(format!("GPU kernels index at most 2^31 elements, not {value}"))
    })
}
