//! Host buffers, and their loan to a kernel.

use std::ops::Range;
use std::sync::{PoisonError, RwLock};

use super::strided::{Source, Target};
use crate::backend::{Buffer, View, downcast};
use crate::{Error, Result};

/// A cache line, so that no vector load of a whole buffer straddles two.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

pub(super) struct Memory(RwLock<Vec<Line>>);

impl Memory {
    /// At least `bytes` bytes that start with `contents`.
    pub fn new(bytes: usize, contents: &[u8]) -> Result<Self> {
        let mut lines = bytemuck::allocation::try_zeroed_vec(bytes.div_ceil(size_of::<Line>()))
            .map_err(|()| Error::Device(format!("out of memory for {bytes} bytes")))?;
        bytemuck::cast_slice_mut(&mut lines)[..contents.len()].copy_from_slice(contents);
        Ok(Self(RwLock::new(lines)))
    }

    pub fn copy(buffer: &Buffer, range: Range<usize>) -> Result<Vec<u8>> {
        let lines = downcast::<Self>(buffer)?.0.read().unwrap_or_else(PoisonError::into_inner);
        Ok(bytemuck::cast_slice(&lines)[range].to_vec())
    }
}

/// Calls `kernel` with the operands locked for reading and `out` for writing.
pub(super) fn run(
    operands: &[View],
    out: View,
    kernel: impl FnOnce(&[Source], Target),
) -> Result<()> {
    let read =
        |x: &View<'_>| -> Result<_> { Ok(std::ptr::from_ref(downcast::<Memory>(x.buffer)?)) };
    // Each buffer is locked once: a second read lock could wait for a writer that waits for the first.
    let (mut locks, mut slots) = (Vec::new(), Vec::new());
    for x in operands {
        let address = read(x)?;
        let held = locks.iter().position(|(other, _)| *other == address);
        slots.push(held.unwrap_or(locks.len()));
        if held.is_none() {
            let lock = downcast::<Memory>(x.buffer)?.0.read();
            locks.push((address, lock.unwrap_or_else(PoisonError::into_inner)));
        }
    }
    let sources = operands.iter().zip(slots).map(|(x, slot)| Source {
        bytes: bytemuck::cast_slice(&locks[slot].1),
        dtype: x.dtype,
        layout: x.layout,
    });
    let mut lines =
        downcast::<Memory>(out.buffer)?.0.write().unwrap_or_else(PoisonError::into_inner);
    let bytes = bytemuck::cast_slice_mut(&mut lines);
    kernel(&sources.collect::<Vec<_>>(), Target { bytes, dtype: out.dtype, layout: out.layout });
    Ok(())
}
