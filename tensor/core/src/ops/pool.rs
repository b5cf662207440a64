//! Pooling over the last axes, after a channel axis and an optional batch axis.

use std::ops::Range;

use super::window::{Slide, Window};
use crate::backend::ReduceOp;
use crate::error::{ensure, refuse};
use crate::layout::resolve_shape;
use crate::value::working;
use crate::{DType, Result, Tensor};

/// The windows of an adaptive pool.
struct Cover<'a> {
    plane: &'a [usize],
    /// For each axis, the number of windows and the length of the longest.
    sizes: Vec<[usize; 2]>,
}

impl<'a> Cover<'a> {
    fn new(plane: &'a [usize], counts: Vec<usize>) -> Self {
        let size = |(&length, count): (&usize, usize)| match length.checked_rem(count) {
            Some(0) => [count, length / count],
            _ => [count, length.div_ceil(count.max(1)) + 1],
        };
        Self { plane, sizes: plane.iter().zip(counts).map(size).collect() }
    }

    fn span(&self, axis: usize, window: usize) -> Range<i64> {
        let (length, [count, _]) = (self.plane[axis], self.sizes[axis]);
        (window * length / count) as i64..((window + 1) * length).div_ceil(count) as i64
    }
}

impl Tensor {
    /// The lengths of the last `axes` axes, once the others are checked.
    fn plane(&self, op: &'static str, axes: usize, needs_channels: bool) -> Result<&[usize]> {
        let fits = axes > 0
            && (axes + 1..=axes + 2).contains(&self.rank())
            && !self.shape()[self.rank() - axes - usize::from(needs_channels)..].contains(&0);
        ensure!(fits, op, "{self:?} is not channels of {axes} axes, with or without a batch");
        super::not_bool(op, self.dtype())?;
        Ok(&self.shape()[self.rank() - axes..])
    }

    /// The slide and the `[windows, taps]` of each pooled axis.
    pub(super) fn pooling(
        &self,
        op: &'static str,
        kernel: &[i64],
        window: &Window,
    ) -> Result<(Vec<Slide>, Vec<[usize; 2]>)> {
        let plane = self.plane(op, kernel.len(), true)?;
        let stride = if window.stride.is_empty() { kernel } else { &window.stride }.to_vec();
        let slides =
            Window { stride, same: false, ..window.clone() }.slides(op, kernel, plane.len())?;
        let size = |(slide, &length): (&Slide, &usize)| {
            let windows = slide.count(length, window.ceil_mode)?;
            (slide.padding[0] <= slide.kernel / 2).then_some([windows, slide.kernel as usize])
        };
        let Some(sizes) = slides.iter().zip(plane).map(size).collect() else {
            refuse!(
                op,
                "the kernel {kernel:?} with padding {:?} does not fit {self:?}",
                window.padding
            );
        };
        Ok((slides, sizes))
    }

    /// The largest element of each window, and its row-major position in its plane. `kernel` has
    /// an entry for each pooled axis. As in PyTorch, the first of equals wins, but the last NaN.
    pub fn max_pool(&self, kernel: &[i64], window: &Window) -> Result<(Tensor, Tensor)> {
        const OP: &str = "max_pool";
        let (slides, sizes) = self.pooling(OP, kernel, window)?;
        let plane = &self.shape()[self.rank() - sizes.len()..];
        // A tap in the padding reads the window's nearest real tap again, which changes nothing.
        let position = |axis: usize, window: usize, tap: usize| {
            let (slide, last) = (slides[axis], plane[axis] as i64 - 1);
            let start = slide.position(window, 0);
            let first = if start < 0 { start.rem_euclid(slide.dilation) } else { start };
            slide
                .position(window, tap)
                .min(last - (last - start).rem_euclid(slide.dilation))
                .max(first)
        };
        self.window_maxima(OP, &sizes, &position)
    }

    /// [`Self::max_pool`] with windows that cover the last axes in `sizes` steps.
    pub fn adaptive_max_pool(&self, sizes: &[i64]) -> Result<(Tensor, Tensor)> {
        const OP: &str = "adaptive_max_pool";
        super::floats(OP, [self])?;
        let cover = Cover::new(self.plane(OP, sizes.len(), true)?, resolve_shape(OP, sizes)?);
        self.window_maxima(OP, &cover.sizes, &|axis, window, tap| {
            let span = cover.span(axis, window);
            (span.start + tap as i64).min(span.end - 1)
        })
    }

