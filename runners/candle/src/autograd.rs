//! Gradients, by candle's autograd.

use candle_core::{DType, Device, Layout, Tensor, Var};

use crate::error::{Result, needs, refused};
use crate::transfer::{Value, view};

/// candle keeps gradients only for its variables, which are dense. So the variable is the input's
/// storage, and the input's gradient is the same view of the storage's.
pub fn track(Value { tensor, storage, .. }: Value) -> Result<Value> {
    let (storage, layout) = match storage {
        Some(storage) if !tensor.stride().contains(&0) => (storage, tensor.layout().clone()),
        // Elements that share a place would share a gradient, where PyTorch gives each its own.
        _ => (tensor.flatten_all()?, Layout::contiguous(tensor.shape())),
    };
    let storage = Var::from_tensor(&storage)?.into_inner();
    Ok(Value { tensor: view(&storage, &layout)?, is_mask: false, storage: Some(storage) })
}

/// `backward` takes no seeds, so it starts from the sum of each root times its seed, whose
/// gradient is exactly the seed. A leaf that candle finds no path to gets `None`.
pub fn differentiate(roots: &[(&Value, &Value)], leaves: &[&Value]) -> Result<Vec<Option<Value>>> {
    let mut loss = Tensor::zeros((), DType::F64, &Device::Cpu)?;
    for (Value { tensor: root, .. }, Value { tensor: seed, .. }) in roots {
        let fits = (root.shape(), root.dtype()) == (seed.shape(), seed.dtype());
        needs(fits, "a result that fits its seed")?;
        loss = (loss + (root * seed)?.sum_all()?.to_dtype(DType::F64)?)?;
    }
    let all = loss.backward().map_err(|error| refused("the backward pass", error))?;
    let gradient = |leaf: &&Value| {
        let whole = leaf.storage.as_ref().and_then(|storage| all.get(storage))?;
        let own = || Ok(view(&whole.contiguous()?, leaf.tensor.layout())?.into());
        Some(own())
    };
    leaves.iter().map(|leaf| gradient(leaf).transpose()).collect()
}
