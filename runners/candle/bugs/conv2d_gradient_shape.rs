use candle_core::{Device::Cpu, Result, Tensor, Var};

fn main() -> Result<()> {
    let x = Var::new(&[[[[1f32, 2.]]]], &Cpu)?;
    let y = x.conv2d(&Tensor::new(&[[[[1f32]]]], &Cpu)?, 0, 2, 1, 1)?;
    let error = y.sum_all()?.backward().err();
    println!("expected no error, got {error:?}");
    std::process::exit(if error.is_none() { 0 } else { 3 })
}
