use candle_core::{DType, Device::Cpu, Result, Tensor};
use candle_nn::ops;

fn main() -> Result<()> {
    let result = ops::mish(&Tensor::new(&[-20f32], &Cpu)?)?;
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [-4.12231e-8];
    println!("expected {expected:?}, got {got:?}");
    let is_right = got.iter().zip(expected).all(|(x, y)| (x / y - 1.).abs() < 1e-3);
    std::process::exit(if is_right { 0 } else { 3 })
}
