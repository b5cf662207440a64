//! A whole runner in Rust, to copy from. Its tensors are a shape and a `Vec<f32>`.

use twinsor_protocol::{Backend, Call, DType, Failure, Input, Tensor};

struct Array(Vec<usize>, Vec<f32>);

fn map(call: &Call<Array>, function: impl Fn(f32) -> f32) -> Result<Array, Failure> {
    let Array(shape, values) = call.tensor("self")?;
    Ok(Array(shape.clone(), values.iter().copied().map(function).collect()))
}

fn dot(call: &Call<Array>) -> Result<Array, Failure> {
    let (a, b) = (call.tensor("self")?, call.tensor("tensor")?);
    if a.0.len() != 1 || a.0 != b.0 {
        return Err(Failure::Rejected("dot takes two vectors of one length".into()));
    }
    Ok(Array(vec![], vec![a.1.iter().zip(&b.1).map(|(a, b)| a * b).sum()]))
}

fn main() -> std::process::ExitCode {
    let upload = |x: &Input| Ok(Array(x.shape.clone(), x.contiguous().to_f32()));
    // A call that sets an argument which its op does not read is declined.
    Backend::new(upload, |x| Ok(Tensor::from_f32(&x.0, &x.1)))
        .dtypes(&[DType::F32])
        .op("dot", dot)
        .op("exp", |call| map(call, f32::exp))
        .op("mul.Scalar", |call| call.number("other").and_then(|k| map(call, |x| x * k as f32)))
        .serve("rust", "0.1")
}
