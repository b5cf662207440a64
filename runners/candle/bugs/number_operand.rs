use candle_core::{DType, Device::Cpu, Result, Tensor};

fn main() -> Result<()> {
    let result = (Tensor::new(&[6i64], &Cpu)? / 3.)?;
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [2.];
    println!("expected {expected:?}, got {got:?}");
    std::process::exit(if got == expected { 0 } else { 3 })
}
