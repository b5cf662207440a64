//! The numbers of a file that are of one kind: a column, the values of a key, or those that follow
//! the same words. Each is judged by the size of its own kind, and not by that of the others.

use std::collections::HashSet;

use twinsor_judge::Noise;
use twinsor_protocol::DType;

use super::number::{Around, Printed};
use super::tokens::{Line, Lines, numbers};

/// The most of a series' size that cut-off digits may stand for. More would let zeros pass.
const DIGITS_SHARE: f64 = 0.1;

/// From here on every f32 is a whole number.
const WHOLE_FLOATS: f64 = (1 << 23) as f64;

/// The most numbers that a typical size is taken from, and that are scaled together.
const BLOCK: usize = 1 << 18;

/// What the series of a file say of its numbers.
#[derive(Default)]
pub struct Series {
    /// For each number in order, the `noise` and `digits` of [`Around`], as [`packed`] has them.
    open: Vec<[u32; 2]>,
    has_only_integers: Vec<bool>,
    /// Those whose printer cuts nothing off.
    full: HashSet<[u32; 2]>,
}

/// One number, as small as it can be, since a file may have tens of millions.
struct Sample {
    /// Its field and label.
    series: [u32; 2],
    row: u32,
    at: u32,
    value: f64,
}

fn series_of(number: &Printed) -> [u32; 2] {
    [number.place.field as u32, number.place.label as u32]
}

/// The upper half of its bits, which keeps the range of f64, and six digits.
fn packed(value: f64) -> u32 {
    (value.to_bits() >> 32) as u32
}

impl Series {
    /// All that is needed of the current side.
    pub fn digits_only(lines: Lines) -> Result<Self, String> {
        Self::read(lines, |_| Ok(()))
    }

    fn read(
        lines: Lines,
        mut each: impl FnMut(&Printed) -> Result<(), String>,
    ) -> Result<Self, String> {
        let (mut all, mut last) = (Self::default(), None);
        for line in lines {
            for number in numbers(&mut line?.tokens) {
                if number.is_full() && last != Some(series_of(number)) {
                    last = Some(series_of(number));
                    all.full.extend(last);
                }
                each(number)?;
            }
        }
        Ok(all)
    }

    pub fn measure(lines: Lines) -> Result<Self, String> {
        let mut all = Vec::new();
        let Self { full, .. } = Self::read(lines, |number| {
            let at = all.len().try_into().map_err(|_| "a file of text has over 2^32 numbers")?;
            let (series, row) = (series_of(number), number.place.row as u32);
            all.push(Sample { series, row, at, value: number.value });
            Ok(())
        })?;
        all.sort_unstable_by_key(|sample| (sample.series, sample.at));
        let (mut open, mut has_only_integers) = (vec![[0; 2]; all.len()], vec![false; all.len()]);
        let whole = [Noise::of_dtype(DType::F32), Noise::new(DIGITS_SHARE, f64::INFINITY)]
            .map(|noise| noise.of(some(&all)).unwrap_or(noise));
        for field in all.chunk_by(|a, b| a.series[0] == b.series[0]) {
            let has_size = values(field).any(|value| value != 0.0);
            let noises = whole.map(|noise| if has_size { noise.part(some(field)) } else { noise });
            for series in field.chunk_by(|a, b| a.series == b.series) {
                let noises = noises.map(|noise| noise.part(some(series)));
                let are_integers = values(series).all(|own| own.fract() == 0.0)
                    && values(series).any(|own| own.abs() < WHOLE_FLOATS);
                for block in blocks(series) {
                    let [noise, digits] = noises.map(|noise| spread(noise, block));
                    for (own, Sample { at, .. }) in block.iter().enumerate() {
                        open[*at as usize] = [noise[own], digits[own]].map(packed);
                        has_only_integers[*at as usize] = are_integers;
                    }
                }
            }
        }
        Ok(Self { open, has_only_integers, full })
    }

    /// The same lines again, with what is around each number.
    pub fn apply<'a>(&'a self, lines: Lines<'a>) -> Lines<'a> {
        let mut each = self.open.iter().zip(&self.has_only_integers);
        let mut fill = move |mut line: Line| {
            for number in numbers(&mut line.tokens) {
                if let Some((open, &has_only_integers)) = each.next() {
                    let [noise, digits] = open.map(|bits| f64::from_bits(u64::from(bits) << 32));
                    number.around = Around { noise, digits, has_only_integers };
                }
                if !self.full.is_empty() && self.full.contains(&series_of(number)) {
                    number.beside_full();
                }
            }
            line
        };
        Box::new(lines.map(move |line| line.map(&mut fill)))
    }
}

fn values(samples: &[Sample]) -> impl Iterator<Item = f64> {
    samples.iter().map(|sample| sample.value)
}

/// All of few values, or else a sample of them.
fn some(samples: &[Sample]) -> impl Iterator<Item = f64> {
    // Steps of the golden ratio fall in with no row's period.
    let spread =
        |at: usize| ((at as f64 * 0.618_033_988_75).fract() * samples.len() as f64) as usize;
    let place = move |at| if samples.len() > BLOCK { spread(at) } else { at };
    (0..samples.len().min(BLOCK)).map(move |at| samples[place(at)].value)
}

/// They end where rows do, if any does.
fn blocks(mut rest: &[Sample]) -> impl Iterator<Item = &[Sample]> {
    std::iter::from_fn(move || {
        let ends_row = |at: &usize| rest.get(*at).is_none_or(|next| next.row != rest[at - 1].row);
        let length = (1..=rest.len().min(BLOCK)).rfind(ends_row).unwrap_or(BLOCK);
        rest.split_off(..length)
    })
}

/// What each number of a series gets.
fn spread(noise: Noise, series: &[Sample]) -> Vec<f64> {
    let all: Vec<_> = values(series).collect();
    let mut rest = &all[..];
    let rows = series.chunk_by(|a, b| a.row == b.row);
    let rows: Vec<_> = rows.filter_map(|row| rest.split_off(..row.len())).collect();
    let is_flat = rows.len() == 1 || rows.len() == all.len();
    let around = if is_flat { noise.along(&all, None) } else { noise.around(&rows, true) };
    all.iter().zip(around).map(|(value, around)| noise.at(*value, around)).collect()
}
