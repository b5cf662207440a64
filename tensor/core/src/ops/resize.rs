//! Resampling of the axes after the batch and the channels.
//!
//! `scales` may give, for each axis, the factor that its new size was rounded from.

use crate::error::ensure;
use crate::layout::resolve_shape;
use crate::{DType, Result, Tensor};

/// The free parameter of Keys's cubic filter: PyTorch's, and Pillow's, which antialiasing uses.
pub(super) const CUBIC: f64 = -0.75;
const SMOOTH_CUBIC: f64 = -0.5;

/// That filter's coefficients from the highest power, for distances up to 1 and from 1 to 2.
pub(super) fn cubic_pieces(a: f64) -> [[f64; 4]; 2] {
    [[a + 2.0, -a - 3.0, 0.0, 1.0], [a, -5.0 * a, 8.0 * a, -4.0 * a]]
}

fn cubic(a: f64, distance: f64) -> f64 {
    let pieces = cubic_pieces(a);
    let piece = pieces.get(distance as usize);
    piece.map_or(0.0, |piece| piece.iter().fold(0.0, |sum, own| sum * distance + own))
}

/// The old length over the new, which `step` gives if the caller had a scale.
fn step_of([length, count]: [usize; 2], step: Option<f64>, align_corners: bool) -> f64 {
    match align_corners {
        true if count == 1 => 0.0,
        true => (length - 1) as f64 / (count - 1) as f64,
        false => step.unwrap_or(length as f64 / count as f64),
    }
}

impl Tensor {
    /// Has `resample` give each spatial axis its size, with the old length over the new.
    fn resized(
        &self,
        op: &'static str,
        (sizes, scales): (&[i64], &[Option<f64>]),
        resample: impl Fn(Tensor, usize, usize, Option<f64>) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let counts = resolve_shape(op, sizes)?;
        let fits = self.rank() == sizes.len() + 2 && !self.shape()[1..].contains(&0);
        ensure!(fits && !counts.contains(&0), op, "cannot resize {self:?} to {sizes:?}");
        counts.iter().enumerate().try_fold(self.clone(), |x, (at, &count)| {
            let scale = scales.get(at).copied().flatten().filter(|&scale| scale > 0.0);
            resample(x, at + 2, count, scale.map(f64::recip))
        })
    }

    /// Each element comes from the one that holds its start.
    pub fn upsample_nearest(&self, sizes: &[i64], scales: &[Option<f64>]) -> Result<Tensor> {
        self.nearest(sizes, scales, 0.0)
    }

    /// Each element comes from the one that holds its centre.
    pub fn upsample_nearest_exact(&self, sizes: &[i64], scales: &[Option<f64>]) -> Result<Tensor> {
        self.nearest(sizes, scales, 0.5)
    }

    fn nearest(&self, sizes: &[i64], scales: &[Option<f64>], shift: f32) -> Result<Tensor> {
        const OP: &str = "upsample_nearest";
        let known = self.dtype().is_float() || self.dtype() == DType::U8;
        ensure!(known, OP, "is not defined for {self:?}");
        self.resized(OP, (sizes, scales), |x, axis, count, step| {
            // Which side of a whole number a position falls on depends on PyTorch's use of f32.
            let length = x.shape()[axis];
            let step = step.map_or(length as f32 / count as f32, |step| step as f32);
            let from = |at: usize| (((at as f32 + shift) * step) as i64).min(length as i64 - 1);
            x.rearranged(OP, axis, count, 0.into(), from)
        })
    }

