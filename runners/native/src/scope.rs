//! The tensors of a program, by name.

use std::collections::HashMap;

use twinsor_protocol::{Failure, Request};
use twinsor_tensor::{Device, Layout, Tensor};

#[derive(Clone)]
pub(crate) struct Scope {
    pub device: Device,
    pub tensors: HashMap<String, Tensor>,
}

impl Scope {
    pub fn upload(device: &Device, request: &Request) -> Result<Self, Failure> {
        let wrt = request.backward.as_ref().map_or(&[][..], |backward| &backward.wrt);
        let mut tensors = HashMap::new();
        for input in &request.inputs {
            let (shape, strides) = (input.shape.clone(), input.strides.clone());
            let layout = Layout { shape, strides, offset: input.offset };
            let tensor = Tensor::from_storage(device, input.dtype, layout, &input.storage)?;
            if request.storages.contains(&input.name) {
                let whole = tensor.storage_view(input.storage.len() / input.dtype.size())?;
                tensors.insert(format!("{}.storage", input.name), whole);
            }
            let tensor = if wrt.contains(&input.name) { tensor.requiring_grad() } else { tensor };
            tensors.insert(input.name.clone(), tensor);
        }
        Ok(Self { device: device.clone(), tensors })
    }

    pub fn get(&self, name: &str) -> Result<&Tensor, Failure> {
        self.tensors.get(name).ok_or_else(|| Failure::Error(format!("no tensor is named `{name}`")))
    }

    pub fn set(&mut self, name: &str, tensor: Tensor) {
        self.tensors.insert(name.into(), tensor);
    }
}
