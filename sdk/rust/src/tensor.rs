//! Tensors as they cross the pipe: strided on the way in, row-major on the way out.

use crate::DType;

/// A row-major tensor of little-endian elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub data: Vec<u8>,
}

impl Tensor {
    pub fn from_f32(shape: &[usize], values: &[f32]) -> Self {
        let data = values.iter().flat_map(|v| v.to_le_bytes()).collect();
        Self { dtype: DType::F32, shape: shape.to_vec(), data }
    }

    /// The elements in order. This is exact for `f32` and narrower floats.
    pub fn to_f32(&self) -> Vec<f32> {
        self.values().map(|value| value as f32).collect()
    }

    /// The elements in order, widened to `f64`. A complex one gives its two parts.
    pub fn values(&self) -> impl ExactSizeIterator<Item = f64> + '_ {
        let real = self.dtype.real();
        self.data.chunks_exact(real.size()).map(move |bytes| real.decode(bytes))
    }
}

/// A named view into its whole storage. `strides` and `offset` count elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    pub offset: usize,
    pub storage: Vec<u8>,
}

impl Input {
    /// A row-major copy of the view, for backends that have no strides.
    pub fn contiguous(&self) -> Tensor {
        let size = self.dtype.size();
        let offsets = storage_offsets(&self.shape, &self.strides, self.offset);
        let mut data = Vec::with_capacity(offsets.len() * size);
        if offsets.len() > 0 && self.strides == contiguous_strides(&self.shape) {
            data.extend_from_slice(&self.storage[self.offset * size..][..offsets.len() * size]);
        } else {
            offsets.for_each(|at| data.extend_from_slice(&self.storage[at * size..][..size]));
        }
        Tensor { dtype: self.dtype, shape: self.shape.clone(), data }
    }

    /// Whether every element of the view lies inside the storage.
    pub(crate) fn is_in_bounds(&self) -> bool {
        let reach = |last: usize, (&len, &stride): (&usize, &usize)| {
            last.checked_add((len - 1).checked_mul(stride)?)
        };
        self.shape.len() == self.strides.len()
            && element_count(&self.shape).is_some_and(|count| {
                count == 0
                    || (self.shape.iter().zip(&self.strides))
                        .try_fold(self.offset, reach)
                        .is_some_and(|last| last < self.storage.len() / self.dtype.size())
            })
    }
}

/// The product of `shape`, or `None` if the product of its non-zero sizes overflows.
pub fn element_count(shape: &[usize]) -> Option<usize> {
    let dense = shape.iter().try_fold(1usize, |count, &len| count.checked_mul(len.max(1)))?;
    Some(if shape.contains(&0) { 0 } else { dense })
}

/// Row-major strides. As in PyTorch, an empty axis counts as one element long.
pub fn contiguous_strides(shape: &[usize]) -> Vec<usize> {
    let mut strides = vec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis].max(1);
    }
    strides
}

/// Where each element of a view lies in its storage, in row-major order.
pub fn storage_offsets<'a>(
    shape: &'a [usize],
    strides: &'a [usize],
    offset: usize,
) -> impl ExactSizeIterator<Item = usize> + 'a {
    let mut index = vec![0; shape.len()];
    let mut next = offset;
    (0..shape.iter().product()).map(move |_: usize| {
        let current = next;
        for axis in (0..shape.len()).rev() {
            if index[axis] + 1 < shape[axis] {
                index[axis] += 1;
                next += strides[axis];
                break;
            }
            next -= index[axis] * strides[axis];
            index[axis] = 0;
        }
        current
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn view(shape: &[usize], strides: &[usize], offset: usize) -> Input {
        let (shape, strides) = (shape.to_vec(), strides.to_vec());
        let storage = (0..12).collect();
        Input { name: "x".into(), dtype: DType::U8, shape, strides, offset, storage }
    }

    #[test]
    fn views_are_copied_in_row_major_order() {
        assert_eq!(view(&[2, 3], &[1, 2], 1).contiguous().data, [1, 3, 5, 2, 4, 6]);
        assert_eq!(view(&[2, 2], &[0, 3], 0).contiguous().data, [0, 3, 0, 3]);
        assert_eq!(view(&[], &[], 7).contiguous().data, [7]);
        assert!(view(&[3, 0], &[1, 1], 0).contiguous().data.is_empty());
    }

    #[test]
    fn views_past_their_storage_are_noticed() {
        assert!(view(&[3, 4], &[4, 1], 0).is_in_bounds());
        assert!(view(&[0], &[1], 99).is_in_bounds());
        assert!(!view(&[3, 4], &[4, 1], 1).is_in_bounds());
        assert!(!view(&[3], &[usize::MAX], 0).is_in_bounds());
        assert!(!view(&[3], &[], 0).is_in_bounds());
    }
}
