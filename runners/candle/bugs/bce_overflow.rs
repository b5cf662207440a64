use candle_core::{DType, Device::Cpu, Result, Tensor};
use candle_nn::loss;

fn main() -> Result<()> {
    let (logit, target) = (Tensor::new(&[17f32], &Cpu)?, Tensor::new(&[0f32], &Cpu)?);
    let result = loss::binary_cross_entropy_with_logit(&logit, &target)?;
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [17.];
    println!("expected {expected:?}, got {got:?}");
    let is_right = got.iter().zip(expected).all(|(x, y)| (x / y - 1.).abs() < 1e-5);
    std::process::exit(if is_right { 0 } else { 3 })
}
