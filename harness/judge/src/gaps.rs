//! The storage around an input that a step writes to.

use twinsor_core::answer::Answer;
use twinsor_core::element::{Number, bytes_at, count, describe, difference};
use twinsor_core::outcome::{Difference, Property};
use twinsor_core::program::{Program, Role};
use twinsor_protocol::{Input, Tensor, storage_offsets};

/// One for each storage that comes back with a change outside its view.
pub fn check(program: &Program, answer: &Answer) -> Vec<Difference> {
    let changed = |input: &Input| {
        let after = answer.outputs.get(&Role::Storage.of(&input.name))?;
        let (dtype, data) = (input.dtype, input.storage.clone());
        let before = Tensor { dtype, shape: vec![data.len() / dtype.size()], data };
        if (after.dtype, &after.shape) != (dtype, &before.shape) {
            let message = format!(
                "has a storage of {}, but was sent in {}",
                describe(after),
                describe(&before)
            );
            return Some(Difference::new(&input.name, message));
        }
        let mut is_gap = vec![true; count(&before)];
        storage_offsets(&input.shape, &input.strides, input.offset)
            .for_each(|at| is_gap[at] = false);
        let differs = |at: &usize| {
            bytes_at(&before, *at) != bytes_at(after, *at)
                && difference(Number::at(&before, *at), Number::at(after, *at)) != 0.0
        };
        let mut written = (0..is_gap.len()).filter(|at| is_gap[*at]).filter(differs);
        let first = written.next()?;
        let (count, value) = (1 + written.count(), Number::at(after, first).show(dtype));
        let message = format!(
            "is written outside its view, in {count} of the {} elements of its storage: the first is {value}, at offset {first}",
            is_gap.len()
        );
        let hint = format!("its strides are {:?}, from offset {}", input.strides, input.offset);
        Some(Difference {
            hints: vec![hint],
            ..Difference::in_property(&input.name, Property::Overruns, message)
        })
    };
    program.written_with_gaps().filter_map(changed).collect()
}
