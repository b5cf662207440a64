//! One call under construction. What its recipe leaves open follows from the parameters' names and types.

use std::collections::BTreeMap;

use twinsor_core::aten::{Kind, Param, Schema};
use twinsor_core::case::Fill;
use twinsor_protocol::{Arg, DType};

use super::dice::Dice;
use super::theme::{self, Theme};
use crate::search::EditableCase;
use crate::search::editable::Operand;

/// In one tensor. The oracle takes about a second over this many.
pub const MAX_ELEMENTS: usize = 270_000;

/// Flags that ask for sparse tensors or random numbers, or that change nothing.
const OFF: [&str; 7] =
    ["sparse", "sparse_grad", "train", "non_blocking", "implicit", "cudnn_enabled", "cudnn_enable"];

/// The numbers that stand where a tensor could.
const OPERANDS: [&str; 7] = ["self", "other", "exponent", "value", "fill_value", "min", "max"];

/// An input or a result that later steps may read.
#[derive(Clone)]
pub struct Value {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

pub struct Call<'a> {
    pub dice: &'a mut Dice,
    pub theme: Theme,
    pub editable: EditableCase,
    pub values: Vec<Value>,
    pub schema: &'static Schema,
    pub args: BTreeMap<String, Arg>,
    /// The first operand.
    pub x: Value,
}

pub fn ints(values: impl IntoIterator<Item = usize>) -> Arg {
    Arg::List(values.into_iter().map(int).collect())
}

pub fn int(value: usize) -> Arg {
    Arg::Int(value as i64)
}

/// `None` if a tensor of `shape` is too large.
pub fn bounded(shape: &[usize]) -> Option<()> {
    let size = shape.iter().fold(1, |size: usize, length| size.saturating_mul((*length).max(1)));
    (size <= MAX_ELEMENTS).then_some(())
}

