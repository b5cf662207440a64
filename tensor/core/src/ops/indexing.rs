//! NumPy's advanced indexing, and masks. A mask makes the host wait for the device if a shape
//! depends on it.

use crate::backend::{PutOp, ReduceOp};
use crate::error::{ensure, named, refuse};
use crate::layout::broadcast_shapes;
use crate::{DType, Result, Tensor};

/// A tensor whose indexed axes are merged into one, and the positions along that one.
struct Indexed {
    merged: Tensor,
    axis: usize,
    positions: Tensor,
    /// The tensor's axes in the order that they have in `merged`.
    order: Vec<usize>,
}

impl Tensor {
    fn indexed(&self, op: &'static str, indices: &[Option<Tensor>]) -> Result<Indexed> {
        let (mut axes, mut next, mut flat) = (Vec::new(), 0, None::<Tensor>);
        for index in indices {
            let is_mask = index.as_ref().filter(|x| matches!(x.dtype(), DType::Bool | DType::U8));
            let span = next..next + is_mask.map_or(1, Tensor::rank);
            ensure!(span.end <= self.rank(), op, "{self:?} has too few axes for {indices:?}");
            next = span.end;
            let Some(index) = index else { continue };
            let lengths = &self.shape()[span.clone()];
            let length = lengths.iter().product::<usize>() as i64;
            let positions = if is_mask.is_some() {
                ensure!(index.shape() == lengths, op, "the mask {index:?} does not fit {self:?}");
                index.true_positions()?
            } else {
                index.check_index_dtype(op)?;
                index.check_range(op, -length, (self, span.start))?;
                let index = index.to(DType::I64)?;
                index.lt(0)?.choose(index.add(length)?, index)?
            };
            flat = Some(match flat {
                Some(earlier) => named(op, || earlier.mul(length)?.add(positions))?,
                None => positions,
            });
            axes.extend(span);
        }
        let Some(flat) = flat else { refuse!(op, "there is no index into {self:?}") };
        // The new axes take the place of the indexed ones if those are neighbours, else come first.
        let neighbours = axes.windows(2).all(|pair| pair[1] == pair[0] + 1);
        let place = axes.first().copied().filter(|_| neighbours).unwrap_or(0);
        let mut order: Vec<_> = (0..self.rank()).filter(|axis| !axes.contains(axis)).collect();
        let mut merged = self.layout.select_axes(order.clone()).shape;
        merged.insert(place, self.count_along(&axes));
        order.splice(place..place, axes);
        let merged = self.permute_axes(&order).reshape_to(&merged)?;
        Ok(Indexed { merged, axis: place, positions: flat, order })
    }

    /// The elements that an index, a mask or nothing for each axis in turn selects.
    pub fn index(&self, indices: &[Option<Tensor>]) -> Result<Tensor> {
        let Indexed { merged, axis, positions, .. } = self.indexed("index", indices)?;
        merged.look_up("index", axis, &positions)
    }

    /// A copy in which `values` replace what [`Self::index`] selects, or are added to it.
    pub fn index_put(
        &self,
        indices: &[Option<Tensor>],
        values: &Tensor,
        accumulate: bool,
    ) -> Result<Tensor> {
        const OP: &str = "index_put";
        let Indexed { merged, axis, positions, order } = self.indexed(OP, indices)?;
        let shape = [&merged.shape()[..axis], positions.shape(), &merged.shape()[axis + 1..]];
        let index = positions.reshape_to(&[positions.count()])?.laid_along(axis, merged.shape());
        let source = named(OP, || values.expand_to(&shape.concat()))?.reshape_to(index.shape())?;
        let how = if accumulate { PutOp::Add } else { PutOp::Assign };
        let y = merged.scattered(OP, how, axis as i64, &index, &source)?;
        Ok(y.reshape_to(&self.layout.select_axes(order.clone()).shape)?.unpermute_axes(&order))
    }

    /// A copy in which the elements of `source`, in row-major order, go where `mask` holds.
    pub fn masked_scatter(&self, mask: &Tensor, source: &Tensor) -> Result<Tensor> {
        const OP: &str = "masked_scatter";
        ensure!(mask.dtype() == DType::Bool, OP, "the mask {mask:?} is not bool");
        ensure!(source.dtype() == self.dtype(), OP, "the dtypes of {source:?} and {self:?} differ");
        let (shape, available) =
            (broadcast_shapes(OP, self.shape(), mask.shape())?, source.count());
        let flat = mask.expand_to(&shape)?.flatten(0, -1)?;
        self.device().require(flat.fold(OP, ReduceOp::Sum, &[0], DType::I64)?, move |wanted| {
            let fits = wanted as usize <= available;
            ensure!(fits, OP, "the mask takes {wanted} elements, and the source has {available}");
            Ok(())
        })?;
        let positions = flat.cumsum(0)?.sub(1)?;
        let taken = source.flatten(0, -1)?.pick(OP, 0, &positions, 0.into())?;
        mask.choose(taken.reshape_to(&shape)?, self)
    }

    /// A row of indices for each element that is not zero, in row-major order.
    pub fn nonzero(&self) -> Result<Tensor> {
        let (shape, device) = (self.shape(), self.device());
        let lengths = Tensor::table(device, shape.len(), |axis| shape[axis] as i64)?;
        let strides = Tensor::table(device, shape.len(), |axis| {
            shape[axis + 1..].iter().product::<usize>() as i64
        })?;
        self.true_positions()?.unsqueeze(1)?.trunc_divide(strides)?.fmod(lengths)
    }

    /// The row-major positions of the elements that are not zero.
    fn true_positions(&self) -> Result<Tensor> {
        let mask = self.detach().to(DType::Bool)?.reshape_to(&[self.count()])?;
        let count: i64 = bytemuck::pod_read_unaligned(&mask.sum(&[], false)?.to_bytes()?);
        Ok(mask.order("index", 0, true)?.part(0, 0, count.clamp(0, mask.count() as i64) as usize))
    }
}
