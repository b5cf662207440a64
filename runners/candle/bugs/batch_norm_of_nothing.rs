use candle_core::{DType, Device::Cpu, Result, Tensor};
use candle_nn::BatchNorm;

fn main() -> Result<()> {
    let layer =
        BatchNorm::new_no_bias(1, Tensor::new(&[0f32], &Cpu)?, Tensor::new(&[1f32], &Cpu)?, 1e-5)?;
    layer.forward_train(&Tensor::zeros((0, 1), DType::F32, &Cpu)?)?;
    let result = layer.running_mean();
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [0.];
    println!("expected {expected:?}, got {got:?}");
    std::process::exit(if got == expected { 0 } else { 3 })
}
