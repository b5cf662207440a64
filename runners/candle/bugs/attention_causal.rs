use candle_core::{DType, Device::Cpu, Result, Tensor};
use candle_nn::attention::{AttnMask, flash_attn};

fn main() -> Result<()> {
    let v = Tensor::arange(0f32, 6., &Cpu)?.reshape((2, 3, 1, 1))?;
    let (q, k) = (Tensor::zeros((2, 2, 1, 1), DType::F32, &Cpu)?, v.zeros_like()?);
    let result = flash_attn::<f32>(&q, &k, &v, 1., AttnMask::causal(), None, None)?;
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [0., 0.5, 3., 3.5];
    println!("expected {expected:?}, got {got:?}");
    std::process::exit(if got == expected { 0 } else { 3 })
}
