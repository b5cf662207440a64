//! Sampling of images and volumes at the places that a grid gives.

use super::resize::{CUBIC, cubic_pieces};
use crate::error::ensure;
use crate::{DType, Result, Tensor};

const OP: &str = "grid_sample";

/// How a place between elements gets its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpolation {
    Linear,
    /// Ties go to the even position.
    Nearest,
    Cubic,
}

/// What lies outside an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outside {
    Zeros,
    Border,
    Reflection,
}

/// The arguments of [`Tensor::grid_sample`].
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    pub interpolation: Interpolation,
    pub outside: Outside,
    /// Whether -1 and 1 are the centres of the outer elements, and not their outer edges.
    pub align_corners: bool,
}

impl Sampling {
    /// The places within an axis of `length` that stand for `places`.
    fn inside(&self, places: Tensor, length: f64) -> Result<Tensor> {
        let (start, span) = if self.align_corners { (0.0, length - 1.0) } else { (-0.5, length) };
        let places = match self.outside {
            Outside::Zeros => return Ok(places),
            Outside::Reflection if span > 0.0 => {
                let phase = places.sub(start)?.abs()?.fmod(2.0 * span)?;
                phase.le(span)?.choose(&phase, phase.subtracted_from(2.0 * span)?)?.add(start)?
            }
            Outside::Border | Outside::Reflection => places,
        };
        places.clamp(Some(0.into()), Some((length - 1.0).into()))
    }

    /// For coordinates `[batch, 1, points]` along an axis of `length`: the positions that they read,
    /// and the weights of those, both `[batch, taps, points]`.
    fn taps(&self, coordinates: &Tensor, length: f64) -> Result<(Tensor, Tensor)> {
        let places = match self.align_corners {
            true => coordinates.add(1)?.mul((length - 1.0) / 2.0)?,
            false => coordinates.add(1)?.mul(length / 2.0)?.sub(0.5)?,
        };
        let column = |values: &[f64]| {
            Tensor::weights(places.device(), places.dtype(), values.len(), |at| values[at])?
                .unsqueeze(1)
        };
        if self.interpolation == Interpolation::Cubic {
            let positions = places.detach().floor()?.add(column(&[-1.0, 0.0, 1.0, 2.0])?)?;
            let gaps = places.sub(&positions)?.mul(column(&[1.0, 1.0, -1.0, -1.0])?)?;
            let ([near, far], mut weights) = (cubic_pieces(CUBIC), places.detach().full_like(0)?);
            for (near, far) in near.into_iter().zip(far) {
                weights = weights.mul(&gaps)?.add(column(&[far, near, near, far])?)?;
            }
            return Ok((self.inside(positions, length)?, weights));
        }
        let places = self.inside(places.clone(), length)?;
        if self.interpolation == Interpolation::Nearest {
            return Ok((places.detach().round()?, places.full_like(1)?));
        }
        let first = places.detach().floor()?;
        let share = places.sub(&first)?;
        let weights = Tensor::cat(&[share.subtracted_from(1)?, share], 1)?;
        Ok((first.add(column(&[0.0, 1.0])?)?, weights))
    }
}

impl Tensor {
    /// Reads `[batch, channels, ..]` at each point of `grid`, whose last axis has a coordinate from
    /// -1 to 1 for each spatial axis, the last of those first.
    pub fn grid_sample(&self, grid: &Tensor, sampling: Sampling) -> Result<Tensor> {
        super::floats(OP, [self, grid])?;
        let axes = self.rank().saturating_sub(2);
        let fits = axes > 0
            && grid.rank() == self.rank()
            && (grid.shape()[0], grid.shape()[axes + 1]) == (self.shape()[0], axes)
            && !self.shape()[2..].contains(&0);
        ensure!(fits, OP, "the grid {grid:?} does not hold places in {self:?}");
        let (batch, channels, plane) = (self.shape()[0], self.shape()[1], &self.shape()[2..]);
        let (sizes, points) =
            (&grid.shape()[1..=axes], grid.count_along(&Vec::from_iter(1..=axes)));
        let grid = grid.wide()?.reshape_to(&[batch, points, axes])?.transpose(1, 2)?;

        // A position outside makes the row-major index negative, and no later axis can undo that.
        let mut index = Tensor::full(self.device(), &[batch, 1, points], 0, DType::I64)?;
        let mut weights = Tensor::full(self.device(), index.shape(), 1, grid.dtype())?;
        for (axis, &length) in plane.iter().enumerate() {
            let (positions, own) =
                sampling.taps(&grid.part(1, axes - 1 - axis, 1), length as f64)?;
            let is_inside = positions.ge(0)?.logical_and(positions.lt(length as f64)?)?;
            let positions = is_inside.choose(positions, -1)?.to(DType::I64)?.unsqueeze(1)?;
            let shape = [batch, index.shape()[1] * own.shape()[1], points];
            let joined = index.unsqueeze(2)?.mul(length as i64)?.add(&positions)?;
            index = positions.lt(0)?.choose(-1, joined)?.reshape_to(&shape)?;
            weights = weights.unsqueeze(2)?.mul(own.unsqueeze(1)?)?.reshape_to(&shape)?;
        }
        let taps = index.shape()[1];
        let index = index.reshape_to(&[batch, 1, taps * points])?;
        let values = self.flatten(2, -1)?;
        let values = values.pick(OP, 2, &index.expand(&[-1, channels as i64, -1])?, 0.into())?;
        let terms = values.reshape_to(&[batch, channels, taps, points])?.wide()?;
        let sums = terms.mul(weights.unsqueeze(1)?)?.total(&[2], self.dtype())?;
        sums.reshape_to(&[&[batch, channels], sizes].concat())
    }
}
