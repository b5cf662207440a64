use candle_core::{DType, Device::Cpu, Result, Tensor};

fn main() -> Result<()> {
    let result = Tensor::new(&[1., f32::INFINITY], &Cpu)?.cumsum(0)?;
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [1., f64::INFINITY];
    println!("expected {expected:?}, got {got:?}");
    std::process::exit(if got == expected { 0 } else { 3 })
}
