use candle_core::{DType, Device::Cpu, Result, Tensor};

fn main() -> Result<()> {
    let kernel = Tensor::new(&[[[1f32, 2.], [3., 4.]]], &Cpu)?.t()?;
    let result = Tensor::new(&[[[0f32, 1.], [0., 0.]]], &Cpu)?.conv1d(&kernel, 0, 1, 1, 1)?;
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [3.];
    println!("expected {expected:?}, got {got:?}");
    std::process::exit(if got == expected { 0 } else { 3 })
}
