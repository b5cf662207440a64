use candle_core::{Device::Cpu, Module, Result, Tensor, Var};
use candle_nn::LayerNorm;

fn main() -> Result<()> {
    let bias = Var::new(&[0f32, 0.], &Cpu)?;
    let layer = LayerNorm::new(Tensor::new(&[1f32, 1.], &Cpu)?, bias.as_tensor().clone(), 1e-5);
    let gradients = layer.forward(&Tensor::new(&[0f32, 1.], &Cpu)?)?.sum_all()?.backward()?;
    let got = gradients.get(&bias);
    println!("expected a gradient of [1, 1], got {got:?}");
    std::process::exit(if got.is_some() { 0 } else { 3 })
}
