use candle_core::{DType, Device::Cpu, Result, Tensor};

fn main() -> Result<()> {
    let result = Tensor::new(&[3., f32::NAN, 1., 2.], &Cpu)?.sort_last_dim(true)?.0;
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let numbers: Vec<_> = got.iter().filter(|x| !x.is_nan()).collect();
    println!("expected 1, 2, 3 in order, and NaN anywhere, got {got:?}");
    std::process::exit(if numbers.is_sorted() { 0 } else { 3 })
}
