//! Reading and writing by index.

use crate::backend::{PutOp, ReduceOp};
use crate::error::ensure;
use crate::layout::resolve_axis;
use crate::{DType, Result, Scalar, Tensor, Value};

impl Tensor {
    /// The take primitive with its gradient. An index out of range gives `fill`.
    pub(super) fn pick(
        &self,
        name: &'static str,
        axis: usize,
        index: &Tensor,
        fill: Scalar,
    ) -> Result<Tensor> {
        let (length, saved) = (self.shape()[axis], index.clone());
        let y = self.take(name, axis, index, fill)?;
        Ok(y.with_gradient(&[self, index], move |grad, _| grad.spread(name, axis, &saved, length)))
    }

    /// The transpose of [`Self::pick`]: adds each element into a new axis of `length`.
    pub(super) fn spread(
        &self,
        name: &'static str,
        axis: usize,
        index: &Tensor,
        length: usize,
    ) -> Result<Tensor> {
        let (mut shape, saved) = (self.shape().to_vec(), index.clone());
        shape[axis] = length;
        let y = Tensor::full(self.device(), &shape, 0, self.dtype())?;
        y.put(name, PutOp::Add, axis, index, self)?;
        Ok(y.with_gradient(&[self], move |grad, _| grad.take(name, axis, &saved, 0.into())))
    }

    /// An `axis` of `count` elements, each from the position that `from` gives, or else `fill`.
    pub(super) fn rearranged(
        &self,
        name: &'static str,
        axis: usize,
        count: usize,
        fill: Scalar,
        from: impl Fn(usize) -> i64,
    ) -> Result<Tensor> {
        let table = Tensor::table(self.device(), count, from)?;
        self.pick(name, axis, &table.laid_along(axis, self.shape()), fill)
    }

    /// Has the device check that these indices lie from `lowest` to the end of `axis` of `x`.
    pub(super) fn check_range(
        &self,
        op: &'static str,
        lowest: i64,
        (x, axis): (&Tensor, usize),
    ) -> Result<()> {
        if self.count() == 0 {
            return Ok(());
        }
        let (range, axes) = (lowest..x.shape()[axis] as i64, Vec::from_iter(0..self.rank()));
        for extreme in [ReduceOp::Max, ReduceOp::Min] {
            let (range, x) = (range.clone(), format!("{x:?}"));
            self.device().require(self.fold(op, extreme, &axes, DType::I64)?, move |index| {
                let message = "is out of range for axis";
                ensure!(range.contains(&index), op, "index {index} {message} {axis} of {x}");
                Ok(())
            })?;
        }
        Ok(())
    }

    pub(super) fn check_index_dtype(&self, op: &'static str) -> Result<()> {
        let fits = matches!(self.dtype(), DType::I64 | DType::I32);
        ensure!(fits, op, "the index {self:?} is neither i64 nor i32");
        Ok(())
    }

    /// The corner of this tensor that has the shape of `index`, with all of `axis` if one is given.
    pub(super) fn corner(
        &self,
        op: &'static str,
        index: &Tensor,
        axis: Option<usize>,
    ) -> Result<Tensor> {
        let cut = (0..index.rank()).filter(|&other| Some(other) != axis);
        let fits = index.rank() == self.rank()
            && cut.clone().all(|other| index.shape()[other] <= self.shape()[other]);
        ensure!(fits, op, "the index {index:?} does not fit within {self:?}");
        Ok(cut.fold(self.clone(), |x, other| x.part(other, 0, index.shape()[other])))
    }

    pub fn gather(&self, dim: i64, index: &Tensor) -> Result<Tensor> {
        let axis = resolve_axis("gather", dim, self.shape())?;
        if index.count() == 0 {
            let (y, x) = (index.copied("gather", self.dtype())?, self.detach());
            return Ok(y.with_gradient(&[self], move |_, _| x.full_like(0)));
        }
        index.check_index_dtype("gather")?;
        let (x, places) = (self.at_least_1d()?, index.at_least_1d()?);
        let corner = x.corner("gather", &places, Some(axis))?;
        places.check_range("gather", 0, (&x, axis))?;
        corner.pick("gather", axis, &places, 0.into())?.reshape_to(index.shape())
    }

    /// A copy with `source` written at `index` along `dim`. Of repeated indices the last wins.
    pub fn scatter(&self, dim: i64, index: &Tensor, source: impl Into<Value>) -> Result<Tensor> {
        let source = match source.into() {
            Value::Tensor(source) => source,
            Value::Scalar(number) => {
                Tensor::full(self.device(), index.shape(), number, self.dtype())?
            }
        };
        self.scattered("scatter", PutOp::Assign, dim, index, &source)
    }