    /// `upsample_linear1d`, `upsample_bilinear2d` and so on, by the number of `sizes`.
    pub fn upsample_linear(
        &self,
        sizes: &[i64],
        scales: &[Option<f64>],
        align_corners: bool,
    ) -> Result<Tensor> {
        const OP: &str = "upsample_linear";
        super::floats(OP, [self])?;
        let y = self.wide()?.resized(OP, (sizes, scales), |x, axis, count, step| {
            let (length, last) = (x.shape()[axis], (x.shape()[axis] - 1) as f64);
            if count == length {
                return x.duplicate();
            }
            let step = step.unwrap_or(length as f64 / count as f64);
            let place = |at: usize| match align_corners {
                true => at as f64 * last / (count - 1).max(1) as f64,
                false => ((at as f64 + 0.5) * step - 0.5).max(0.0),
            };
            let side = |offset: f64| {
                let from = |at| (place(at).floor() + offset).min(last) as i64;
                let weight = |at| (1.0 - offset - place(at).fract()).abs();
                let weights = Tensor::weights(x.device(), x.dtype(), count, weight)?;
                x.rearranged(OP, axis, count, 0.into(), from)?
                    .mul(weights.laid_along(axis, x.shape()))
            };
            side(0.0)?.add(side(1.0)?)
        })?;
        y.to(self.dtype())
    }

    pub fn upsample_bicubic(
        &self,
        sizes: &[i64],
        scales: &[Option<f64>],
        align_corners: bool,
    ) -> Result<Tensor> {
        const OP: &str = "upsample_bicubic";
        super::floats(OP, [self])?;
        let y = self.wide()?.resized(OP, (sizes, scales), |x, axis, count, step| {
            let length = x.shape()[axis];
            let step = step_of([length, count], step, align_corners);
            let shift = if align_corners { 0.0 } else { 0.5 };
            x.filtered(OP, axis, [count, 4], &|at, tap| {
                let place = (at as f64 + shift) * step - shift;
                let position = place.floor().min(length as f64 - 1.0) + tap as f64 - 1.0;
                let weight = cubic(CUBIC, (place - position).abs());
                ((position as i64).clamp(0, length as i64 - 1), weight)
            })
        })?;
        y.to(self.dtype())
    }

    /// Linear or cubic resampling whose filter widens as the image shrinks, as Pillow's does.
    pub fn upsample_antialiased(
        &self,
        sizes: &[i64],
        scales: &[Option<f64>],
        align_corners: bool,
        is_cubic: bool,
    ) -> Result<Tensor> {
        const OP: &str = "upsample_antialiased";
        super::floats(OP, [self])?;
        let filter =
            |gap: f64| if is_cubic { cubic(SMOOTH_CUBIC, gap) } else { (1.0 - gap).max(0.0) };
        let y = self.wide()?.resized(OP, (sizes, scales), |x, axis, count, step| {
            let length = x.shape()[axis];
            if count == length {
                return x.duplicate();
            }
            let step = step_of([length, count], step, align_corners);
            let reach = step.max(1.0) * if is_cubic { 2.0 } else { 1.0 };
            let windows = (0..count).map(|at| {
                let centre = (at as f64 + 0.5) * step;
                let span =
                    (centre - reach + 0.5) as usize..length.min((centre + reach + 0.5) as usize);
                let weight = |at: usize| filter((at as f64 + 0.5 - centre).abs() / step.max(1.0));
                let total: f64 = span.clone().map(weight).sum();
                span.map(|at| (at as i64, weight(at) / total)).collect::<Vec<_>>()
            });
            let windows: Vec<_> = windows.collect();
            let taps = windows.iter().map(Vec::len).max().unwrap_or(0);
            x.filtered(OP, axis, [count, taps], &|at, tap| {
                windows[at].get(tap).copied().unwrap_or((-1, 0.0))
            })
        })?;
        y.to(self.dtype())
    }

    /// An `axis` of `count` weighted sums. `term` has the position and the weight of each sum's taps.
    fn filtered(
        &self,
        op: &'static str,
        axis: usize,
        [count, taps]: [usize; 2],
        term: &dyn Fn(usize, usize) -> (i64, f64),
    ) -> Result<Tensor> {
        let (all, term) = (count.saturating_mul(taps), |at: usize| term(at / taps, at % taps));
        let weights = Tensor::weights(self.device(), self.dtype(), all, |at| term(at).1)?;
        let terms = self.rearranged(op, axis, all, 0.into(), |at| term(at).0)?;
        let shape = [&self.shape()[..axis], &[count, taps], &self.shape()[axis + 1..]].concat();
        let terms = terms.mul(weights.laid_along(axis, self.shape()))?.reshape_to(&shape)?;
        terms.sum(&[axis as i64 + 1], false)
    }
}
