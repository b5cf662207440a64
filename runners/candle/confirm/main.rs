//! Each finding with candle alone: no harness and no runner.
//!
//! It prints a line for each program, with its name and the elements of its result, or `panic`
//! or `error`. findings.py has the same programs in PyTorch, and check.py compares the two.

mod failures;
mod gradients;
mod values;

use std::panic;

use candle_core::{DType, Device, Result, Shape, Tensor};

/// Named as the case in ../findings/ that does the same.
type Program = (&'static str, fn() -> Result<Tensor>);

const CPU: &Device = &Device::Cpu;
const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn typed(values: &[f64], dtype: DType) -> Result<Tensor> {
    Tensor::new(values, CPU)?.to_dtype(dtype)
}

fn vector(values: &[f64]) -> Result<Tensor> {
    typed(values, DType::F32)
}

fn shaped(values: &[f64], shape: impl Into<Shape>) -> Result<Tensor> {
    vector(values)?.reshape(shape.into())
}

/// An image of one row.
fn row(values: &[f64]) -> Result<Tensor> {
    shaped(values, (1, 1, 1, values.len()))
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    for (name, program) in [values::ALL, gradients::ALL, failures::ALL].into_iter().flatten() {
        let elements = || program()?.flatten_all()?.to_dtype(DType::F64)?.to_vec1::<f64>();
        match panic::catch_unwind(elements) {
            Ok(Ok(elements)) => println!("{name} {elements:?}"),
            Ok(Err(_)) => println!("{name} error"),
            Err(_) => println!("{name} panic"),
        }
    }
}
