use candle_core::{DType, Device::Cpu, Result, Tensor};

fn main() -> Result<()> {
    let x = Tensor::new(&[[2048f32, 1., 1.]], &Cpu)?.to_dtype(DType::F16)?;
    let result = x.matmul(&Tensor::ones((3, 2), DType::F16, &Cpu)?)?;
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [2050., 2050.];
    println!("expected {expected:?}, got {got:?}");
    std::process::exit(if got == expected { 0 } else { 3 })
}
