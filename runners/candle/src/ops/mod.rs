//! The table from ATen's overloads to candle's functions.

mod attention;
mod elementwise;
mod layers;
mod moves;
mod reduce;
mod windows;

use candle_core::Tensor;
use twinsor_protocol::Step;

use crate::call::Call;
use crate::error::{Result, lacks};
use crate::transfer::Value;

/// Gives a step's results, and then the new value of each input that it mutates.
type Function = fn(&Call) -> Result<Vec<Value>>;

/// An op, its overloads, and what runs them.
type Op = (&'static str, &'static [&'static str], Function);

const DEFAULT: &[&str] = &["default"];

fn all() -> impl Iterator<Item = &'static Op> {
    [elementwise::OPS, reduce::OPS, moves::OPS, layers::OPS, windows::OPS, attention::OPS]
        .into_iter()
        .flatten()
}

pub fn find(Step { op, overload, .. }: &Step) -> Result<Function> {
    let found = all().find(|(name, overloads, _)| name == op && overloads.contains(&&**overload));
    let lacking = || lacks(&format!("a function for {op}.{overload}"));
    found.map(|(_, _, function)| *function).ok_or_else(lacking)
}

pub fn has_gradient(step: &Step) -> bool {
    step.op != attention::NAME
}

fn one(result: candle_core::Result<Tensor>) -> Result<Vec<Value>> {
    Ok(vec![result?.into()])
}
