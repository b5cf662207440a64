//! Values whose order PyTorch leaves open: those of an unsorted `topk`.

use twinsor_core::element::{Number, bytes_at, count};
use twinsor_protocol::Tensor;

/// `current` with each lane along `dim` put in the order that the golden's has.
pub fn align(golden: &Tensor, current: &Tensor, dim: usize) -> Option<Tensor> {
    let shape = &golden.shape;
    let (&length, inner) = (shape.get(dim)?, shape[dim + 1..].iter().product::<usize>());
    if (golden.dtype, shape) != (current.dtype, &current.shape) {
        return None;
    }
    let (size, mut aligned) = (golden.dtype.size(), current.clone());
    for lane in 0..count(golden).checked_div(length)? {
        let sorted = |tensor| {
            let position = |at| (lane / inner * length + at) * inner + lane % inner;
            let mut positions: Vec<_> = (0..length).map(position).collect();
            positions.sort_by_key(|&position| rank(Number::at(tensor, position)));
            positions
        };
        for (to, from) in sorted(golden).into_iter().zip(sorted(current)) {
            aligned.data[to * size..][..size].copy_from_slice(bytes_at(current, from));
        }
    }
    Some(aligned)
}

/// A number's place in PyTorch's order, where the zeros are equal and NaN is the largest.
pub fn rank(number: Number) -> i128 {
    match number {
        Number::Int(value) => value,
        Number::Complex(re, _) => rank(Number::Float(re)),
        Number::Float(value) if value.is_nan() => i64::MAX.into(),
        Number::Float(value) => {
            i128::from(value.abs().to_bits()) * if value < 0.0 { -1 } else { 1 }
        }
    }
}
