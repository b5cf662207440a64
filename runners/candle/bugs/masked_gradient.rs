use candle_core::{DType, Device::Cpu, Result, Var};

fn main() -> Result<()> {
    let x = Var::new(&[-1f32], &Cpu)?;
    let gradients = x.relu()?.sqrt()?.sum_all()?.backward()?;
    let result = gradients.get(&x).expect("a gradient");
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [0.];
    println!("expected {expected:?}, got {got:?}");
    std::process::exit(if got == expected { 0 } else { 3 })
}
