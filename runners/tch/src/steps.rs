//! Runs a request's steps and its backward pass.

use tch::{Kind, Tensor};
use twinsor_protocol::{Backward, Failure, Request};

use crate::call::Call;
use crate::failure::{broken, rejected};
use crate::scope::Scope;
use crate::{aten, devices, screen};

pub fn execute(request: &Request, mut scope: Scope) -> Result<Scope, Failure> {
    let device = devices::chosen();
    let is_screened = device.is_cuda() && request.timing.is_none() && request.training.is_none();
    for step in &request.steps {
        if is_screened {
            screen::on_host(step, &scope)?;
        }
        let results = aten::call(&Call { step, scope: &scope, device })?;
        scope.0.extend(step.results.iter().cloned().zip(results));
    }
    finish(request, scope)
}

/// Runs the backward pass, if there is one, and waits for the device.
pub fn finish(request: &Request, mut scope: Scope) -> Result<Scope, Failure> {
    if let Some(backward) = &request.backward {
        differentiate(backward, &mut scope)?;
    }
    devices::synchronize()?;
    Ok(scope)
}

/// The same numbers in a dtype that has products and sums of reals.
fn real(x: &Tensor) -> Result<Tensor, Failure> {
    let own = match x.kind() {
        _ if x.is_complex() => x.f_resolve_conj().and_then(|x| x.f_view_as_real()),
        kind if kind.elt_size_in_bytes() == 1 => x.f_to_kind(Kind::Float),
        _ => Ok(x.shallow_clone()),
    };
    own.map_err(broken)
}

/// tch's backward takes no seeds, so this differentiates the sum of each result times its seed.
/// The gradient that reaches the result is `1 * seed`, which is exact.
fn differentiate(backward: &Backward, scope: &mut Scope) -> Result<(), Failure> {
    let mut total: Option<Tensor> = None;
    for (result, seed) in &backward.seeds {
        let weighted = real(scope.get(result)?)?.f_mul(&real(scope.get(seed)?)?).map_err(broken)?;
        let term = weighted.f_sum(None).map_err(broken)?;
        total = Some(total.map_or(Ok(term.shallow_clone()), |t| t.f_add(&term)).map_err(broken)?);
    }
    if let Some(total) = total.filter(Tensor::requires_grad) {
        total.f_backward().map_err(rejected)?;
    }
    for name in &backward.wrt {
        let leaf = scope.get(name)?;
        let grad = leaf.f_grad().map_err(broken)?;
        let grad = if grad.defined() { grad } else { leaf.f_zeros_like().map_err(broken)? };
        scope.0.insert(format!("{name}.grad"), grad);
    }
    Ok(())
}
