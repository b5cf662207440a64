//! What one program leans to: the dtypes, sizes, layouts and values that have broken real libraries.

use twinsor_core::case::{Fill, LAYOUTS, Layout};
use twinsor_core::document::Table;
use twinsor_core::element::Number;
use twinsor_protocol::{Arg, DType, Tensor};

use super::dice::Dice;

const DTYPES: [(usize, DType); 10] = [
    (48, DType::F32),
    (11, DType::F16),
    (10, DType::BF16),
    (7, DType::F64),
    (7, DType::I64),
    (7, DType::I32),
    (4, DType::U8),
    (4, DType::Bool),
    (1, DType::I16),
    (1, DType::I8),
];

/// Around the widths of vectors, warps, tiles and workgroups.
const TAILS: [usize; 22] =
    [7, 8, 9, 12, 15, 16, 17, 25, 31, 32, 33, 63, 64, 65, 127, 129, 255, 256, 257, 513, 1025, 1040];

/// Past the limits of halves' whole numbers, 16-bit indices, launch grids and shared memory.
const LONG: [usize; 6] = [2049, 4096, 4099, 32769, 65536, 65537];

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Small,
    Tail,
    Long,
    Empty,
    NoAxes,
}

#[derive(Clone, Copy)]
pub struct Theme {
    pub dtype: DType,
    pub size: Size,
    /// The chances, in percent, that an input is a view, has another dtype, or has extreme values.
    pub views: usize,
    pub mixed: usize,
    pub extremes: usize,
}

impl Theme {
    pub fn new(dice: &mut Dice) -> Self {
        let sizes = [
            (54, Size::Small),
            (34, Size::Tail),
            (2, Size::Long),
            (5, Size::Empty),
            (5, Size::NoAxes),
        ];
        Self {
            dtype: dtype(dice),
            size: dice.weighted(&sizes),
            views: dice.pick(&[0, 40, 80]),
            mixed: dice.pick(&[0, 0, 0, 50]),
            extremes: dice.pick(&[0, 0, 0, 60]),
        }
    }

    /// What even the first version of a backend takes.
    pub fn plain(dtype: DType) -> Self {
        Self { dtype, size: Size::Small, views: 0, mixed: 0, extremes: 0 }
    }

    /// That of a program's first input, with a rank from `low` to `high`.
    pub fn shape(self, dice: &mut Dice, (low, high): (usize, usize)) -> Vec<usize> {
        let usual = dice.weighted(&[(5, 1), (8, 2), (5, 3), (3, 4), (1, 5)]);
        let rank = match self.size {
            Size::NoAxes => low,
            _ if (low..=high).contains(&usual) => usual,
            _ => dice.between(low.max(1), high),
        };
        let most = match self.size {
            Size::Long => 2,
            Size::Tail if rank > 2 => 3,
            _ => 6,
        };
        let mut shape: Vec<_> = (0..rank).map(|_| dice.between(1, most)).collect();
        let axis = if dice.percent(40) { rank.saturating_sub(1) } else { dice.below(rank) };
        if let Some(length) = shape.get_mut(axis) {
            *length = match self.size {
                Size::Tail if dice.percent(25) => dice.between(7, 300),
                Size::Tail => dice.pick(&TAILS),
                Size::Long => dice.pick(&LONG),
                Size::Empty => 0,
                _ => *length,
            };
        }
        shape
    }

    /// That of an axis which an op adds, such as the columns of a product.
    pub fn length(self, dice: &mut Dice) -> usize {
        match self.size {
            Size::Tail if dice.percent(35) => dice.pick(&TAILS[..14]),
            Size::Empty if dice.percent(20) => 0,
            Size::Long => dice.between(1, 2),
            _ => dice.between(1, 5),
        }
    }

    pub fn layout(self, dice: &mut Dice) -> Layout {
        if dice.percent(self.views) { dice.pick(&LAYOUTS[1..]).1 } else { Layout::Contiguous }
    }

    pub fn fill(self, dice: &mut Dice, dtype: DType) -> Fill {
        let normal = |mean, std| Fill::Normal { mean, std };
        let named = |name| {
            twinsor_cases::fill::parse(name, &Table::default(), dtype).unwrap_or(Fill::Mixed)
        };
        let among =
            |odd: f64| Fill::Choice([odd, 1.5, -2.0, 0.25, 3.0, -0.7].map(Number::Float).into());
        let is_extreme = dice.percent(self.extremes);
        match dtype {
            DType::Bool => normal(dice.pick(&[0.0, 0.0, 0.0, 1.5, -1.5]), 1.0),
            _ if is_extreme && (!dtype.is_float() || dice.percent(55)) => {
                named(dice.pick(&["edge", "edge", "extreme", "tiny", "huge"]))
            }
            _ if is_extreme => {
                among(dice.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0]))
            }
            _ if dtype.is_float() => dice.weighted(&[
                (9, normal(0.0, 1.0)),
                (3, normal(0.0, 12.0)),
                (2, Fill::Uniform { low: 0.05, high: 3.0 }),
                (3, Fill::Integers { low: -2, high: 3 }),
                (1, normal(1000.0, 1.0)),
                (1, Fill::Uniform { low: -220.0, high: -80.0 }),
                (1, Fill::LogUniform { low: 1e-6, high: 1e-2 }),
                (1, Fill::Const(Number::Float(0.1))),
                (1, Fill::Const(Number::Float(1.0))),
                (1, Fill::Ramp { start: 0 }),
            ]),
            _ => dice.weighted(&[
                (4, normal(0.0, 10.0)),
                (3, Fill::Integers { low: 1, high: 8 }),
                (2, Fill::Integers { low: 0, high: 3 }),
                (1, normal(0.0, 1000.0)),
            ]),
        }
    }

    /// A number to go with a tensor of `dtype`. Only an operand may be extreme, and not a setting.
    pub fn number(self, dice: &mut Dice, dtype: DType, is_operand: bool) -> Arg {
        let is_extreme = is_operand && dice.percent(self.extremes / 2);
        let floats = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 1e30, -1e-30, 65520.0];
        match dice.percent(if dtype.is_float() { 70 } else { 12 }) {
            true if is_extreme => Arg::Float(dice.pick(&floats)),
            true if dice.percent(30) => Arg::Float((dice.0.normal() * 300.0).round() / 100.0),
            true => Arg::Float(
                dice.pick(&[0.0, 1.0, -1.0, 0.5, -0.5, 2.0, 0.1, 1.5, -2.5, 1e-3, 100.0]),
            ),
            false if is_extreme => {
                Arg::Int(dice.pick(&[255, 256, -129, 2049, (1 << 24) + 1, 1 << 40]))
            }
            false if is_operand && dice.percent(4) => Arg::Bool(dice.percent(50)),
            false => Arg::Int(dice.pick(&[0, 1, 1, 2, 2, 3, 5, 7, -1, -2, -3, 31])),
        }
    }
}

pub fn dtype(dice: &mut Dice) -> DType {
    dice.weighted(&DTYPES)
}

pub fn tensor(dice: &mut Dice, fill: &Fill, dtype: DType, shape: &[usize]) -> Tensor {
    let mut data = Vec::new();
    let count = shape.iter().product();
    fill.generate(dtype, count, &mut dice.0, &mut |value| value.encode(dtype, &mut data));
    Tensor { dtype, shape: shape.to_vec(), data }
}
