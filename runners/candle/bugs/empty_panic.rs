use std::panic::{AssertUnwindSafe, catch_unwind};

use candle_core::{DType, Device::Cpu, Result, Tensor};

fn main() -> Result<()> {
    let x = Tensor::zeros(0, DType::F32, &Cpu)?;
    let has_panicked = catch_unwind(AssertUnwindSafe(|| x.roll(1, 0))).is_err();
    println!("expected an empty tensor, got a panic: {has_panicked}");
    std::process::exit(if has_panicked { 3 } else { 0 })
}
