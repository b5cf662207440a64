use std::panic::{AssertUnwindSafe, catch_unwind};

use candle_core::{Device::Cpu, Result, Tensor};

fn main() -> Result<()> {
    let x = Tensor::new(&[[[[1f32]]]], &Cpu)?;
    let has_panicked = catch_unwind(AssertUnwindSafe(|| x.conv2d(&x, 0, 0, 1, 1))).is_err();
    println!("expected an error, got a panic: {has_panicked}");
    std::process::exit(if has_panicked { 3 } else { 0 })
}
