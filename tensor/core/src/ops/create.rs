//! New tensors, casts and copies.

use std::sync::atomic::Ordering;

use crate::autograd::tick;
use crate::backend::{Class, MapOp};
use crate::error::{ensure, refuse};
use crate::value::{floating, working};
use crate::{DType, Device, Error, Layout, Result, Scalar, Tensor, Value};

impl Tensor {
    pub fn full(
        device: &Device,
        shape: &[usize],
        value: impl Into<Scalar>,
        dtype: DType,
    ) -> Result<Tensor> {
        let out = Tensor::empty("full", device, dtype, shape)?;
        out.assign("full", value.into().fit("full", dtype)?)?;
        Ok(out)
    }

    pub fn full_like(&self, value: impl Into<Scalar>) -> Result<Tensor> {
        Tensor::full(self.device(), self.shape(), value, self.dtype())
    }

    /// `start`, `start + step`, and so on, up to but without `end`.
    pub fn arange(
        device: &Device,
        [start, end, step]: [Scalar; 3],
        dtype: DType,
    ) -> Result<Tensor> {
        super::not_bool("arange", dtype)?;
        let [first, last, stride] = [start, end, step].map(Scalar::to_f64);
        let leads_there = (stride > 0.0 && first <= last) || (stride < 0.0 && first >= last);
        let possible = leads_there && first.is_finite() && last.is_finite();
        ensure!(possible, "arange", "steps of {stride} do not lead from {first} to {last}");
        let count = match [start, end, step] {
            [Scalar::Int(start), Scalar::Int(end), Scalar::Int(step)] => {
                start.abs_diff(end).div_ceil(step.unsigned_abs()) as usize
            }
            _ => ((last - first) / stride).ceil() as usize,
        };
        // PyTorch works floats out in f64, which a device without it cannot do for itself.
        let whole = !dtype.is_float() || [first, stride].iter().all(|x| x.fract() == 0.0);
        if dtype.is_float() && !(whole && first.abs().max(last.abs()) < 2f64.powi(53)) {
            return Tensor::weights(device, dtype, count, |at| stride.mul_add(at as f64, first));
        }
        Tensor::positions(device, count)?.mul(step.to_i64())?.add(start.to_i64())?.to(dtype)
    }

    /// `0..count`, as `i64`.
    pub(crate) fn positions(device: &Device, count: usize) -> Result<Tensor> {
        let out = Tensor::empty("arange", device, DType::I64, &[count])?;
        out.write("arange", MapOp::Index, Class::Int, &[])?;
        Ok(out)
    }

    /// A vector of indices that follow from an op's arguments alone.
    pub(crate) fn table(
        device: &Device,
        count: usize,
        at: impl FnMut(usize) -> i64,
    ) -> Result<Tensor> {
        upload(device, DType::I64, count, at)
    }

    /// A vector of floats that follow from an op's arguments alone.
    pub(crate) fn weights(
        device: &Device,
        dtype: DType,
        count: usize,
        mut at: impl FnMut(usize) -> f64,
    ) -> Result<Tensor> {
        match Class::of(dtype) {
            Class::F64 => upload(device, dtype, count, at),
            Class::F32 | Class::Int => {
                upload(device, DType::F32, count, |index| at(index) as f32)?.to(dtype)
            }
        }
    }

    /// This tensor as `dtype`: itself, if it has that already.
    pub fn to(&self, dtype: DType) -> Result<Tensor> {
        if dtype == self.dtype() { Ok(self.clone()) } else { self.copy_as("to", dtype) }
    }

    /// PyTorch's `view(dtype)`: the same bytes as another dtype, outside the graph. Where the sizes
    /// differ, the last axis grows or shrinks.
    pub fn view_dtype(&self, dtype: DType) -> Result<Tensor> {
        if !self.device().has(dtype) {
            return Err(Error::Unsupported(format!("this device has no {dtype} tensors")));
        }
        let (from, to, mut layout) =
            (self.dtype().size(), dtype.size(), Layout::clone(&self.layout));
        if from != to {
            ensure!(layout.strides.last() == Some(&1), "view", "{self:?} has no dense last axis");
            let last = self.rank() - 1;
            let sizes = layout.strides[..last].iter_mut();
            for size in sizes.chain([&mut layout.shape[last], &mut layout.offset]) {
                ensure!((*size * from).is_multiple_of(to), "view", "{self:?} is not whole {dtype}");
                *size = *size * from / to;
            }
        }
        Ok(self.with_layout(layout).reinterpret(dtype))
    }

    /// PyTorch's `clone`: the same elements in storage of their own.
    pub fn duplicate(&self) -> Result<Tensor> {
        self.copy_as("clone", self.dtype())
    }

    pub fn contiguous(&self) -> Result<Tensor> {
        if self.layout.is_contiguous() { Ok(self.clone()) } else { self.duplicate() }
    }

    fn copy_as(&self, op: &'static str, dtype: DType) -> Result<Tensor> {
        // Gradients are carried in the working dtype. That is near enough for a half, but not for fp8.
        Ok(self.copied(op, dtype)?.with_gradient(&[self], move |grad, _| match dtype.is_fp8() {
            true => grad.to(dtype)?.wide(),
            false => Ok(grad.clone()),
        }))
    }

    /// Overwrites this view's elements with `source`, broadcast and cast. Every view of the storage
    /// sees it. No gradient is recorded, so both must be outside the graph: see [`Self::detach`].
    pub fn copy_from(&self, source: &Tensor) -> Result<()> {
        let detached = self.node.is_none() && source.node.is_none();
        ensure!(detached, "copy_", "cannot record a gradient for {self:?}");
        self.check_writable("copy_")?;
        let source = if source.shares_storage(self) { source.duplicate()? } else { source.clone() };
        self.mark_changed();
        self.assign("copy_", source)
    }

    /// Outdates the gradients that would need this storage's old elements.
    pub(crate) fn mark_changed(&self) {
        self.storage.changed.store(tick(), Ordering::Relaxed);
    }

    /// Fails for a view in which several elements are one and the same.
    pub fn check_writable(&self, op: &'static str) -> Result<()> {
        let mut axes = self.shape().iter().zip(&self.layout.strides);
        if self.count() > 0 && axes.any(|(&length, &stride)| length > 1 && stride == 0) {
            refuse!(op, "cannot write to {self:?}, whose elements share memory");
        }
        Ok(())
    }

    /// This tensor in the dtype that steps inside an op are carried in.
    pub(crate) fn wide(&self) -> Result<Tensor> {
        self.to(working(self.dtype()))
    }

    /// [`Self::wide`], with integers made floats.
    pub(crate) fn real(&self) -> Result<Tensor> {
        self.to(working(floating(self.dtype())))
    }

    /// A value as a tensor of `dtype` on this tensor's device.
    pub fn tensor_from(&self, value: &Value, dtype: DType) -> Result<Tensor> {
        match value {
            Value::Tensor(tensor) => tensor.to(dtype),
            Value::Scalar(number) => Tensor::full(self.device(), &[], number.cast(dtype), dtype),
        }
    }
}

fn upload<T: bytemuck::Pod>(
    device: &Device,
    dtype: DType,
    count: usize,
    at: impl FnMut(usize) -> T,
) -> Result<Tensor> {
    let mut values = Vec::new();
    let exhausted = |_| Error::Device(format!("out of host memory for a table of {count} values"));
    values.try_reserve_exact(count).map_err(exhausted)?;
    values.extend((0..count).map(at));
    let layout = Layout::contiguous(&[count], 0);
    Tensor::from_storage(device, dtype, layout, bytemuck::cast_slice(&values))
}
