//! The default tolerance for data that brings no error budget: that of `assert_close`, with its
//! `atol` shrunk to the size of the values around each element.

use std::ops::Range;

use twinsor_core::element::count;
use twinsor_core::outcome::Comparison;
use twinsor_core::tolerance::{Rule, Tolerance};
use twinsor_protocol::{DType, Tensor};

use super::element::assert_close;

/// `assert_close` is made for standard normal data. Values down to this size keep all its `atol`.
const FULL_SIZE: f64 = 0.25;

/// The most that values far smaller than their neighbours may be off, as a share of their own size.
/// Chance makes a whole row or column that small about once in a million.
const OWN_SHARE: f64 = 2e-3;

/// The share of the usual budget that is left where all has cancelled: 4e-7, or 3 ULP of 1.
const RESIDUE: f64 = 0.04;

/// Masks start at BERT's -10,000, which is -9,984 in bf16. They and other sentinels are no data.
const DATA: Range<f64> = -9e3..1e8;

/// The length of the rows that data without any is cut into, and the most that a median looks at.
const RUN: usize = 64;

/// The elements that are scaled together. Two such blocks of f32 fit a core's cache.
const BLOCK: usize = 32 << 10;

/// A large tensor's typical size comes from this many runs of this many elements.
const SAMPLE: usize = 256;

/// How much rounding noise the values of one group may carry.
#[derive(Clone, Copy)]
pub struct Noise {
    /// As a share of their size, and at most.
    rate: f64,
    most: f64,
    /// For values of the group's typical size.
    usual: f64,
}

/// The size that `tenths` tenths of the values are below, zeros and masks aside, if there are `least`.
fn size(values: impl Iterator<Item = f64>, tenths: usize, least: usize) -> Option<f64> {
    let is_data = |value: &f64| *value != 0.0 && DATA.contains(value);
    quantile(values.filter(is_data).map(f64::abs).collect(), tenths, least)
}

fn quantile(mut sizes: Vec<f64>, tenths: usize, least: usize) -> Option<f64> {
    let at = sizes.len() * tenths / 10;
    (sizes.len() >= least).then(|| *sizes.select_nth_unstable_by(at, f64::total_cmp).1)
}

/// A little below the median, so that where half of the values are small, those count.
fn typical(values: impl Iterator<Item = f64>) -> Option<f64> {
    size(values, 4, 1)
}

impl Noise {
    /// For no values yet.
    pub fn new(rate: f64, most: f64) -> Self {
        Self { rate, most, usual: 0.0 }
    }

    pub fn of_dtype(dtype: DType) -> Self {
        let [rtol, atol] = limits(dtype);
        Self::new(rtol.max(atol / FULL_SIZE), atol)
    }

    /// For these values alone, if they have a size.
    pub fn of(self, values: impl Iterator<Item = f64>) -> Option<Self> {
        Some(Self { usual: self.at(typical(values)?, 0.0), ..self })
    }

    /// For some of this group's values, which may be of another kind than the rest.
    pub fn part(self, values: impl Iterator<Item = f64>) -> Self {
        let usual = typical(values).map_or(self.usual * RESIDUE, |size| self.beside(size));
        Self { usual, ..self }
    }

    /// For one value, given what `around` says of its place.
    pub fn at(self, value: f64, around: f64) -> f64 {
        (self.rate * value.abs()).max(around).min(self.most)
    }

    fn beside(self, size: f64) -> f64 {
        self.at(size, self.usual.min(OWN_SHARE * size))
    }

    /// For each place of `rows`. Rows and columns that are far smaller or larger than the rest go
    /// by their own size.
    pub fn around(self, rows: &[&[f64]], has_columns: bool) -> Vec<f64> {
        let median = |row: &&[f64]| size(row.iter().copied().step_by(stride(row.len())), 5, 2);
        let sizes: Vec<_> = rows.iter().map(median).collect();
        let factor = |column: usize| {
            let ratio = |(row, whole): (&&[f64], &Option<f64>)| {
                let own = row.get(column).filter(|own| **own != 0.0 && DATA.contains(own))?;
                Some(own.abs() / (*whole)?)
            };
            let ratios = rows.iter().zip(&sizes).step_by(stride(rows.len())).filter_map(ratio);
            let ratio = has_columns.then(|| quantile(ratios.collect(), 5, 2)).flatten();
            ratio.map_or(1.0, |ratio| ratio.max((ratio * OWN_SHARE / self.rate).min(1.0)))
        };
        let width = rows.iter().map(|row| row.len()).max().unwrap_or(0);
        let factors: Vec<_> = (0..width).map(factor).collect();
        let mut all = Vec::new();
        for (row, size) in rows.iter().zip(sizes) {
            let own = size.map_or(self.usual, |size| self.beside(size).max(self.usual * RESIDUE));
            all.extend(factors[..row.len()].iter().map(|factor| own * factor));
        }
        all
    }

    /// The same for values in rows of one `width`, or in none.
    pub fn along(self, values: &[f64], width: Option<usize>) -> Vec<f64> {
        self.around(&Vec::from_iter(values.chunks(width.unwrap_or(RUN))), width.is_some())
    }
}

fn stride(length: usize) -> usize {
    length.div_ceil(RUN).max(1)
}

