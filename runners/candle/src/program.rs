//! A request's steps, then its gradients by candle's autograd.

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Tensor};
use twinsor_protocol::{Answer, Backward, Failure, Request};

use crate::call::{Call, Scope};
use crate::error::{Result, cause};
use crate::ops;
use crate::transfer::{Leaf, load, store};

pub fn run(request: &Request) -> Result<Answer> {
    let functions = request.steps.iter().map(ops::find).collect::<Result<Vec<_>>>()?;
    let wrt = request.backward.as_ref().map_or(&[][..], |backward| &backward.wrt);
    let (mut scope, mut leaves) = (Scope::default(), Vec::new());
    for input in &request.inputs {
        if wrt.contains(&input.name) {
            let leaf = Leaf::new(input)?;
            scope.set(&input.name, leaf.value()?);
            leaves.push((format!("{}.grad", input.name), leaf));
        } else {
            scope.set(&input.name, load(input)?);
        }
    }
    for (step, function) in request.steps.iter().zip(functions) {
        let values = function(&Call { step, scope: &scope })?;
        let names = step.results.iter().chain(&step.mutates);
        if values.len() < names.clone().count() {
            let text = format!("candle's {} gave only {} tensors", step.op, values.len());
            return Err(Failure::Error(text).into());
        }
        names.zip(values).for_each(|(name, value)| scope.set(name, value));
    }

    let mut refusal = None;
    if let Some(backward) = &request.backward {
        let gradients = match request.steps.iter().find(|step| !ops::has_gradient(step)) {
            Some(step) => Err(format!("candle lacks a gradient for {}", step.op)),
            None => differentiate(&scope, backward)?,
        };
        match gradients {
            Ok(gradients) => {
                for (name, leaf) in &leaves {
                    scope.set(name, leaf.gradient(&gradients)?);
                }
            }
            Err(reason) => refusal = Some(reason),
        }
    }
    let is_refused =
        |name: &&String| refusal.is_some() && leaves.iter().any(|(own, _)| own == *name);
    let (refused, answered): (Vec<_>, Vec<_>) = request.outputs.iter().partition(is_refused);
    let outputs = answered.into_iter().map(|name| Ok((name.clone(), store(scope.get(name)?)?)));
    let mut answer = Answer::new(outputs.collect::<Result<_>>()?);
    for (name, reason) in refused.into_iter().zip(refusal.iter().cycle()) {
        answer.omit(name, reason);
    }
    Ok(answer)
}

/// The gradients, or why there are none. `backward` takes no seeds, so it starts from the sum of
/// each result times its seed, whose gradient is exactly the seed.
fn differentiate(
    scope: &Scope,
    backward: &Backward,
) -> Result<std::result::Result<GradStore, String>> {
    let mut loss = Tensor::zeros((), DType::F64, &Device::Cpu)?;
    for (result, seed) in &backward.seeds {
        let (result, seed) = (&scope.get(result)?.tensor, &scope.get(seed)?.tensor);
        if (result.shape(), result.dtype()) != (seed.shape(), seed.dtype()) {
            return Ok(Err("the result does not fit its seed".into()));
        }
        loss = (loss + (result * seed)?.sum_all()?.to_dtype(DType::F64)?)?;
    }
    Ok(loss.backward().map_err(|error| format!("candle's backward refuses: {}", cause(error))))
}
