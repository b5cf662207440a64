use candle_core::{DType, Device::Cpu, Result, Var};

fn main() -> Result<()> {
    let x = Var::new(&[2f32, 2.], &Cpu)?;
    let gradients = x.max_all()?.sum_all()?.backward()?;
    let result = gradients.get(&x).expect("a gradient");
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    println!("expected gradients that add up to 1, got {got:?}");
    std::process::exit(if got.iter().sum::<f64>() == 1. { 0 } else { 3 })
}
