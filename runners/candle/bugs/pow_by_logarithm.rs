use candle_core::{DType, Device::Cpu, Result, Tensor};

fn main() -> Result<()> {
    let result = Tensor::new(&[-2f32], &Cpu)?.pow(&Tensor::new(&[2f32], &Cpu)?)?;
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [4.];
    println!("expected {expected:?}, got {got:?}");
    let is_right = got.iter().zip(expected).all(|(x, y)| (x / y - 1.).abs() < 1e-5);
    std::process::exit(if is_right { 0 } else { 3 })
}
