//! The backend's primitives on tensors, outside the graph. Empty operands stop here.

use std::borrow::Cow;

use crate::backend::{Backend, Class, MapOp, Operand, PutOp, ReduceOp, RowOp, Rows, View};
use crate::error::{ensure, refuse};
use crate::layout::broadcast_shapes;
use crate::value::{bits_dtype, bits_of, working};
use crate::{DType, Device, Error, Layout, Result, Scalar, Tensor, Value, fp8};

fn one_device<'a>(
    op: &'static str,
    tensors: impl IntoIterator<Item = &'a Tensor>,
) -> Result<&'a Device> {
    let mut devices = tensors.into_iter().map(Tensor::device);
    let Some(first) = devices.next() else { refuse!(op, "one operand must be a tensor") };
    ensure!(devices.all(|other| other == first), op, "the operands are on different devices");
    Ok(first)
}

/// Primitives know fp8 only as bytes.
fn no_fp8<'a>(op: &'static str, tensors: impl IntoIterator<Item = &'a Tensor>) -> Result<()> {
    let found = tensors.into_iter().map(Tensor::dtype).find(|dtype| dtype.is_fp8());
    found.map_or(Ok(()), |dtype| {
        Err(Error::Unsupported(format!("no {op} in {dtype}: cast it first")))
    })
}

/// A new contiguous tensor that `primitive` computes from `operands`.
fn compute(
    op: &'static str,
    operands: &[&Tensor],
    (dtype, shape): (DType, &[usize]),
    primitive: impl FnOnce(&dyn Backend, View) -> Result<()>,
) -> Result<Tensor> {
    let device = one_device(op, operands.iter().copied())?;
    let out = Tensor::empty(op, device, dtype, shape)?;
    no_fp8(op, operands.iter().copied().chain([&out]))?;
    if out.count() > 0 {
        primitive(device.backend(), out.raw())?;
    }
    Ok(out)
}

/// `op` of operands that broadcast together, computed in `class` and stored as `dtype`.
pub(crate) fn map(
    name: &'static str,
    op: MapOp,
    class: Class,
    operands: &[&Value],
    dtype: DType,
) -> Result<Tensor> {
    let tensors = || operands.iter().filter_map(|operand| operand.tensor());
    let mut shape = Cow::Borrowed(tensors().next().map_or(&[][..], Tensor::shape));
    for x in tensors().skip(1) {
        if x.shape() != &*shape {
            shape = broadcast_shapes(name, &shape, x.shape())?.into();
        }
    }
    let out = Tensor::empty(name, one_device(name, tensors())?, dtype, &shape)?;
    out.write(name, op, class, operands)?;
    Ok(out)
}

impl Tensor {
    /// The map primitive into this view, whose storage no operand may share.
    pub(crate) fn write(
        &self,
        name: &'static str,
        op: MapOp,
        class: Class,
        operands: &[&Value],
    ) -> Result<()> {
        let device = one_device(name, operands.iter().filter_map(|x| x.tensor()).chain([self]))?;
        no_fp8(name, operands.iter().filter_map(|x| x.tensor()).chain([self]))?;
        let mut stretched = [None, None, None];
        for (layout, operand) in stretched.iter_mut().zip(operands) {
            if let Some(x) = operand.tensor().filter(|x| x.shape() != self.shape()) {
                *layout = x.layout.broadcast_to(self.shape());
                ensure!(layout.is_some(), name, "{x:?} does not broadcast to {:?}", self.shape());
            }
        }
        if self.count() == 0 {
            return Ok(());
        }
        let operands = operands.iter().zip(&stretched).map(|(operand, layout)| match operand {
            Value::Tensor(x) => {
                Operand::View(View { layout: layout.as_ref().unwrap_or(&x.layout), ..x.raw() })
            }
            Value::Scalar(number) => Operand::Constant(number.bits(class)),
        });
        device.backend().map(op, class, &operands.collect::<Vec<_>>(), self.raw())
    }

