use candle_core::{DType, Device::Cpu, Result, Tensor};

fn main() -> Result<()> {
    let result = Tensor::zeros(0, DType::F32, &Cpu)?.var(0)?;
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    println!("expected [NaN], got {got:?}");
    std::process::exit(if got[0].is_nan() { 0 } else { 3 })
}
