use candle_core::{Device::Cpu, Result, Tensor};

fn main() -> Result<()> {
    let length = Tensor::arange_step(0f32, 1., 0.01, &Cpu)?.dims1()?;
    println!("expected 100 elements, got {length}");
    std::process::exit(if length == 100 { 0 } else { 3 })
}