    /// Broadcasts and casts `source` into this view, whose storage it must not share.
    pub(crate) fn assign(&self, name: &'static str, source: impl Into<Value>) -> Result<()> {
        let (to, bits) = (self.dtype(), bits_dtype(self.dtype()));
        let moved = match source.into() {
            Value::Scalar(number) => bits_of(number, to).into(),
            Value::Tensor(x) if x.dtype() == to => x.reinterpret(bits).into(),
            Value::Tensor(x) if x.dtype().is_fp8() => return self.assign(name, fp8::decode(&x)?),
            Value::Tensor(x) if to.is_fp8() => fp8::encode(&x, to)?,
            Value::Tensor(x) => {
                let class = match (Class::of(x.dtype()), Class::of(to)) {
                    (Class::Int, class) | (class, Class::Int) => class,
                    (Class::F32, Class::F32) => Class::F32,
                    _ => Class::F64,
                };
                return self.write(name, MapOp::Copy, class, &[&x.into()]);
            }
        };
        self.reinterpret(bits).write(name, MapOp::Copy, Class::Int, &[&moved])
    }

    /// A contiguous copy as `dtype`.
    pub(crate) fn copied(&self, name: &'static str, dtype: DType) -> Result<Tensor> {
        let out = Tensor::empty(name, self.device(), dtype, self.shape())?;
        out.assign(name, self)?;
        Ok(out)
    }

    /// Folds `axes`, each of which is left with length one.
    pub(crate) fn fold(
        &self,
        name: &'static str,
        op: ReduceOp,
        axes: &[usize],
        dtype: DType,
    ) -> Result<Tensor> {
        let (mut folded, kept): (Vec<_>, Vec<_>) =
            (0..self.rank()).partition(|axis| axes.contains(axis));
        let mut shape = self.shape().to_vec();
        folded.iter().for_each(|&axis| shape[axis] = 1);
        if folded.iter().any(|&axis| self.shape()[axis] == 0) {
            let has_identity = matches!(op, ReduceOp::Sum | ReduceOp::Prod);
            ensure!(has_identity, name, "{self:?} has no elements along axes {axes:?}");
            return Tensor::full(self.device(), &shape, op == ReduceOp::Prod, dtype);
        }
        // Any order will do, and that of the storage is the fastest.
        folded.sort_by_key(|&axis| std::cmp::Reverse(self.layout.strides[axis]));
        let x = self.with_layout(self.layout.select_axes(kept.iter().copied().chain(folded)));
        let out = compute(name, &[self], (dtype, &x.shape()[..kept.len()]), |backend, out| {
            backend.reduce(op, x.raw(), out)
        })?;
        Ok(out.with_layout(Layout::contiguous(&shape, out.layout.offset)))
    }

    /// Applies a primitive that works along the last axis to `axis`. A 0-d tensor is one line.
    fn along(
        &self,
        name: &'static str,
        (axis, dtype): (usize, DType),
        primitive: impl FnOnce(&dyn Backend, View, View) -> Result<()>,
    ) -> Result<Tensor> {
        let x = self.with_last(axis);
        let out = compute(name, &[self], (dtype, x.shape()), |backend, out| {
            primitive(backend, x.raw(), out)
        })?;
        let mut order: Vec<_> = (0..self.rank().saturating_sub(1)).collect();
        if self.rank() > 0 {
            order.insert(axis, self.rank() - 1);
        }
        Ok(out.with_layout(out.layout.select_axes(order)))
    }

    /// The view with `axis` moved to the end.
    pub(crate) fn with_last(&self, axis: usize) -> Tensor {
        let others = (0..self.rank()).filter(|&other| other != axis);
        self.with_layout(match self.rank() {
            0 => Layout::contiguous(&[1], self.layout.offset),
            _ => self.layout.select_axes(others.chain([axis])),
        })
    }