impl Call<'_> {
    pub fn rank(&self) -> usize {
        self.x.shape.len()
    }

    pub fn param(&self, name: &str) -> Option<&'static Param> {
        self.schema.params.iter().find(|param| param.name == name)
    }

    /// Does nothing if the overload has no such parameter.
    pub fn set(&mut self, name: &str, arg: Arg) {
        if self.param(name).is_some() {
            self.args.insert(name.into(), arg);
        }
    }

    /// A new input.
    pub fn filled(&mut self, shape: &[usize], dtype: DType, fill: &Fill) -> Option<Value> {
        bounded(shape)?;
        let letter = char::from(b"xabcdefghijk"[self.editable.inputs.len().min(11)]);
        let name = self.editable.free_name(&letter.to_string());
        let tensor = theme::tensor(self.dice, fill, dtype, shape);
        self.editable.inputs.push(Operand::new(&name, self.theme.layout(self.dice), tensor));
        let value = Value { name, dtype, shape: shape.to_vec() };
        self.values.push(value.clone());
        Some(value)
    }

    pub fn fresh(&mut self, shape: &[usize], dtype: DType) -> Option<Value> {
        let fill = self.theme.fill(self.dice, dtype);
        self.filled(shape, dtype, &fill)
    }

    /// Often one that the program has already, so that gradients meet and buffers are shared.
    fn shared(&mut self, fits: impl Fn(&Value) -> bool) -> Option<Arg> {
        let known: Vec<_> = self.values.iter().filter(|value| fits(value)).collect();
        let chance = if known.len() > 1 { 45 } else { 12 };
        (!known.is_empty() && self.dice.percent(chance))
            .then(|| Arg::Tensor(self.dice.pick(&known).name.clone()))
    }

    /// A tensor of `shape`, and of the first operand's dtype.
    pub fn tensor(&mut self, shape: &[usize]) -> Option<Arg> {
        let dtype = self.x.dtype;
        let known = self.shared(|value| value.dtype == dtype && value.shape == shape);
        known.or_else(|| Some(Arg::Tensor(self.fresh(shape, dtype)?.name)))
    }

    /// Gives the parameter `name` a tensor of `shape`, or at times none if it may go without.
    pub fn give(&mut self, name: &str, shape: &[usize]) -> Option<()> {
        let Some(param) = self.param(name) else { return Some(()) };
        let is_absent = param.ty.is_optional && self.dice.percent(35);
        let arg = if is_absent { Arg::None } else { self.tensor(shape)? };
        self.set(name, arg);
        Some(())
    }

    /// Whole numbers from `low` to below `high`, with repeats.
    pub fn indices(&mut self, shape: &[usize], low: i64, high: usize) -> Option<Arg> {
        let fill = Fill::Integers { low: low.into(), high: (high as i128).max((low + 1).into()) };
        let dtype = if self.dice.percent(self.theme.mixed / 2) { DType::I32 } else { DType::I64 };
        Some(Arg::Tensor(self.filled(shape, dtype, &fill)?.name))
    }

    /// A shape that broadcasts to `shape`.
    pub fn within(&mut self, shape: &[usize]) -> Vec<usize> {
        if self.dice.percent(50) {
            return shape.to_vec();
        }
        let rest =
            &shape[if self.dice.percent(50) { self.dice.between(0, shape.len()) } else { 0 }..];
        rest.iter().map(|length| if self.dice.percent(35) { 1 } else { *length }).collect()
    }

    /// A tensor that broadcasts with the first operand.
    pub fn partner(&mut self, dtype: DType) -> Option<Arg> {
        let own = self.x.shape.clone();
        let fits = |value: &Value| {
            let mut pairs = value.shape.iter().rev().zip(own.iter().rev());
            value.dtype == dtype
                && value.shape.len() <= own.len()
                && pairs.all(|(a, b)| a == b || *a == 1)
        };
        if let Some(known) = self.shared(fits) {
            return Some(known);
        }
        let mut shape = self.within(&own);
        if !self.schema.op.ends_with('_') && self.dice.percent(20) {
            let ones = shape.iter_mut().rev().zip(own.iter().rev()).filter(|(_, own)| **own == 1);
            ones.for_each(|(length, _)| *length = self.dice.between(1, 3));
            if shape.len() == own.len() && self.dice.percent(50) {
                shape.insert(0, 2);
            }
        }
        Some(Arg::Tensor(self.fresh(&shape, dtype)?.name))
    }

    /// `axis` of `rank`, counted from either end.
    pub fn spelled(&mut self, axis: usize, rank: usize) -> Arg {
        Arg::Int(axis as i64 - if self.dice.percent(40) { rank.max(1) as i64 } else { 0 })
    }

    /// Sets `dim`, and returns that axis and its length.
    pub fn axis(&mut self) -> (usize, usize) {
        let longest = (0..self.rank()).max_by_key(|axis| self.x.shape[*axis]).unwrap_or(0);
        let axis = if self.dice.percent(35) { longest } else { self.dice.below(self.rank()) };
        let dim = self.spelled(axis, self.rank());
        self.set("dim", dim);
        (axis, self.x.shape.get(axis).copied().unwrap_or(1))
    }

    /// `count` different axes, in any order.
    pub fn axes(&mut self, count: usize) -> Arg {
        let order = self.dice.order(self.rank().max(1));
        Arg::List(
            order.into_iter().take(count).map(|axis| self.spelled(axis, self.rank())).collect(),
        )
    }

    /// Gives a value to each parameter that has none. `None` if one is of a kind that it cannot make.
    pub fn complete(&mut self) -> Option<()> {
        let mut has_subject = false;
        for param in &self.schema.params {
            if !self.args.contains_key(param.name) {
                let is_mask = ["mask", "condition"].contains(&param.name);
                let arg = match (param.ty.kind, param.ty.list) {
                    (Kind::Tensor, None) if is_mask => self.partner(DType::Bool)?,
                    (Kind::Tensor, None) if !std::mem::replace(&mut has_subject, true) => {
                        Arg::Tensor(self.x.name.clone())
                    }
                    _ => self.argument(param)?,
                };
                self.set(param.name, arg);
            }
        }
        Some(())
    }

    fn argument(&mut self, param: &Param) -> Option<Arg> {
        let (name, dtype, rank) = (param.name, self.x.dtype, self.rank());
        let usual = param.default.clone().or(param.ty.is_optional.then_some(Arg::None));
        let keeps_default = match param.ty.kind {
            Kind::Other => 100,
            Kind::DType | Kind::MemoryFormat => 80,
            _ if name.starts_with("dim") => 20,
            _ => 40,
        };
        if usual.is_some() && self.dice.percent(keeps_default) {
            return usual;
        }
        let word = |dice: &mut Dice, words: &[&str]| Arg::Str(dice.pick(words).into());
        Some(match (param.ty.kind, param.ty.list.is_some(), name) {
            (Kind::Tensor, false, "value") => self.tensor(&[])?,
            (Kind::Tensor, false, _) => {
                let is_mixed = self.dice.percent(self.theme.mixed);
                let dtype = if is_mixed { theme::dtype(self.dice) } else { dtype };
                self.partner(dtype)?
            }
            (Kind::Tensor, true, _) => {
                let other = self.tensor(&self.x.shape.clone())?;
                Arg::List(vec![Arg::Tensor(self.x.name.clone()), other])
            }
            (Kind::Int, false, "reduction") => int(self.dice.below(3)),
            (Kind::Int, false, "diagonal" | "decimals" | "offset") => Arg::Int(self.dice.around(3)),
            (Kind::Int, false, "dim") => {
                self.axis();
                self.args.remove("dim")?
            }
            (Kind::Int, false, _) if name.contains("dim") => {
                let axis = self.dice.below(rank);
                self.spelled(axis, rank)
            }
            (Kind::Int, true, _) if name.contains("dim") => {
                let count = if self.dice.percent(50) { 1 } else { self.dice.between(0, rank) };
                self.axes(count)
            }
            (Kind::Int, false, _) => int(self.dice.between(1, 3)),
            (Kind::Int, true, _) => {
                let count = param.ty.list.and_then(|list| list.length).unwrap_or(rank);
                ints((0..count).map(|_| self.dice.between(1, 3)))
            }
            (Kind::Bool, false, _) => Arg::Bool(!OFF.contains(&name) && self.dice.percent(55)),
            (Kind::Float, false, "eps") => Arg::Float(self.dice.pick(&[1e-5, 1e-12, 1e-3, 0.5])),
            (Kind::Float, false, "dropout_p") => Arg::Float(0.0),
            (Kind::Float, false, _) => Arg::Float(self.dice.pick(&[0.0, 0.1, 0.25, 0.5, 0.9, 1.0])),
            (Kind::Scalar, false, "correction") => int(self.dice.below(3)),
            (Kind::Scalar, false, "ord") => Arg::Float(self.dice.pick(&[
                0.0,
                1.0,
                2.0,
                3.0,
                0.5,
                -1.0,
                f64::INFINITY,
                -f64::INFINITY,
            ])),
            (Kind::Scalar, false, _) => {
                self.theme.number(self.dice, dtype, OPERANDS.contains(&name))
            }
            (Kind::Str, _, "rounding_mode") => word(self.dice, &["trunc", "floor"]),
            (Kind::Str, _, "approximate") => word(self.dice, &["tanh"]),
            (Kind::Str, _, "reduce") => word(self.dice, &["add", "add", "multiply"]),
            (Kind::DType, ..) => Arg::DType(theme::dtype(self.dice)),
            (Kind::MemoryFormat, ..) => Arg::MemoryFormat(
                if rank == 4 { "channels_last" } else { "contiguous_format" }.into(),
            ),
            _ => usual?,
        })
    }
}
