use candle_core::{DType, Device::Cpu, Module, Result, Tensor};
use candle_nn::LayerNorm;

fn main() -> Result<()> {
    let layer =
        LayerNorm::new(Tensor::new(&[1f32, 1.], &Cpu)?, Tensor::new(&[0f32, 0.], &Cpu)?, 1e-5);
    let result = layer.forward(&Tensor::new(&[40000f32, 40001.], &Cpu)?)?;
    let got: Vec<f64> = result.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
    let expected = [-0.99998, 0.99998];
    println!("expected {expected:?}, got {got:?}");
    let is_right = got.iter().zip(expected).all(|(x, y)| (x / y - 1.).abs() < 1e-3);
    std::process::exit(if is_right { 0 } else { 3 })
}