    pub(crate) fn scan(&self, name: &'static str, op: ReduceOp, axis: usize) -> Result<Tensor> {
        self.along(name, (axis, self.dtype()), |backend, x, out| backend.scan(op, x, out))?
            .contiguous()
    }

    pub(crate) fn order(
        &self,
        name: &'static str,
        axis: usize,
        descending: bool,
    ) -> Result<Tensor> {
        self.along(name, (axis, DType::I64), |backend, x, out| backend.argsort(x, descending, out))?
            .contiguous()
    }

    /// A fused function of each line along `axis`, or `None` if the backend has none for them.
    pub(crate) fn fused(
        &self,
        name: &'static str,
        (op, axis, eps): (RowOp, usize, f64),
        [weight, bias]: [Option<&Tensor>; 2],
    ) -> Result<Option<Tensor>> {
        let lines = self.with_last(axis);
        let length = lines.shape()[lines.rank() - 1];
        if length > self.device().backend().longest_row() || self.count() == 0 {
            return Ok(None);
        }
        one_device(name, [Some(self), weight, bias].into_iter().flatten())?;
        no_fp8(name, [weight, bias].into_iter().flatten())?;
        let mut matrix = lines.reshape_to(&[self.count() / length, length])?;
        if matrix.layout.strides[1] != 1 {
            matrix = matrix.copied(name, self.dtype())?;
        }
        let dense = |x: Option<&Tensor>| x.map(|x| x.detach().contiguous()).transpose();
        let (weight, bias) = (dense(weight)?, dense(bias)?);
        let [weight, bias] = [&weight, &bias].map(|x| x.as_ref().map(Tensor::raw));
        let out = self.along(name, (axis, self.dtype()), |backend, _, out| {
            let layout = &Layout::contiguous(matrix.shape(), out.layout.offset);
            backend.rows(Rows { op, x: matrix.raw(), weight, bias, eps }, View { layout, ..out })
        })?;
        out.contiguous().map(Some)
    }

    /// The product of matrices with the same leading axes, in the working dtype.
    pub(crate) fn product(&self, name: &'static str, other: &Tensor) -> Result<Tensor> {
        let (last, dtype) = (self.rank() - 1, working(self.dtype()));
        let shape = [&self.shape()[..last], &other.shape()[last..]].concat();
        if self.shape()[last] == 0 {
            return Tensor::full(self.device(), &shape, 0, dtype);
        }
        compute(name, &[self, other], (dtype, &shape), |backend, out| {
            backend.matmul(self.raw(), other.raw(), out)
        })
    }

    /// The elements that `index`, of this shape but for `axis`, names along it.
    pub(crate) fn take(
        &self,
        name: &'static str,
        axis: usize,
        index: &Tensor,
        fill: Scalar,
    ) -> Result<Tensor> {
        if self.count() == 0 {
            return Tensor::full(
                self.device(),
                index.shape(),
                fill.cast(self.dtype()),
                self.dtype(),
            );
        }
        let x = self.reinterpret(bits_dtype(self.dtype()));
        let out = compute(name, &[&x, index], (x.dtype(), index.shape()), |backend, out| {
            backend.take(x.raw(), axis, index.raw(), bits_of(fill, self.dtype()), out)
        })?;
        Ok(out.reinterpret(self.dtype()))
    }

    /// Puts `x`, of this dtype, at `index` along `axis` of this view, which must be of new storage.
    pub(crate) fn put(
        &self,
        name: &'static str,
        op: PutOp,
        axis: usize,
        index: &Tensor,
        x: &Tensor,
    ) -> Result<()> {
        let device = one_device(name, [self, index, x])?;
        if self.count() == 0 || x.count() == 0 {
            return Ok(());
        }
        let dtype = if op == PutOp::Assign { bits_dtype(self.dtype()) } else { self.dtype() };
        let [x, out] = [x, self].map(|tensor| tensor.with_last(axis).reinterpret(dtype));
        no_fp8(name, [&x, index])?;
        device.backend().put(op, x.raw(), index.with_last(axis).raw(), out.raw())
    }
}
