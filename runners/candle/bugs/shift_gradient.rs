use candle_core::{DType, Device::Cpu, Result, Var};

fn main() -> Result<()> {
    let x = Var::zeros((1000, 2), DType::F32, &Cpu)?;
    let gradients = x.log_sum_exp(0)?.sum_all()?.backward()?;
    let result = gradients.get(&x).expect("a gradient");
    let result = result.get(0)?.get(0)?;
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [1e-3];
    println!("expected {expected:?}, got {got:?}");
    let is_right = got.iter().zip(expected).all(|(x, y)| (x / y - 1.).abs() < 1e-3);
    std::process::exit(if is_right { 0 } else { 3 })
}
