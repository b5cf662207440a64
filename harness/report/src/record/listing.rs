//! A case's program and inputs, as short lines of text.

use serde::{Deserialize, Serialize};
use twinsor_core::case::Case;
use twinsor_core::element::{Number, count, describe};
use twinsor_core::outcome::Outcome;
use twinsor_core::program::Program;
use twinsor_core::text::{clipped, counted};
use twinsor_protocol::{Input, Step};

use crate::notation::CASE_FILE;
use crate::phrases::abridged;

/// How much of a long program is kept, around the step that diverges.
const STEPS: usize = 12;
const VALUES: usize = 6;
const WIDTH: usize = 200;

#[derive(Serialize, Deserialize)]
pub struct Listing {
    /// The number of the first of `steps`, counted from 1, and how many the program has.
    pub first: usize,
    pub length: usize,
    pub steps: Vec<String>,
    /// What is done after the steps, if anything: the gradients, or the training.
    pub then: Option<String>,
    /// For each: its name, its type and layout, and its first values.
    pub inputs: Vec<[String; 3]>,
    pub more_inputs: usize,
    /// As text, since JavaScript would round it.
    pub seed: String,
}

impl Listing {
    /// How many inputs it shows.
    pub const INPUTS: usize = 8;

    pub fn new(case: &Case, program: &Program, outcome: &Outcome) -> Self {
        let length = program.steps.len();
        let diverges = outcome.differences.first().and_then(|first| first.step.as_ref());
        let start = diverges.map_or(0, |step| step.number.saturating_sub(STEPS - 2));
        let start = start.min(length.saturating_sub(STEPS));
        let line = |step: &Step| clipped(&CASE_FILE.step(step, &program.custom), WIDTH);
        let input = |input: &Input| {
            let spec = case.inputs.iter().find(|spec| spec.name == input.name);
            let tensor = input.contiguous();
            let (form, Input { strides, offset, .. }) = (describe(&tensor), input);
            let form = match (case.preparer(&input.name), spec.map(|spec| spec.layout.name())) {
                (Some(step), _) => {
                    format!("{form}, strides {strides:?}, prepared by {}", line(step))
                }
                (_, None | Some("contiguous")) => form,
                (_, Some(layout)) => {
                    format!("{form}, {layout}: strides {strides:?}, offset {offset}")
                }
            };
            let values = (0..count(&tensor)).map(|at| Number::at(&tensor, at).show(tensor.dtype));
            [input.name.clone(), form, abridged(values, VALUES)]
        };
        Self {
            first: start + 1,
            length,
            steps: program.steps[start..].iter().take(STEPS).map(line).collect(),
            then: afterwards(case).map(|text| clipped(&text, WIDTH)),
            inputs: program.inputs.iter().take(Self::INPUTS).map(input).collect(),
            more_inputs: program.inputs.len().saturating_sub(Self::INPUTS),
            seed: case.seed.to_string(),
        }
    }
}

fn afterwards(case: &Case) -> Option<String> {
    let training = case.train().map(|train| {
        let (steps, optimizer) = (counted(train.steps, "step"), serde_json::json!(train.optimizer));
        format!("{steps} of {optimizer} on {}", train.parameters.join(", "))
    });
    training.or_else(|| {
        (!case.grad.is_empty()).then(|| format!("gradients of {}", case.grad.join(", ")))
    })
}
