use candle_core::{DType, Device::Cpu, Result, Tensor};

fn main() -> Result<()> {
    let x = Tensor::new(&[1e-38f32; 32], &Cpu)?.to_dtype(DType::BF16)?;
    let result = (&x + x.zeros_like()?)?.get(0)?;
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [1e-38];
    println!("expected {expected:?}, got {got:?}");
    let is_right = got.iter().zip(expected).all(|(x, y)| (x / y - 1.).abs() < 1e-2);
    std::process::exit(if is_right { 0 } else { 3 })
}
