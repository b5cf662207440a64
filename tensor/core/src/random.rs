//! Seeded random numbers, drawn on the host so that every device gets the same ones.

use std::f64::consts::{PI, TAU};

use twinsor_protocol::element_count;

use crate::error::ensure;
use crate::{DType, Device, Result, Tensor};

#[derive(Clone, Debug)]
pub struct Random(fastrand::Rng);

/// A distribution, with PyTorch's parameters. A range leaves out its end.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Law {
    Uniform(f64, f64),
    /// The mean and the standard deviation.
    Normal(f64, f64),
    LogNormal(f64, f64),
    /// The median and the half width.
    Cauchy(f64, f64),
    /// The rate.
    Exponential(f64),
    /// The probability that a trial is the last.
    Geometric(f64),
    Integers(i64, i64),
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// Another generator, whose seed comes from this one.
    pub fn fork(&mut self) -> Self {
        Self(self.0.fork())
    }

    /// An `f32` tensor of values spread evenly from `low` to `high`.
    pub fn uniform(
        &mut self,
        device: &Device,
        shape: &[usize],
        low: f64,
        high: f64,
    ) -> Result<Tensor> {
        self.draw(device, shape, DType::F32, Law::Uniform(low, high))
    }

    /// A tensor of independent draws.
    pub fn draw(
        &mut self,
        device: &Device,
        shape: &[usize],
        dtype: DType,
        law: Law,
    ) -> Result<Tensor> {
        let count = element_count(shape).unwrap_or(usize::MAX);
        let is_sound = match law {
            Law::Uniform(low, high) => low <= high && (high - low).is_finite(),
            Law::Normal(_, std) => std >= 0.0,
            Law::LogNormal(_, width) | Law::Cauchy(_, width) | Law::Exponential(width) => {
                width > 0.0
            }
            Law::Geometric(p) => 0.0 < p && p < 1.0,
            Law::Integers(low, high) => low < high && holds(dtype, low) && holds(dtype, high - 1),
        };
        if let Law::Uniform(low, high) = law {
            ensure!(low <= high, "random", "there is no range from {low} to {high}");
        }
        let is_whole = matches!(law, Law::Geometric(_) | Law::Integers(..));
        ensure!(
            is_sound && (is_whole || dtype.is_float()),
            "random",
            "cannot draw {dtype} by {law:?}"
        );
        if let Law::Integers(low, high) = law {
            return Tensor::table(device, count, |_| self.0.i64(low..high))?
                .to(dtype)?
                .reshape_to(shape);
        }
        Tensor::weights(device, dtype, count, |_| self.real(law, dtype))?.reshape_to(shape)
    }

    fn real(&mut self, law: Law, dtype: DType) -> f64 {
        let unit = self.0.f64();
        let exponential = -(-unit).ln_1p();
        match law {
            Law::Uniform(low, high) => {
                let value = low + (high - low) * unit;
                let rounded = dtype.format().map_or(value, |format| format.round(value));
                if rounded < high { rounded } else { low }
            }
            Law::Normal(mean, std) => {
                mean + std * (2.0 * exponential).sqrt() * (TAU * self.0.f64()).cos()
            }
            Law::LogNormal(mean, std) => self.real(Law::Normal(mean, std), dtype).exp(),
            Law::Cauchy(median, width) => median + width * (PI * (unit - 0.5)).tan(),
            Law::Exponential(rate) => exponential / rate,
            Law::Geometric(p) => (exponential / -(-p).ln_1p()).floor() + 1.0,
            Law::Integers(low, high) => self.0.i64(low..high) as f64,
        }
    }

    /// Bools, each true with its own probability.
    pub fn bernoulli(&mut self, chances: &Tensor) -> Result<Tensor> {
        let (device, all) = (chances.device(), chances.to_f32()?);
        ensure!(
            all.iter().all(|p| (0.0..=1.0).contains(p)),
            "bernoulli",
            "a probability is outside 0 to 1"
        );
        let drawn = Tensor::table(device, all.len(), |at| (self.0.f64() < all[at].into()).into())?;
        drawn.to(DType::Bool)?.reshape_to(chances.shape())
    }

    /// The numbers below `count` in any order, as `i64`.
    pub fn permutation(&mut self, device: &Device, count: i64) -> Result<Tensor> {
        ensure!(count >= 0, "randperm", "{count} is no length");
        // The device refuses a length that no memory holds, before the host is asked for it.
        Tensor::full(device, &[count as usize], 0, DType::I64)?;
        let mut order: Vec<_> = (0..count).collect();
        self.shuffle(&mut order);
        Tensor::table(device, order.len(), |at| order[at])
    }

    /// `count` indices for each row of `weights`, in the order in which they are drawn.
    pub fn multinomial(&mut self, weights: &Tensor, count: i64, replaces: bool) -> Result<Tensor> {
        let length = weights.shape().last().copied().unwrap_or(0);
        let fits = count > 0 && length > 0 && (replaces || count as usize <= length);
        ensure!(
            fits && weights.rank() <= 2 && weights.dtype().is_float(),
            "multinomial",
            "cannot draw {count} from {weights:?}"
        );
        let (count, mut picks) = (count as usize, Vec::new());
        for row in weights.to_f32()?.chunks(length) {
            let is_sound = row.iter().all(|weight| weight.is_finite() && *weight >= 0.0);
            ensure!(
                is_sound && row.iter().any(|weight| *weight > 0.0),
                "multinomial",
                "a row is no distribution"
            );
            let row = row.iter().copied().map(f64::from);
            if replaces {
                let ends: Vec<_> =
                    row.scan(0.0, |sum, weight| Some((*sum += weight, *sum).1)).collect();
                let points = (0..count).map(|_| self.0.f64() * ends[length - 1]);
                picks.extend(points.map(|point| ends.partition_point(|end| *end <= point)));
            } else {
                // Each index waits a time whose rate is its weight, and the first to come are drawn.
                let waits: Vec<_> =
                    row.map(|weight| self.real(Law::Exponential(weight), DType::F64)).collect();
                let mut order: Vec<_> = (0..length).collect();
                order.sort_by(|a, b| waits[*a].total_cmp(&waits[*b]));
                picks.extend(&order[..count]);
            }
        }
        let shape = [&weights.shape()[..weights.rank() - 1], &[count]].concat();
        Tensor::table(weights.device(), picks.len(), |at| picks[at] as i64)?.reshape_to(&shape)
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        self.0.shuffle(items);
    }
}

/// Whether `value` is within the range of `dtype`.
fn holds(dtype: DType, value: i64) -> bool {
    match dtype.integer_range() {
        Some((least, most)) => (least..=most).contains(&value.into()),
        None => dtype.format().is_some_and(|format| (value as f64).abs() <= format.max()),
    }
}
