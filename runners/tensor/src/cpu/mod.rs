//! The CPU backend.

mod map;
mod matmul;
mod reduce;

use std::ops::Range;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use twinsor_protocol::storage_offsets;

use crate::backend::{Backend, Buffer, MapOp, ReduceOp, View, downcast};
use crate::{Error, Layout, Result};

pub(crate) struct Cpu;

/// Whole words, so that it is aligned for every dtype.
struct Memory(RwLock<Vec<u64>>);

impl Memory {
    fn words(bytes: usize) -> Result<Vec<u64>> {
        bytemuck::allocation::try_zeroed_vec(bytes.div_ceil(8))
            .map_err(|()| Error::Device(format!("out of memory for {bytes} bytes")))
    }

    fn read(buffer: &Buffer) -> Result<RwLockReadGuard<'_, Vec<u64>>> {
        Ok(downcast::<Self>(buffer)?.0.read().unwrap_or_else(PoisonError::into_inner))
    }
}

/// A readable view.
#[derive(Clone, Copy)]
struct Strided<'a> {
    data: &'a [f32],
    layout: &'a Layout,
}

/// Calls `kernel` with the operands and with exactly the elements of `out`.
fn run(operands: &[View], out: View, kernel: impl FnOnce(&[Strided], &mut [f32])) -> Result<()> {
    let locks = operands.iter().map(|x| Memory::read(x.buffer)).collect::<Result<Vec<_>>>()?;
    let operands: Vec<_> = (locks.iter().zip(operands))
        .map(|(words, x)| Strided { data: bytemuck::cast_slice(words), layout: x.layout })
        .collect();
    let mut words =
        downcast::<Memory>(out.buffer)?.0.write().unwrap_or_else(PoisonError::into_inner);
    let elements: &mut [f32] = bytemuck::cast_slice_mut(&mut words);
    kernel(&operands, &mut elements[out.layout.offset..][..out.layout.count()]);
    Ok(())
}

/// Where each index of the first `axes` axes starts.
fn starts(layout: &Layout, axes: usize) -> impl Iterator<Item = usize> + '_ {
    storage_offsets(&layout.shape[..axes], &layout.strides[..axes], layout.offset)
}

impl Backend for Cpu {
    fn upload(&self, bytes: &[u8]) -> Result<Box<Buffer>> {
        let mut words = Memory::words(bytes.len())?;
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Ok(Box::new(Memory(RwLock::new(words))))
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Buffer>> {
        Ok(Box::new(Memory(RwLock::new(Memory::words(bytes)?))))
    }

    fn download(&self, ranges: &[(&Buffer, Range<usize>)]) -> Result<Vec<Vec<u8>>> {
        let copy = |(buffer, range): &(&Buffer, Range<usize>)| {
            Ok(bytemuck::cast_slice(&Memory::read(*buffer)?)[range.clone()].to_vec())
        };
        ranges.iter().map(copy).collect()
    }

    fn map(&self, op: MapOp, operands: &[View], out: View) -> Result<()> {
        run(operands, out, |operands, out| map::map(op, operands, out))
    }

    fn reduce(&self, op: ReduceOp, x: View, out: View) -> Result<()> {
        let kept = out.layout.rank();
        run(&[x], out, |x, out| reduce::reduce(op, x[0], kept, out))
    }

    fn matmul(&self, a: View, b: View, out: View) -> Result<()> {
        run(&[a, b], out, |operands, out| matmul::matmul(operands[0], operands[1], out))
    }
}
