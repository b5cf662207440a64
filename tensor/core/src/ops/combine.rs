//! Reductions of the elements that share an index: `scatter_reduce` and `embedding_bag`.

use crate::backend::{PutOp, ReduceOp};
use crate::error::{ensure, named, refuse};
use crate::layout::resolve_axis;
use crate::{DType, Result, Tensor};

/// How the elements that share an index become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    Sum,
    Mean,
    Prod,
    Max,
    Min,
}

/// The arguments of [`Tensor::embedding_bag`].
#[derive(Clone, Copy, Debug)]
pub struct Bags<'a> {
    pub indices: &'a Tensor,
    /// Where each bag starts among the indices.
    pub offsets: &'a Tensor,
    /// Whether the last offset is the end of the last bag.
    pub has_end: bool,
    pub combine: Combine,
    /// A factor for each index, in a sum.
    pub factors: Option<&'a Tensor>,
    /// A row that counts for nothing.
    pub padding: Option<i64>,
    /// As in [`Tensor::embedding`].
    pub by_frequency: bool,
}

impl Tensor {
    /// For each of `length` places along `axis`, the last of these positions whose index it is, or -1.
    fn last_at(
        &self,
        op: &'static str,
        axis: usize,
        index: &Tensor,
        length: usize,
    ) -> Result<Tensor> {
        let mut shape = index.shape().to_vec();
        shape[axis] = length;
        let found = Tensor::full(self.device(), &shape, -1, DType::I64)?;
        found.put(op, PutOp::Assign, axis, &index.take(op, axis, self, 0.into())?, self)?;
        Ok(found)
    }

    /// The positions along `axis` from the least extreme element to the most, which is NaN if there
    /// is one, and the first of equals.
    fn towards(&self, op: &'static str, axis: usize, extreme: Combine) -> Result<Tensor> {
        let order = match (extreme == Combine::Max, self.dtype().is_float()) {
            (false, true) => self.detach().neg()?.order(op, axis, true)?,
            (is_max, _) => self.order(op, axis, is_max)?,
        };
        order.flip(&[axis as i64])
    }

    /// For each of `length` places along `axis`, the product of the elements whose index it is.
    fn products_at(
        &self,
        op: &'static str,
        axis: usize,
        index: &Tensor,
        length: usize,
    ) -> Result<Tensor> {
        let (order, count) = (index.order(op, axis, false)?, index.shape()[axis]);
        let sorted = index.take(op, axis, &order, 0.into())?;
        let mut running = self.pick(op, axis, &order, 0.into())?;
        // Each round doubles the number of factors that a running product has.
        for shift in (0..).map(|round| 1 << round).take_while(|&shift| shift < count as i64) {
            let earlier = |x: &Tensor, fill: i64| {
                x.rearranged(op, axis, count, fill.into(), |at| at as i64 - shift)
            };
            let is_same = earlier(&sorted, -1)?.eq(&sorted)?;
            running = running.mul(is_same.choose(earlier(&running, 1)?, true)?)?;
        }
        let ends = sorted.positions_along(axis)?.last_at(op, axis, &sorted, length)?;
        running.pick(op, axis, &ends, 1.into())
    }

    /// A copy in which the elements of `source` are combined at `index` along `dim`. Unless
    /// `include_self`, an element of this tensor counts only where no index names it.
    pub fn scatter_reduce(
        &self,
        dim: i64,
        index: &Tensor,
        source: &Tensor,
        combine: Combine,
        include_self: bool,
    ) -> Result<Tensor> {
        const OP: &str = "scatter_reduce";
        let (axis, dtype) = (resolve_axis(OP, dim, self.shape())?, self.dtype());
        ensure!(source.dtype() == dtype, OP, "the dtypes of {source:?} and {self:?} differ");
        if combine == Combine::Mean {
            super::not_bool(OP, dtype)?;
        }
        if index.count() == 0 {
            return self.duplicate();
        }
        let (x, index) = (self.at_least_1d()?.wide()?, index.at_least_1d()?);
        let source = source.at_least_1d()?.corner(OP, &index, None)?.wide()?;
        let own = x.corner(OP, &index, Some(axis))?;
        index.check_index_dtype(OP)?;
        index.check_range(OP, 0, (&x, axis))?;
        // An element of this tensor is one more term, whose index is -1 if it does not count.
        let (length, places) = (own.shape()[axis], own.positions_along(axis)?);
        let is_named = index.full_like(1)?.spread(OP, axis, &index, length)?.gt(0)?;
        let places = if include_self { places } else { is_named.choose(-1, places)? };
        let terms = Tensor::cat(&[own, source], axis as i64)?;
        let index = Tensor::cat(&[places, index], axis as i64)?;
        let y = terms.combined(OP, axis, &index, length, combine)?;
        x.replace_part(OP, &y, move |x| x.corner(OP, &is_named, Some(axis)))?
            .to(dtype)?
            .reshape_to(self.shape())
    }