    /// A copy with `source` added at `index` along `dim`.
    pub fn scatter_add(&self, dim: i64, index: &Tensor, source: &Tensor) -> Result<Tensor> {
        self.scattered("scatter_add", PutOp::Add, dim, index, source)
    }

    pub(super) fn scattered(
        &self,
        name: &'static str,
        op: PutOp,
        dim: i64,
        index: &Tensor,
        source: &Tensor,
    ) -> Result<Tensor> {
        let axis = resolve_axis(name, dim, self.shape())?;
        ensure!(
            source.dtype() == self.dtype(),
            name,
            "the dtypes of {source:?} and {self:?} differ"
        );
        if index.count() == 0 {
            return self.duplicate();
        }
        index.check_index_dtype(name)?;
        let (x, index) = (self.at_least_1d()?, index.at_least_1d()?);
        let source = source.at_least_1d()?.corner(name, &index, None)?;
        let (x, source) = if op == PutOp::Add { (x.wide()?, source.wide()?) } else { (x, source) };
        let y = x.copied(name, x.dtype())?;
        let target = y.corner(name, &index, Some(axis))?;
        index.check_range(name, 0, (&self.at_least_1d()?, axis))?;
        target.put(name, op, axis, &index, &source)?;
        let saved = index.clone();
        let y = y.with_gradient(&[&x, &source, &index], move |grad, at| match (at, op) {
            (0, PutOp::Add) => Ok(grad.clone()),
            (0, PutOp::Assign) => grad.scatter(dim, &saved, 0),
            _ => grad.corner(name, &saved, Some(axis))?.take(name, axis, &saved, 0.into()),
        });
        y.to(self.dtype())?.reshape_to(self.shape())
    }

    pub fn index_select(&self, dim: i64, index: &Tensor) -> Result<Tensor> {
        const OP: &str = "index_select";
        let (axis, x) = (resolve_axis(OP, dim, self.shape())?, self.at_least_1d()?);
        let fits = index.rank() <= 1 && (self.rank() > 0 || index.count() == 1);
        ensure!(fits, OP, "the index {index:?} is not a vector of positions in {self:?}");
        index.check_index_dtype(OP)?;
        index.check_range(OP, 0, (&x, axis))?;
        let y = x.look_up(OP, axis, &index.at_least_1d()?)?;
        if self.rank() == 0 { y.reshape_to(&[]) } else { Ok(y) }
    }

    /// Replaces `axis` by the axes of `index`.
    pub(super) fn look_up(
        &self,
        name: &'static str,
        axis: usize,
        index: &Tensor,
    ) -> Result<Tensor> {
        let flat = index.reshape_to(&[index.count()])?.laid_along(axis, self.shape());
        let shape = [&self.shape()[..axis], index.shape(), &self.shape()[axis + 1..]].concat();
        self.pick(name, axis, &flat, 0.into())?.reshape_to(&shape)
    }

    /// The rows of this matrix at `indices`. The row `padding` gets no gradient, and with
    /// `by_frequency` each row's is divided by the number of its uses.
    pub fn embedding(
        &self,
        indices: &Tensor,
        padding: Option<i64>,
        by_frequency: bool,
    ) -> Result<Tensor> {
        const OP: &str = "embedding";
        ensure!(self.rank() == 2, OP, "the weight {self:?} is not a matrix");
        indices.check_index_dtype(OP)?;
        indices.check_range(OP, 0, (self, 0))?;
        self.weighed_by_use(indices, padding, by_frequency).look_up(OP, 0, indices)
    }

    /// This matrix, with the gradient of each row scaled as [`Self::embedding`] says.
    pub(super) fn weighed_by_use(
        &self,
        indices: &Tensor,
        padding: Option<i64>,
        by_frequency: bool,
    ) -> Tensor {
        const OP: &str = "embedding";
        let (rows, indices) = (self.shape()[0], indices.clone());
        self.detach().with_gradient(&[self], move |grad, _| {
            let mut grad = grad.clone();
            if by_frequency {
                let uses = indices.reshape_to(&[indices.count(), 1])?;
                let ones = Tensor::full(grad.device(), uses.shape(), 1, DType::I64)?;
                grad = grad.div(ones.spread(OP, 0, &uses, rows)?.maximum(1)?)?;
            }
            match padding {
                Some(row) => grad.positions_along(0)?.eq(row)?.choose(0, grad),
                None => Ok(grad),
            }
        })
    }
}
