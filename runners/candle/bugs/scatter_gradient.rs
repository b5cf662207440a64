use candle_core::{DType, Device::Cpu, Result, Tensor, Var};

fn main() -> Result<()> {
    let (index, source) = (Tensor::new(&[0i64], &Cpu)?, Tensor::new(&[2f32], &Cpu)?);
    let x = Var::new(&[1f32], &Cpu)?;
    let gradients = x.scatter_add(&index, &source, 0)?.sum_all()?.backward()?;
    let result = gradients.get(&x).expect("a gradient");
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [1.];
    println!("expected {expected:?}, got {got:?}");
    std::process::exit(if got == expected { 0 } else { 3 })
}
