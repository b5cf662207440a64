use candle_core::{DType, Device::Cpu, Result, Tensor};

fn main() -> Result<()> {
    let index = Tensor::zeros((2, 1, 1), DType::I64, &Cpu)?;
    let result = Tensor::new(&[[[1f32], [2.]], [[3.], [4.]]], &Cpu)?.gather(&index, 2)?;
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [1., 3.];
    println!("expected {expected:?}, got {got:?}");
    std::process::exit(if got == expected { 0 } else { 3 })
}
