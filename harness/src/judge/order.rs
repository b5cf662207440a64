//! Results that PyTorch leaves partly open: the order of ties, and of an unsorted `topk`.

use twinsor_protocol::Tensor;

use crate::element::{Number, bytes_at, count};
use crate::tree::Order;

/// `current` with each choice that is as good as the golden's replaced by the golden's, so that
/// only real faults are left to compare. `keys` are what a tensor of indices points into.
pub fn align(
    golden: &Tensor,
    current: &Tensor,
    keys: Option<&Tensor>,
    Order { dim, unordered }: Order,
) -> Option<Tensor> {
    let shape = &keys.unwrap_or(golden).shape;
    let (&length, inner) = (shape.get(dim)?, shape[dim + 1..].iter().product::<usize>());
    let lanes = shape[..dim].iter().product::<usize>() * inner;
    if (golden.dtype, &golden.shape) != (current.dtype, &current.shape)
        || count(golden).checked_rem(lanes) != Some(0)
    {
        return None;
    }
    let (taken, size, mut aligned) = (count(golden) / lanes, golden.dtype.size(), current.clone());
    for lane in 0..lanes {
        let position =
            |length: usize, at: usize| (lane / inner * length + at) * inner + lane % inner;
        let index = |tensor, at| match Number::at(tensor, position(taken, at)) {
            Number::Int(index) => usize::try_from(index).ok().filter(|index| *index < length),
            Number::Float(_) => None,
        };
        let key = |tensor, at| match keys {
            Some(keys) => {
                index(tensor, at).map(|index| rank(Number::at(keys, position(length, index))))
            }
            None => Some(rank(Number::at(tensor, position(taken, at)))),
        };
        let places = |tensor| {
            let mut places: Vec<_> = (0..taken).collect();
            if unordered {
                places.sort_by_key(|&at| key(tensor, at));
            }
            places
        };
        let mut seen = std::collections::HashSet::new();
        for (to, from) in places(golden).into_iter().zip(places(current)) {
            // An index may be used once. One that is used again must not pass by equalling the golden's.
            let is_new = keys.is_none() || seen.insert(index(current, from));
            let is_tie = keys.is_some() && is_new && key(current, from) == key(golden, to);
            let source = if is_tie {
                bytes_at(golden, position(taken, to))
            } else {
                bytes_at(current, position(taken, from))
            };
            if !is_new && source == bytes_at(golden, position(taken, to)) {
                return None;
            }
            aligned.data[position(taken, to) * size..][..size].copy_from_slice(source);
        }
    }
    Some(aligned)
}

/// A number's place in PyTorch's order, where the zeros are equal and NaN is the largest.
fn rank(number: Number) -> i64 {
    match number {
        Number::Int(value) => value,
        Number::Float(value) if value.is_nan() => i64::MAX,
        Number::Float(value) => value.abs().to_bits() as i64 * if value < 0.0 { -1 } else { 1 },
    }
}

#[cfg(test)]
mod tests {
    use twinsor_protocol::DType;

    use super::*;

    fn is_valid(current: [i64; 3], unordered: bool) -> bool {
        let indices = |values: [i64; 3]| Tensor {
            dtype: DType::I64,
            shape: vec![3],
            data: values.map(i64::to_le_bytes).concat(),
        };
        let (keys, golden) =
            (Tensor::from_f32(&[5], &[7.0, 9.0, 7.0, 1.0, 7.0]), indices([1, 0, 2]));
        align(&golden, &indices(current), Some(&keys), Order { dim: 0, unordered }) == Some(golden)
    }

    #[test]
    fn any_distinct_indices_of_equal_keys_are_valid() {
        assert!(is_valid([1, 4, 0], false) && is_valid([4, 1, 0], true));
        for wrong in [[4, 1, 0], [1, 0, 3], [1, 0, 0], [1, 2, 2], [1, 0, 5], [1, 0, -1]] {
            assert!(!is_valid(wrong, false), "{wrong:?}");
        }
    }
}
