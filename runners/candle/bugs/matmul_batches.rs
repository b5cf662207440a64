use candle_core::{DType, Device::Cpu, Module, Result, Tensor};
use candle_nn::Linear;

fn main() -> Result<()> {
    let x = Tensor::arange(0f32, 8., &Cpu)?.reshape((2, 2, 2))?.t()?;
    let result = Linear::new(Tensor::new(&[[1f32, 0.]], &Cpu)?, None).forward(&x)?;
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [0., 1., 4., 5.];
    println!("expected {expected:?}, got {got:?}");
    std::process::exit(if got == expected { 0 } else { 3 })
}
