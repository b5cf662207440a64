//! Serves the library as a Twinsor runner, on any device.

mod aten;

use std::collections::HashMap;
use std::process::ExitCode;

use twinsor_protocol::{self as protocol, Answer, Failure, Identity, Request};

use crate::{Device, Error, Gradients, Layout, Tensor};

/// Runs the protocol on the device that `open` returns for the index asked for, in checked mode.
pub fn serve(
    name: &str,
    open: impl FnOnce(Option<usize>) -> Result<(Identity, Device), String>,
) -> ExitCode {
    protocol::serve(name, env!("CARGO_PKG_VERSION"), |index| {
        let (identity, device) = open(index)?;
        let run = move |request: &Request| {
            let device = device.checked();
            let answer = run(&device, request);
            device.check_guards()?;
            answer
        };
        Ok((identity, run))
    })
}

/// The tensors of a program, by name.
#[derive(Default)]
struct Scope(HashMap<String, Tensor>);

impl Scope {
    fn get(&self, name: &str) -> Result<&Tensor, Failure> {
        self.0.get(name).ok_or_else(|| Failure::Error(format!("no tensor is named `{name}`")))
    }
}

fn run(device: &Device, request: &Request) -> Result<Answer, Failure> {
    let wrt = request.backward.as_ref().map_or(&[][..], |backward| &backward.wrt);
    let mut scope = Scope::default();
    for input in &request.inputs {
        let (shape, strides) = (input.shape.clone(), input.strides.clone());
        let layout = Layout { shape, strides, offset: input.offset };
        let tensor = Tensor::from_storage(device, input.dtype, layout, &input.storage)?;
        let tensor = if wrt.contains(&input.name) { tensor.requiring_grad() } else { tensor };
        scope.0.insert(input.name.clone(), tensor);
    }
    for step in &request.steps {
        let results = aten::call(step, &scope)?;
        scope.0.extend(step.results.iter().cloned().zip(results));
    }
    if let Some(backward) = &request.backward {
        let seeds = (backward.seeds.iter())
            .map(|(result, seed)| Ok((scope.get(result)?, scope.get(seed)?)))
            .collect::<Result<Vec<_>, Failure>>()?;
        let gradients = Gradients::from_seeds(&seeds)?;
        for name in wrt {
            let leaf = scope.get(name)?;
            let grad = match gradients.get(leaf) {
                Some(grad) => grad.clone(),
                None => leaf.scalar(0.0)?.expand(leaf.shape())?,
            };
            scope.0.insert(format!("{name}.grad"), grad);
        }
    }
    let download = |name: &String| {
        let tensor = scope.get(name)?;
        let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
        Ok((name.clone(), protocol::Tensor { dtype, shape, data: tensor.to_bytes()? }))
    };
    request.outputs.iter().map(download).collect::<Result<_, _>>().map(Answer::new)
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid { .. } => Failure::Rejected(error.to_string()),
            Error::Unsupported(message) => Failure::Unsupported(message),
            Error::Device(message) => Failure::Error(message),
        }
    }
}
