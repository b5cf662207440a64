//! Finds out by trial whether a wrong result has read the storage outside an input's view.

use twinsor_core::answer::{Reply, Tensors};
use twinsor_core::outcome::Outcome;
use twinsor_core::program::Program;
use twinsor_protocol::{Input, storage_offsets};

use super::Runner;

impl Runner {
    /// Runs a failed case again with zeros for poison, and notes in `reply` the wrong outputs that
    /// this changes. True if there are any, for `outcome` was judged without them.
    pub fn trace_poison(
        &mut self,
        (case, program, golden): (&str, &Program, &Tensors),
        outcome: &Outcome,
        reply: &mut Reply,
    ) -> bool {
        let wrong = outcome.differences.iter().filter(|one| one.elements.is_some());
        let mut wrong: Vec<_> = wrong.map(|one| one.output.clone()).collect();
        let Ok(answer) = reply else { return false };
        if wrong.is_empty() || !program.inputs.iter().any(has_gaps) {
            return false;
        }
        let mut clean = program.clone();
        clean.inputs.iter_mut().filter(|input| has_gaps(input)).for_each(clear_gaps);
        // The second run rules out a result that changes by itself.
        for (program, is_same) in [(&clean, false), (program, true)] {
            let Ok(again) = self.run(case, program, golden) else { return false };
            wrong.retain(|name| (again.outputs.get(name) == answer.outputs.get(name)) == is_same);
            if wrong.is_empty() {
                return false;
            }
        }
        answer.poisoned = wrong;
        true
    }
}

fn has_gaps(input: &Input) -> bool {
    input.storage.len() / input.dtype.size() > input.shape.iter().product()
}

fn clear_gaps(input: &mut Input) {
    let (size, mut storage) = (input.dtype.size(), vec![0; input.storage.len()]);
    for at in storage_offsets(&input.shape, &input.strides, input.offset) {
        storage[at * size..][..size].copy_from_slice(&input.storage[at * size..][..size]);
    }
    input.storage = storage;
}
