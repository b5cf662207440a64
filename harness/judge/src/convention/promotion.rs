//! Results of another dtype than PyTorch's, which must still have the right values.

use twinsor_core::answer::Tensors;
use twinsor_core::element::{Number, difference};
use twinsor_core::program::Role;
use twinsor_protocol::{Arg, DType, Format, Tensor};

use super::Output;
use crate::trial::{Trial, Variant};

/// In ULP of the coarser dtype: for the operands, and for the result.
const ROUNDINGS: f64 = 2.0;

fn through(number: Number, dtype: DType) -> Number {
    let mut data = Vec::new();
    number.encode(dtype, &mut data);
    Number::at(&Tensor { dtype, shape: Vec::new(), data }, 0)
}

impl Trial<'_> {
    /// Whether any rule of promotion could give the output `name` the dtype of `current`. None
    /// overrules a `dtype` argument, or goes below every operand.
    pub(super) fn may_promote(&self, name: &str, current: &Tensor) -> bool {
        let (own, right) = (current.dtype, self.golden.tensors[name].dtype);
        let step = self.program.step_of(name).map(|at| &self.program.steps[at]);
        let is_named =
            step.is_some_and(|step| step.args.values().any(|own| *own == Arg::DType(right)));
        // A sum of integers may be widened once its terms have that dtype.
        let is_sum = step.is_some_and(|step| super::is_listed(&step.op, "sum prod cumsum cumprod"));
        let is_named = is_named && !(is_sum && own.format().or(right.format()).is_none());
        let base = Role::Alone.base(name).unwrap_or(name);
        let is_input = self.program.inputs.iter().any(|input| input.name == base);
        let operands = self.program.inputs.iter().filter(|input| !Role::Seed.is(&input.name));
        let operands: Vec<_> = operands.map(|input| input.dtype).collect();
        let is_reached = match (own.format(), right.format()) {
            (Some(format), Some(_)) => {
                let is_covered = |operand: &DType| {
                    operand.format().is_none_or(|other| {
                        other.digits() <= format.digits() && other.max() <= format.max()
                    })
                };
                own.is_complex() >= right.is_complex()
                    && (operands.is_empty() || operands.iter().any(is_covered))
            }
            // An integer stays one, as in a mean or a division.
            (None, Some(_)) => operands.iter().any(|operand| operand.format().is_none()),
            (_, None) => own != DType::Bool || operands.contains(&own),
        };
        is_reached && !is_named && !is_input && !self.program.steps.is_empty()
    }

    /// The coarsest format of the results that the two sides give different dtypes. The gradients
    /// pass through it on one side.
    pub(super) fn coarsest_promoted(&self, outputs: &Tensors) -> Option<Format> {
        let pairs = outputs.iter().filter_map(|(name, own)| {
            let right = self.golden.tensors.get(name)?.dtype;
            (own.dtype != right && self.may_promote(name, own)).then_some([own.dtype, right])
        });
        pairs.flatten().filter_map(DType::format).min_by_key(|format| format.digits())
    }

    pub(super) fn promoted(
        &mut self,
        output: &Output,
        promoted: Option<&Tensor>,
        coarsest: Option<Format>,
    ) -> Vec<usize> {
        let coarsest = coarsest.filter(|_| promoted.is_some() || output.is_gradient());
        if promoted.is_none() && coarsest.is_none() {
            return self.by_rounded_scalars(output);
        }
        let (current, typical) = (promoted.unwrap_or(output.current), output.typical());
        output.those(|at| {
            let (found, golden) =
                (Number::at(current, at), Number::at(output.test.reference.golden, at));
            let (truth, error) = (output.truth(at), difference(output.truth(at), found));
            // What the narrower dtype cannot hold wraps around, saturates or overflows.
            let is_saturated = match (golden, current.dtype.integer_range()) {
                (Number::Int(own), Some((low, high))) => found == Number::Int(own.clamp(low, high)),
                _ => false,
            };
            let is_cast = is_saturated || difference(through(golden, current.dtype), found) == 0.0;
            let rounding = |format: Format| ROUNDINGS * format.ulp(truth.abs().max(typical));
            let room = coarsest.filter(|_| current.dtype.format().is_some()).map(rounding);
            (is_cast && promoted.is_some())
                || room
                    .is_some_and(|room| error.is_finite() && error <= output.test.budget(at) + room)
        })
    }

    /// PyTorch keeps a number in f32 or f64. Others give it the tensor's dtype first.
    fn by_rounded_scalars(&mut self, output: &Output) -> Vec<usize> {
        if output.dtype().is_complex() || output.fails_as_a_whole {
            return Vec::new();
        }
        self.load(Variant::RoundedScalars);
        let Some(stack) = self.variants(Variant::RoundedScalars, output.name) else {
            return Vec::new();
        };
        output.those(|at| {
            let (right, found) = (stack.at(at)[0], output.found(at));
            let format = output.dtype().format();
            let budget = Some(output.test.budget(at)).filter(|own| own.is_finite()).unwrap_or(0.0);
            right != output.truth(at).to_f64()
                && (difference(
                    Number::Float(format.map_or(right, |own| own.round(right))),
                    Number::Float(found),
                ) == 0.0
                    || (found - right).abs() <= budget)
        })
    }
}