    /// Combines the elements that share an index, of which each of `length` places has some.
    fn combined(
        &self,
        op: &'static str,
        axis: usize,
        index: &Tensor,
        length: usize,
        combine: Combine,
    ) -> Result<Tensor> {
        let sums = |x: &Tensor| x.spread(op, axis, index, length);
        match combine {
            Combine::Sum => sums(self),
            Combine::Mean if self.dtype().is_float() => {
                sums(self)?.div(sums(&index.full_like(1)?)?)
            }
            Combine::Mean => sums(self)?.floor_divide(sums(&index.full_like(1)?)?),
            Combine::Prod => self.products_at(op, axis, index, length),
            Combine::Max | Combine::Min => {
                let winners = self.towards(op, axis, combine)?.last_at(op, axis, index, length)?;
                let (y, index) = (self.take(op, axis, &winners, 0.into())?, index.clone());
                // Ties share the gradient.
                Ok(y.derived_from(self, move |grad, x, y| {
                    let ties = x.eq(y.take(op, axis, &index, f64::NAN.into())?)?.to(x.dtype())?;
                    let shares = grad.div(ties.spread(op, axis, &index, length)?)?;
                    shares.take(op, axis, &index, 0.into())?.mul(ties)
                }))
            }
        }
    }

    /// The sum, mean or maximum of each bag's rows of this matrix, or zeros for an empty bag. With
    /// it come the bag of each index, the size of each bag, and the rows of the maxima.
    pub fn embedding_bag(&self, bags: Bags) -> Result<[Tensor; 4]> {
        const OP: &str = "embedding_bag";
        let Bags { indices, offsets, has_end, combine, factors, padding, by_frequency } = bags;
        super::floats(OP, [self].into_iter().chain(factors))?;
        offsets.check_index_dtype(OP)?;
        let fits = matches!(indices.rank(), 1 | 2) && offsets.rank() == 1;
        let Some(count) = offsets.count().checked_sub(has_end.into()).filter(|_| fits) else {
            refuse!(OP, "the offsets {offsets:?} do not mark bags among the indices {indices:?}");
        };
        let fits =
            factors.is_none_or(|x| combine == Combine::Sum && x.shape() == [indices.count()]);
        ensure!(fits, OP, "only a sum takes weights, one for each index of {indices:?}");
        let (length, indices) = (indices.count(), indices.flatten(0, -1)?);
        offsets.check_offsets(OP, length)?;

        let starts = offsets.full_like(1)?.to(DType::I64)?.spread(OP, 0, offsets, length)?;
        let owners = starts.cumsum(0)?.sub(1)?;
        let counted = indices.eq(padding.unwrap_or(-1))?.choose(-1, &owners)?;
        let sizes = counted.full_like(1)?.spread(OP, 0, &counted, count)?;
        let mut rows = named(OP, || self.wide()?.embedding(&indices, padding, by_frequency))?;
        if let Some(factors) = factors {
            rows = rows.mul(factors.unsqueeze(1)?)?;
        }
        let index = counted.laid_along(0, rows.shape());
        let (y, sources) = match combine {
            Combine::Sum => (rows.spread(OP, 0, &index, count)?, sizes.full_like(0)?),
            Combine::Mean => {
                let divisors = sizes.maximum(1)?.unsqueeze(1)?;
                (rows.spread(OP, 0, &index, count)?.div(divisors)?, sizes.full_like(0)?)
            }
            Combine::Max => {
                let winners = rows.towards(OP, 0, combine)?.last_at(OP, 0, &index, count)?;
                let sources =
                    indices.laid_along(0, rows.shape()).take(OP, 0, &winners, 0.into())?;
                (rows.pick(OP, 0, &winners, 0.into())?, sources)
            }
            Combine::Prod | Combine::Min => refuse!(OP, "has no mode {combine:?}"),
        };
        Ok([y.to(self.dtype())?, owners, sizes, sources])
    }

    /// Has the device check that this vector starts at 0, never falls, and ends within `length`.
    fn check_offsets(&self, op: &'static str, length: usize) -> Result<()> {
        let before = self.rearranged(op, 0, self.count(), 0.into(), |at| at as i64 - 1)?;
        let most = self.positions_along(0)?.eq(0)?.choose(0, length as i64)?;
        let is_bad = self.lt(before)?.logical_or(self.gt(most)?)?;
        self.device().require(is_bad.fold(op, ReduceOp::Sum, &[0], DType::I64)?, move |bad| {
            ensure!(bad == 0, op, "the offsets must start at 0, and rise to at most {length}");
            Ok(())
        })
    }
}
