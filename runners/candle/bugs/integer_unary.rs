use std::panic::{AssertUnwindSafe, catch_unwind};

use candle_core::{Device::Cpu, Result, Tensor};

fn main() -> Result<()> {
    let x = Tensor::new(&[1i64], &Cpu)?;
    let has_panicked = catch_unwind(AssertUnwindSafe(|| x.neg())).is_err();
    println!("expected [-1], got a panic: {has_panicked}");
    std::process::exit(if has_panicked { 3 } else { 0 })
}
