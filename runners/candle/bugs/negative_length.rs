use candle_core::{DType, Device::Cpu, Result, Tensor};

fn main() -> Result<()> {
    // With no batch nothing is written, so this does not corrupt the heap.
    let x = Tensor::zeros((0, 1, 1, 1), DType::F32, &Cpu)?;
    let got = x
        .conv_transpose2d(&Tensor::new(&[[[[1f32]]]], &Cpu)?, 1, 0, 1, 1)
        .map(|y| y.dims().to_vec());
    println!("expected an error, got {got:?}");
    std::process::exit(if got.is_err() { 0 } else { 3 })
}
