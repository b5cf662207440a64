//! Tensors on their way into candle and out of it.

use std::cmp::Reverse;

use candle_core::{DType, Device, Layout, Tensor};
use twinsor_protocol::{self as protocol, Input};

use crate::error::{Result, lacks, needs};

/// candle has no bool: its comparisons give, and its selections take, bytes of 0 and 1.
#[derive(Clone)]
pub struct Value {
    pub tensor: Tensor,
    pub is_mask: bool,
    /// For an input, the vector of which it is a view.
    pub storage: Option<Tensor>,
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self { tensor, is_mask: false, storage: None }
    }
}

const DTYPES: [(protocol::DType, DType); 8] = [
    (protocol::DType::F64, DType::F64),
    (protocol::DType::F32, DType::F32),
    (protocol::DType::F16, DType::F16),
    (protocol::DType::BF16, DType::BF16),
    (protocol::DType::I64, DType::I64),
    (protocol::DType::I32, DType::I32),
    (protocol::DType::I16, DType::I16),
    (protocol::DType::U8, DType::U8),
];

/// All that an input may have.
pub fn dtypes() -> Vec<protocol::DType> {
    DTYPES.iter().map(|(theirs, _)| *theirs).chain([protocol::DType::Bool]).collect()
}

pub fn dtype(dtype: protocol::DType) -> Result<DType> {
    let found = DTYPES.iter().find(|(theirs, _)| *theirs == dtype);
    found.map(|(_, own)| *own).ok_or_else(|| lacks(&format!("the dtype {dtype}")))
}

/// The input as a view of its whole storage.
pub fn load(input: &Input) -> Result<Value> {
    let is_mask = input.dtype == protocol::DType::Bool;
    let dtype = if is_mask { DType::U8 } else { dtype(input.dtype)? };
    let count = input.storage.len() / input.dtype.size();
    let storage = Tensor::from_raw_buffer(&input.storage, dtype, &[count], &Device::Cpu)?;
    let layout = Layout::new(input.shape.clone().into(), input.strides.clone(), input.offset);
    Ok(Value { tensor: view(&storage, &layout)?, is_mask, storage: Some(storage) })
}

pub fn store(Value { tensor, is_mask, .. }: &Value) -> Result<protocol::Tensor> {
    let found = DTYPES.iter().find(|(_, own)| *own == tensor.dtype());
    let (dtype, _) = found.ok_or_else(|| lacks("a dtype of PyTorch's for this result"))?;
    let mut data = Vec::new();
    tensor.detach().write_bytes(&mut data)?;
    let dtype = if *is_mask { protocol::DType::Bool } else { *dtype };
    Ok(protocol::Tensor { dtype, shape: tensor.dims().to_vec(), data })
}

/// candle has no `as_strided`. So the storage is shaped into the dense tensor that has these
/// strides, and the view is cut from that, all by ops that copy nothing.
pub fn view(storage: &Tensor, layout: &Layout) -> Result<Tensor> {
    let (shape, strides, offset) = (layout.dims(), layout.stride(), layout.start_offset());
    if shape.contains(&0) {
        return Ok(storage.narrow(0, 0, 0)?.reshape(shape)?);
    }
    let is_dense = |axis: &usize| strides[*axis] > 0;
    let mut order: Vec<usize> = (0..shape.len()).filter(is_dense).collect();
    order.sort_by_key(|&axis| Reverse((strides[axis], shape[axis])));

    // One more axis than `order` has, for the elements that the smallest stride steps over.
    let count = order.first().map_or(1, |&axis| shape[axis] * strides[axis]);
    let (mut whole, mut outer) = (Vec::new(), count);
    for &axis in &order {
        let fits = outer % strides[axis] == 0 && outer / strides[axis] >= shape[axis];
        needs(fits, "views with such strides")?;
        whole.push(outer / strides[axis]);
        outer = strides[axis];
    }
    whole.push(outer);
    needs(offset + count <= storage.elem_count(), "views with such strides")?;

    let mut view = storage.narrow(0, offset, count)?.reshape(whole)?.get_on_dim(order.len(), 0)?;
    for (place, &axis) in order.iter().enumerate() {
        view = view.narrow(place, 0, shape[axis])?;
    }
    let mut places: Vec<usize> = (0..order.len()).collect();
    places.sort_by_key(|&place| order[place]);
    view = view.permute(places)?;
    if order.len() == shape.len() {
        return Ok(view);
    }
    for axis in (0..shape.len()).filter(|axis| !is_dense(axis)) {
        view = view.unsqueeze(axis)?;
    }
    Ok(view.broadcast_as(shape)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::autograd::{differentiate, track};

    fn input(strides: [usize; 3], offset: usize, count: usize) -> Input {
        let storage = (0..count).flat_map(|at| (at as f32).to_le_bytes()).collect();
        let (shape, strides) = (vec![2, 3, 4], strides.to_vec());
        Input { name: "x".into(), dtype: protocol::DType::F32, shape, strides, offset, storage }
    }

    /// Those that a case can name.
    fn layouts() -> [Input; 7] {
        [
            input([12, 4, 1], 0, 24),
            input([12, 1, 3], 0, 24),
            input([1, 2, 6], 0, 24),
            input([12, 4, 1], 3, 30),
            input([24, 8, 2], 0, 48),
            input([20, 5, 1], 0, 60),
            input([0, 4, 1], 0, 12),
        ]
    }

    #[test]
    fn every_layout_is_a_view_with_the_same_strides() {
        for input in layouts() {
            let value = load(&input).unwrap();
            let layout = value.tensor.layout();
            assert_eq!(
                (layout.stride(), layout.start_offset()),
                (&input.strides[..], input.offset)
            );
            assert_eq!(store(&value).unwrap(), input.contiguous());
        }
    }

    #[test]
    fn each_element_of_a_view_gets_its_own_gradient() {
        for input in layouts() {
            let leaf = track(load(&input).unwrap()).unwrap();
            let (root, seed) = (leaf.tensor.sqr().unwrap(), leaf.tensor.ones_like().unwrap());
            let gradients = differentiate(&[(&root.into(), &seed.into())], &[&leaf]).unwrap();
            let gradient = store(gradients[0].as_ref().unwrap()).unwrap();
            assert!(gradient.values().eq(input.contiguous().values().map(|x| 2.0 * x)));
        }
    }

    #[test]
    fn overlapping_views_are_declined() {
        let failure = load(&input([2, 1, 1], 0, 24)).err().map(protocol::Failure::from);
        assert!(matches!(failure, Some(protocol::Failure::Unsupported(_))));
    }
}
