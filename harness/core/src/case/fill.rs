//! The elements of an input that gives only its shape.

use twinsor_protocol::{DType, Kind};

use super::Random;
use crate::element::Number;

#[derive(Clone, Debug, PartialEq)]
pub enum Fill {
    Normal {
        mean: f64,
        std: f64,
    },
    Uniform {
        low: f64,
        high: f64,
    },
    Const(Number),
    Ramp {
        start: i128,
    },
    Mixed,
    /// Whole numbers in `low..high`.
    Integers {
        low: i128,
        high: i128,
    },
    /// Either sign, with magnitudes spread evenly over the exponents.
    LogUniform {
        low: f64,
        high: f64,
    },
    /// Every value once if there is room, in random places among random repeats.
    Choice(Vec<Number>),
    /// A ramp in random order: no ties.
    Shuffled {
        start: i128,
    },
}

impl Fill {
    /// Calls `emit` with each of `count` elements. The parts of a complex one are drawn one by one.
    pub fn generate(
        &self,
        dtype: DType,
        count: usize,
        random: &mut Random,
        emit: &mut dyn FnMut(Number),
    ) {
        let is_whole = match self {
            Self::Const(_) | Self::Ramp { .. } | Self::Shuffled { .. } => true,
            Self::Choice(values) => matches!(values[..], [Number::Complex(..), ..]),
            _ => false,
        };
        if dtype.is_complex() && !is_whole {
            let mut parts = Vec::with_capacity(2 * count);
            let mut push = |part: Number| parts.push(part.to_f64());
            self.generate(dtype.real(), 2 * count, random, &mut push);
            return parts.chunks(2).for_each(|pair| emit(Number::Complex(pair[0], pair[1])));
        }
        let (least, most) = dtype.integer_range().unwrap_or_default();
        let real = |value: f64| match dtype.kind() {
            Kind::Float(_) | Kind::Complex(_) => Number::Float(value),
            Kind::Bool => Number::Int((value > 0.0).into()),
            Kind::Unsigned => Number::Int((value.abs().round() as i128).min(most)),
            Kind::Signed => Number::Int((value.round() as i128).clamp(least, most)),
        };
        let nth = |start: i128, at: usize| {
            let value = start + at as i128;
            Number::Int(if dtype == DType::Bool { value & 1 } else { value })
        };
        let mut order = Vec::new();
        match self {
            Self::Shuffled { .. } => order.extend(0..count),
            Self::Choice(values) => {
                order.extend(0..values.len());
                order.extend(
                    (values.len()..count).map(|_| random.below(values.len() as u64) as usize),
                );
            }
            _ => {}
        }
        random.shuffle(&mut order);
        (0..count).for_each(|at| {
            emit(match *self {
                Self::Normal { mean, std } => real(mean + std * random.normal()),
                Self::Uniform { low, high } => {
                    let share = random.unit();
                    real(low * (1.0 - share) + high * share)
                }
                Self::Const(value) => value,
                Self::Ramp { start } => nth(start, at),
                Self::Shuffled { start } => nth(start, order[at]),
                Self::Mixed => real(at as f64 * if at % 2 == 0 { 1.0 } else { -1.0 } / 7.0),
                Self::Integers { low, high } => {
                    Number::Int(low + i128::from(random.below(high.abs_diff(low) as u64)))
                }
                Self::LogUniform { low, high } => {
                    real(random.sign() * random.log_uniform(low, high))
                }
                Self::Choice(ref values) => values[order[at]],
            })
        });
    }
}
