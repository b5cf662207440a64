//! What `prepare` makes, as the inputs that runners get in place of its own.

use twinsor_protocol::{Input, Tensor};

use super::{Program, spread};
use crate::answer::{Cause, Fault};
use crate::case::{ALL_ITEMS, Case, poison, scatter};

impl Program {
    /// The lines of `prepare`, for the oracle. It adds the inputs that they write to.
    pub fn preparation(case: &Case) -> Self {
        Self {
            inputs: case.materialize(),
            steps: case.prepare.clone(),
            outputs: case.prepared(),
            custom: case.custom.clone(),
            ..Self::default()
        }
    }

    /// With `prepared` among its inputs, and without those that only `prepare` reads.
    pub fn with_prepared(mut self, case: &Case, prepared: Vec<Input>) -> Result<Self, Fault> {
        if case.prepare.is_empty() {
            return Ok(self);
        }
        let error = |message| Err(Fault::new(Cause::Error, message));
        for input in prepared.into_iter().filter(|input| case.sends(&input.name)) {
            let (name, dtype) = (&input.name, input.dtype);
            if case.grad.contains(name) && dtype.format().is_none() {
                return error(format!("`prepare` makes `{name}` {dtype}, which has no gradient"));
            }
            match self.inputs.iter_mut().find(|own| own.name == *name) {
                Some(own) if (&own.shape, &own.strides) == (&input.shape, &input.strides) => {
                    scatter(&input.contiguous().data, own)
                }
                Some(own) => *own = input,
                None if case.inputs.iter().any(|spec| spec.name == *name) => {
                    return error(format!(
                        "`prepare` writes to `{name}`, which is cut into batches"
                    ));
                }
                None => self.inputs.push(input),
            }
        }
        self.inputs.retain(|input| case.sends(&input.name));
        let names: Vec<_> = self.inputs.iter().map(|input| input.name.clone()).collect();
        let lists = case.prepared();
        spread(&mut self.steps, &|name| match name.strip_suffix(ALL_ITEMS) {
            Some(list) if lists.contains(name) => super::items(list, &names),
            _ => vec![name.clone()],
        });
        Ok(self)
    }
}

/// `value` in a storage of its own, with poison in the gaps. `None` if `strides` do not fit it.
pub fn strided(name: &str, value: &Tensor, strides: &[usize]) -> Option<Input> {
    let (Tensor { dtype, shape, data }, size) = (value, value.dtype.size());
    let reach = |(len, stride): (&usize, &usize)| len.saturating_sub(1).checked_mul(*stride);
    let last =
        shape.iter().zip(strides).try_fold(0usize, |last, axis| last.checked_add(reach(axis)?))?;
    let bytes = if data.is_empty() { 0 } else { last.checked_add(1)?.checked_mul(size)? };
    (strides.len() == shape.len()).then(|| {
        let storage = vec![poison(*dtype); bytes];
        let (name, shape, strides) = (name.into(), shape.clone(), strides.to_vec());
        let mut input = Input { name, dtype: *dtype, shape, strides, offset: 0, storage };
        scatter(data, &mut input);
        input
    })
}