    /// The largest of the elements at each window's `position`s, and where it is in its plane.
    fn window_maxima(
        &self,
        op: &'static str,
        sizes: &[[usize; 2]],
        position: &dyn Fn(usize, usize, usize) -> i64,
    ) -> Result<(Tensor, Tensor)> {
        let (lead, plane) = self.shape().split_at(self.rank() - sizes.len());
        let [windows, taps] =
            [0, 1].map(|at| sizes.iter().map(|size| size[at]).collect::<Vec<_>>());
        let area = plane.iter().product();
        let places = Tensor::positions(self.device(), area)?.reshape_to(plane)?;
        let places = places.unfold(op, sizes, (-1).into(), position)?;
        let table = [taps.iter().product(), windows.iter().product()];
        let (axis, x) = (lead.len(), self.reshape_to(&[lead, &[area]].concat())?);
        let all = places.reshape_to(&[places.count()])?.laid_along(axis, x.shape());
        let values = x.take(op, axis, &all, f64::NEG_INFINITY.into())?;
        let values = values.reshape_to(&[lead, &table].concat())?;
        let places = places.reshape_to(&table)?;

        let is_max = values.eq(values.fold(op, ReduceOp::Max, &[axis], self.dtype())?)?;
        let first =
            is_max.choose(&places, i64::MAX)?.fold(op, ReduceOp::Min, &[axis], DType::I64)?;
        let nan =
            values.isnan()?.choose(&places, -1)?.fold(op, ReduceOp::Max, &[axis], DType::I64)?;
        let indices = nan.lt(0)?.choose(first, nan)?.without_axes(&[axis])?;
        let y = x.pick(op, axis, &indices, f64::NEG_INFINITY.into())?;
        let shape = [lead, &windows].concat();
        Ok((y.reshape_to(&shape)?, indices.reshape_to(&shape)?))
    }

    /// The mean of each window. `kernel` has an entry for each pooled axis.
    pub fn avg_pool(
        &self,
        kernel: &[i64],
        window: &Window,
        count_padding: bool,
        divisor: Option<i64>,
    ) -> Result<Tensor> {
        const OP: &str = "avg_pool";
        ensure!(divisor != Some(0), OP, "the divisor for {self:?} is zero");
        let (slides, sizes) =
            self.pooling(OP, kernel, &Window { dilation: vec![], ..window.clone() })?;
        let plane = &self.shape()[self.rank() - sizes.len()..];
        // PyTorch counts the padding as room for the kernel, except in a volume.
        let fits = plane.len() < 3 || slides.iter().zip(plane).all(|(s, &n)| s.kernel <= n as i64);
        ensure!(fits, OP, "the kernel {kernel:?} is larger than {self:?}");
        let count = |axis: usize, window: usize| {
            let (slide, length) = (slides[axis], plane[axis] as i64);
            let (start, margin) =
                (slide.position(window, 0), i64::from(count_padding) * slide.padding[0]);
            match divisor {
                Some(divisor) => {
                    if axis == 0 {
                        divisor
                    } else {
                        1
                    }
                }
                None => (start + slide.kernel).min(length + margin) - start.max(-margin),
            }
        };
        self.window_means(OP, &sizes, |axis, window, tap| slides[axis].position(window, tap), count)
    }

    /// The means of windows that cover the last axes in `sizes` steps.
    pub fn adaptive_avg_pool(&self, sizes: &[i64]) -> Result<Tensor> {
        const OP: &str = "adaptive_avg_pool";
        super::floats(OP, [self])?;
        // As in PyTorch, this is a mean, which needs neither channels nor elements.
        let is_mean =
            matches!((sizes, self.rank()), ([1], 2 | 3) | ([1, 1], 2..) | ([1, 1, 1], 3..));
        if is_mean && self.plane(OP, sizes.len(), false).is_err() {
            return self.mean(&[-1, -2, -3][..sizes.len()], true);
        }
        let cover = Cover::new(self.plane(OP, sizes.len(), false)?, resolve_shape(OP, sizes)?);
        let position = |axis, window, tap| cover.span(axis, window).nth(tap).unwrap_or(-1);
        let count = |axis, window| cover.span(axis, window).count() as i64;
        self.window_means(OP, &cover.sizes, position, count)
    }

    /// Each window's sum, over the product of its `count` along each axis.
    fn window_means(
        &self,
        op: &'static str,
        sizes: &[[usize; 2]],
        position: impl Fn(usize, usize, usize) -> i64,
        count: impl Fn(usize, usize) -> i64,
    ) -> Result<Tensor> {
        let taps: Vec<_> = (self.rank() - sizes.len()..self.rank()).collect();
        let windows = self.unfold(op, sizes, 0.into(), position)?;
        let sums = windows.total(&taps, working(self.dtype()))?.without_axes(&taps)?;
        let plane = &sums.shape()[taps[0]..];
        let divisors = Tensor::table(self.device(), plane.iter().product(), |at| {
            let step = |(rest, product): (usize, i64), (axis, &windows): (usize, &usize)| {
                (rest / windows, product * count(axis, rest % windows))
            };
            plane.iter().enumerate().rev().fold((at, 1), step).1
        })?;
        let divisors = divisors.reshape_to(plane)?;
        match self.dtype().is_float() {
            true => sums.div(divisors)?.to(self.dtype()),
            false => sums.trunc_divide(divisors)?.to(self.dtype()),
        }
    }
}
