//! The one argument block that every kernel takes.

use crate::backend::{Operand, View};
use crate::{DType, Error, Layout, Result};

/// Axes that a kernel can index, once neighbours that lie densely are merged.
const MAX_RANK: usize = 16;

/// The slot of the output. Those before it are the operands.
const OUT: usize = 3;

/// The kernel sources say the same.
fn code(dtype: DType) -> u32 {
    match dtype {
        DType::F64 => 0,
        DType::F32 => 1,
        DType::F16 => 2,
        DType::BF16 => 3,
        DType::I64 => 4,
        DType::I32 => 5,
        DType::I16 => 6,
        DType::I8 => 7,
        DType::U8 => 8,
        DType::Bool => 9,
        _ => unreachable!("{dtype} is kept from the primitives"),
    }
}

/// The code of a slot whose every element is its entry in `constants`.
const CONSTANT: u32 = 10;
/// The code of a slot that is not used.
const ABSENT: u32 = 11;

/// Mirrored field by field in `common.cuh` and `common.wgsl`. Positions count elements.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Params {
    pub(super) op: u32,
    /// Added to the group index, when the work takes several launches.
    pub(super) first_group: u32,
    rank: u32,
    /// For a reduction, how many of the axes are kept.
    outer_rank: u32,
    dtypes: [u32; 4],
    /// Where each slot's view starts.
    offsets: [u32; 4],
    /// Numbers that each [`super::Kernel`] names for itself.
    sizes: [u32; 12],
    /// Bits of values of the kernel's class. An `f32` is in the low half.
    pub(super) constants: [u64; 4],
    shape: [u32; MAX_RANK],
    strides: [[u32; MAX_RANK]; 4],
}

impl Params {
    pub(super) fn new(operands: [Option<Operand>; 3], out: View, sizes: &[usize]) -> Result<Self> {
        let mut params = Self { dtypes: [ABSENT; 4], ..Self::default() };
        for (slot, operand) in operands.into_iter().enumerate() {
            match operand {
                Some(Operand::View(view)) => params.bind(slot, view)?,
                Some(Operand::Constant(bits)) => {
                    (params.dtypes[slot], params.constants[slot]) = (CONSTANT, bits);
                }
                None => {}
            }
        }
        params.bind(OUT, out)?;
        for (slot, &size) in params.sizes.iter_mut().zip(sizes) {
            *slot = index(size)?;
        }
        Ok(params)
    }

    /// The dtype codes of the slots that have a buffer.
    pub fn buffer_dtypes(&self) -> impl Iterator<Item = u32> {
        self.dtypes.into_iter().filter(|&code| code < CONSTANT)
    }

    fn bind(&mut self, slot: usize, view: View) -> Result<()> {
        index(view.layout.end().unwrap_or(usize::MAX).max(view.layout.count()))?;
        self.offsets[slot] = index(view.layout.offset)?;
        self.dtypes[slot] = code(view.dtype);
        Ok(())
    }

    /// Appends the axes of views of one shape, slot by slot. An absent one has strides of zero.
    pub(super) fn push_axes(&mut self, slots: [Option<&Layout>; 4]) -> Result<()> {
        let merged = Layout::coalesce(&slots.into_iter().flatten().collect::<Vec<_>>());
        for axis in 0..merged[0].rank() {
            let at = self.rank as usize;
            if at == MAX_RANK {
                let message = format!("GPU kernels index at most {MAX_RANK} axes");
                return Err(Error::Unsupported(message));
            }
            self.shape[at] = index(merged[0].shape[axis])?;
            for (slot, layout) in (0..4).filter(|&slot| slots[slot].is_some()).zip(&merged) {
                self.strides[slot][at] = index(layout.strides[axis])?;
            }
            self.rank += 1;
        }
        Ok(())
    }

    /// Marks the axes pushed so far as the kept ones.
    pub(super) fn end_outer_axes(&mut self) {
        self.outer_rank = self.rank;
    }
}

/// Kernels index with 32 bits. One is kept spare, so that rounding up to a group cannot wrap.
pub(super) fn index(value: usize) -> Result<u32> {
    i32::try_from(value).map(i32::unsigned_abs).map_err(|_| {
        Error::Unsupported(format!("GPU kernels index at most 2^31 elements, not {value}"))
    })
}
