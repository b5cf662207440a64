//! What the GPU backends share: how each primitive is cut into kernel launches.
//!
//! A [`Launcher`] only moves memory and starts kernels. Every kernel takes the same arguments: a
//! [`Params`], two operand buffers and an output buffer.

mod params;

use std::ops::Range;

pub use params::Params;

use crate::backend::{Backend, Buffer, MapOp, ReduceOp, View};
use crate::{Layout, Result};

/// Threads in a group. The kernel sources say the same.
pub const GROUP_SIZE: u32 = 256;

/// Side of the square of outputs that one matmul group computes.
const TILE: usize = 16;

/// Elements that one thread folds in one reduce pass.
const FOLDED_BY_THREAD: usize = 16;

/// Terms of a dot product that one matmul launch adds. lavapipe 22 silently ends a thread's loops
/// after 65,535 iterations in all, so longer products take several launches.
const TERMS_BY_LAUNCH: usize = 16_384;

/// Groups in one launch: the least that Vulkan guarantees along an axis.
const GROUPS_BY_LAUNCH: usize = 65_535;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    Map(MapOp),
    Reduce(ReduceOp),
    Matmul,
}

impl Kernel {
    /// The name of the kernel's source file and entry point.
    pub fn name(self) -> &'static str {
        match self {
            Self::Map(_) => "map",
            Self::Reduce(_) => "reduce",
            Self::Matmul => "matmul",
        }
    }

    /// The op that the kernel switches on.
    pub fn op(self) -> u32 {
        match self {
            Self::Map(op) => op as u32,
            Self::Reduce(op) => op as u32,
            Self::Matmul => 0,
        }
    }
}

/// One start of a kernel, on `groups` groups of [`GROUP_SIZE`] threads.
pub struct Launch<'a> {
    pub kernel: Kernel,
    pub groups: u32,
    pub params: Params,
    /// Two operands, which may be the same, and the output.
    pub buffers: [&'a Buffer; 3],
}

/// A device that runs the kernels. The memory methods are those of [`Backend`].
pub trait Launcher: Send + Sync {
    fn upload(&self, bytes: &[u8]) -> Result<Box<Buffer>>;
    fn allocate(&self, bytes: usize) -> Result<Box<Buffer>>;
    fn download(&self, ranges: &[(&Buffer, Range<usize>)]) -> Result<Vec<Vec<u8>>>;
    /// Queues a launch behind all earlier ones.
    fn launch(&self, launch: &Launch) -> Result<()>;
}

/// The backend that runs on a launcher.
pub struct Gpu<L>(pub L);

impl<L: Launcher> Gpu<L> {
    fn run(
        &self,
        kernel: Kernel,
        groups: usize,
        mut params: Params,
        buffers: [&Buffer; 3],
    ) -> Result<()> {
        params.op = kernel.op();
        for first in (0..groups).step_by(GROUPS_BY_LAUNCH) {
            params.first_group = params::index(first)?;
            let groups = (groups - first).min(GROUPS_BY_LAUNCH) as u32;
            self.0.launch(&Launch { kernel, groups, params, buffers })?;
        }
        Ok(())
    }
}

impl<L: Launcher> Backend for Gpu<L> {
    fn upload(&self, bytes: &[u8]) -> Result<Box<Buffer>> {
        self.0.upload(bytes)
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Buffer>> {
        self.0.allocate(bytes)
    }

    fn download(&self, ranges: &[(&Buffer, Range<usize>)]) -> Result<Vec<Vec<u8>>> {
        self.0.download(ranges)
    }

    fn map(&self, op: MapOp, operands: &[View], out: View) -> Result<()> {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let count = out.layout.count();
        let mut params = Params::new([a, b, out], &[count])?;
        params.push_axes(a.layout, b.layout)?;
        let groups = count.div_ceil(GROUP_SIZE as usize);
        self.run(Kernel::Map(op), groups, params, [a.buffer, b.buffer, out.buffer])
    }

    /// A power of two of threads share each chunk of a row. A row of several chunks leaves partial
    /// results, which another pass folds.
    fn reduce(&self, op: ReduceOp, x: View, out: View) -> Result<()> {
        let kept = x.layout.select_axes(0..out.layout.rank());
        let folded = x.layout.select_axes(out.layout.rank()..x.layout.rank());
        let (rows, length) = (kept.count(), folded.count());
        let lanes = length.div_ceil(FOLDED_BY_THREAD).next_power_of_two().min(GROUP_SIZE as usize);
        let chunk = lanes * FOLDED_BY_THREAD;
        let chunks = length.div_ceil(chunk).max(1);

        let pass = |target: View| {
            let mut params =
                Params::new([x, x, target], &[rows * chunks, chunks, chunk, length, lanes])?;
            params.push_axes(&kept, &kept)?;
            params.outer_rank = params.rank;
            params.push_axes(&folded, &folded)?;
            let groups = (rows * chunks).div_ceil(GROUP_SIZE as usize / lanes);
            self.run(Kernel::Reduce(op), groups, params, [x.buffer, x.buffer, target.buffer])
        };
        if chunks == 1 {
            return pass(out);
        }
        let buffer = self.allocate(rows * chunks * size_of::<f32>())?;
        let layout = Layout::contiguous(&[&kept.shape[..], &[chunks]].concat(), 0);
        let partial = View { buffer: &*buffer, layout: &layout };
        pass(partial)?;
        self.reduce(op, partial, out)
    }

    fn matmul(&self, a: View, b: View, out: View) -> Result<()> {
        let batch = out.layout.rank() - 2;
        let (m, k, n) =
            (a.layout.shape[batch], a.layout.shape[batch + 1], b.layout.shape[batch + 1]);
        let (a_batch, b_batch) = (a.layout.select_axes(0..batch), b.layout.select_axes(0..batch));
        let groups = a_batch.count() * m.div_ceil(TILE) * n.div_ceil(TILE);
        for first in (0..k.max(1)).step_by(TERMS_BY_LAUNCH) {
            let range = [m, n, first, k.min(first + TERMS_BY_LAUNCH)];
            let sizes = [&range, &a.layout.strides[batch..], &b.layout.strides[batch..]].concat();
            let mut params = Params::new([a, b, out], &sizes)?;
            params.push_axes(&a_batch, &b_batch)?;
            self.run(Kernel::Matmul, groups, params, [a.buffer, b.buffer, out.buffer])?;
        }
        Ok(())
    }
}
