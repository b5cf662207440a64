use candle_core::{DType, Device::Cpu, Result, Tensor, Var};

fn main() -> Result<()> {
    let x = Var::new(&[1e-30f32], &Cpu)?;
    let gradients = (Tensor::new(&[1e-30f32], &Cpu)? / x.as_tensor())?.sum_all()?.backward()?;
    let result = gradients.get(&x).expect("a gradient");
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [-1e30];
    println!("expected {expected:?}, got {got:?}");
    let is_right = got.iter().zip(expected).all(|(x, y)| (x / y - 1.).abs() < 1e-5);
    std::process::exit(if is_right { 0 } else { 3 })
}