/// The `rtol` and `atol` of `assert_close`.
fn limits(dtype: DType) -> [f64; 2] {
    match assert_close(dtype) {
        Rule::Fixed { rtol, atol, .. } => [rtol, atol],
        Rule::Budget(_) => [0.0; 2],
    }
}

/// The default for one tensor of floats, as a budget for each element.
pub struct Scaled {
    /// What those budgets are judged by.
    pub tolerance: Tolerance,
    described: String,
    noise: Noise,
    dtype: DType,
    width: Option<usize>,
}

impl Scaled {
    /// `read` gives the golden's elements at some positions.
    pub fn new<E>(
        default: &Tolerance,
        (dtype, shape): (DType, &[usize]),
        mut read: impl FnMut(Range<usize>) -> Result<Tensor, E>,
    ) -> Result<Self, E> {
        let all: usize = shape.iter().product();
        let (runs, mut sample) = (all.div_ceil(SAMPLE), Vec::new());
        for at in 0..runs.min(SAMPLE) {
            // Steps of the golden ratio fall in with no shape's period.
            let spread = ((at as f64 * 0.618_033_988_75).fract() * runs as f64) as usize;
            let start = SAMPLE * if runs > SAMPLE { spread } else { at };
            sample.extend(sizes(&read(start..all.min(start + SAMPLE))?));
        }
        let noise = Noise::of_dtype(dtype);
        let last = shape.iter().rfind(|length| **length > 1).copied();
        Ok(Self {
            tolerance: Tolerance { rule: Rule::Budget(1.0), ..default.clone() },
            described: Self::describe(default),
            noise: noise.of(sample.into_iter()).unwrap_or(noise),
            width: last.filter(|width| *width < all && *width <= BLOCK / 4 && !dtype.is_complex()),
            dtype,
        })
    }

    pub fn describe(default: &Tolerance) -> String {
        format!("{}, with less atol for small values", default.describe(false))
    }

    /// Says in a difference what it was judged by.
    pub fn explain(&self, comparison: &mut Comparison) {
        if let Comparison::Different(difference) = comparison
            && let Some(elements) = &mut difference.elements
        {
            elements.tolerance.clone_from(&self.described);
        }
    }

    /// The length of the blocks that a tensor must be cut into, if it is cut.
    pub fn block(&self) -> usize {
        BLOCK - self.width.map_or(0, |width| BLOCK % width)
    }

    /// The `rtol`, the most `atol`, and the share of its size that any element gets up to that.
    pub(super) fn bounds(&self) -> [f64; 3] {
        [limits(self.dtype)[0], self.noise.most, self.noise.rate]
    }

    /// Of each element, and the least `atol` in any of them.
    pub fn budget(&self, golden: &Tensor, current: &Tensor) -> (Tensor, f64) {
        let dtype = if self.dtype.size() < 4 { DType::F32 } else { self.dtype };
        let step = self.dtype.format().map_or(0.0, |format| format.ulp(0.0));
        let ([rtol, most], mut least) = (limits(self.dtype), f64::INFINITY);
        let mut data = Vec::with_capacity(count(golden) * dtype.size());
        for start in (0..count(golden)).step_by(self.block()) {
            let block = start..count(golden).min(start + self.block());
            let [right, found] = [golden, current].map(|whole| slice(whole, block.clone()));
            let moduli = sizes(&right);
            let around = self.noise.along(&moduli, self.width);
            let pairs = floats(&right).into_iter().zip(floats(&found));
            for (((right, found), modulus), around) in pairs.zip(moduli).zip(around) {
                // A small part may be off by its share of what the whole complex number may.
                let size = right.abs().max(modulus.abs() * std::f64::consts::FRAC_1_SQRT_2);
                let atol = self.noise.at(size, around.max(step));
                least = least.min(atol);
                // A budget would excuse an overflow.
                let is_finite = size.is_finite() && right.is_finite() && found.is_finite();
                let budget = if is_finite { atol + rtol * size } else { 0.0 };
                match (dtype.real(), budget as f32) {
                    (DType::F64, _) => data.extend(budget.to_le_bytes()),
                    (_, near) if f64::from(near) > budget => {
                        data.extend(near.next_down().to_le_bytes())
                    }
                    (_, near) => data.extend(near.to_le_bytes()),
                }
            }
        }
        (Tensor { dtype, shape: golden.shape.clone(), data }, least.min(most))
    }
}

/// The elements at some row-major positions.
pub fn slice(tensor: &Tensor, elements: Range<usize>) -> Tensor {
    let size = tensor.dtype.size();
    let data = tensor.data[elements.start * size..elements.end * size].to_vec();
    Tensor { dtype: tensor.dtype, shape: vec![elements.len()], data }
}

fn floats(tensor: &Tensor) -> Vec<f64> {
    match tensor.dtype.real() {
        DType::F32 => {
            tensor.data.as_chunks().0.iter().map(|own| f32::from_le_bytes(*own).into()).collect()
        }
        _ => tensor.values().collect(),
    }
}

/// Both parts of a complex number have the size of its modulus.
pub(super) fn sizes(tensor: &Tensor) -> Vec<f64> {
    let mut values = floats(tensor);
    if tensor.dtype.is_complex() {
        values.chunks_exact_mut(2).for_each(|parts| parts.fill(parts[0].hypot(parts[1])));
    }
    values
}
