use candle_core::{DType, Device::Cpu, Result, Tensor, Var};

fn main() -> Result<()> {
    let x = Var::from_tensor(&Tensor::new(&[50f32], &Cpu)?.to_dtype(DType::F16)?)?;
    let gradients = x.gelu()?.sum_all()?.backward()?;
    let result = gradients.get(&x).expect("a gradient");
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [1.];
    println!("expected {expected:?}, got {got:?}");
    std::process::exit(if got == expected { 0 } else { 3 })
}
