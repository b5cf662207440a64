use candle_core::{DType, Device::Cpu, Result, Tensor};

fn main() -> Result<()> {
    let result = Tensor::new(&[-1e-8f32], &Cpu)?.elu(1.)?;
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [-1e-8];
    println!("expected {expected:?}, got {got:?}");
    let is_right = got.iter().zip(expected).all(|(x, y)| (x / y - 1.).abs() < 1e-3);
    std::process::exit(if is_right { 0 } else { 3 })
}
