//! Other programs for the runner, whose replies tell a convention from a bug that looks like it.

use twinsor_core::case::{Layout, operands};
use twinsor_core::element::{Number, cast, count};
use twinsor_core::program::{Program, ProgramKind};
use twinsor_protocol::{Arg, DType, Tensor};

use super::Trial;

/// From this many elements on, a kernel may take a path of its own.
const LARGE: usize = 1024;

/// The length of each axis in a small control.
const SHORT: usize = 4;

fn is_axis(name: &str) -> bool {
    name.contains("dim") && name != "keepdim" || name.contains("axis") || name == "source"
}

impl Trial<'_> {
    /// The program alone, with nothing to check beside its results.
    fn bare(&self) -> Program {
        Program { unchanged: Vec::new(), kind: ProgramKind::Ops, ..self.program.clone() }
    }

    fn cached(&mut self, name: &'static str, control: fn(&mut Self) -> bool) -> bool {
        if !self.controls.contains_key(name) {
            let holds = control(self);
            self.controls.insert(name, holds);
        }
        self.controls[name]
    }

    /// Whether a step names an axis of a 0-d tensor.
    pub(super) fn has_axis_of_a_scalar(&self) -> bool {
        let names_one = |arg: &Arg| match arg {
            Arg::List(items) => !items.is_empty(),
            arg => matches!(arg, Arg::Int(_)),
        };
        self.program.steps.iter().any(|step| {
            let is_scalar = |name| self.form(name).is_some_and(|(_, shape)| shape.is_empty());
            step.args.iter().any(|(name, arg)| is_axis(name) && names_one(arg))
                && operands(step).into_iter().any(is_scalar)
        })
    }

    /// Whether the program that the runner rejects has an empty tensor, or is accepted once its
    /// dtypes or its numbers are the usual ones.
    pub(super) fn is_strict(&mut self) -> bool {
        self.cached("strict", |trial| {
            let results = trial.golden.record.trace.iter().flat_map(|step| &step.results);
            let shapes = trial.program.inputs.iter().map(|input| &input.shape);
            if shapes.chain(results.flat_map(|own| &own.shape)).any(|shape| shape.contains(&0)) {
                return true;
            }
            let controls = [
                trial.program_in(DType::F32, |own| own.format().is_some()),
                trial.program_in(DType::F32, |_| true),
                trial.program_in(DType::I32, |own| own.format().is_none() && own != DType::Bool),
                trial.with_positive_numbers(),
            ];
            let mut replies = controls.iter().flatten().filter_map(|own| trial.witness.runner(own));
            replies.any(|reply| reply.is_ok())
        })
    }

    /// With `dtype` in place of those that `is_replaced`, if there are any.
    fn program_in(&self, dtype: DType, is_replaced: fn(DType) -> bool) -> Option<Program> {
        let (mut control, mut is_other) = (self.bare(), false);
        let mut changes = |own: DType| {
            is_other |= own != dtype && is_replaced(own);
            is_replaced(own)
        };
        for input in control.inputs.iter_mut().filter(|input| changes(input.dtype)) {
            *input = Layout::Contiguous.place(
                &input.name,
                &input.shape,
                cast(&input.contiguous(), dtype),
            );
        }
        for arg in control.steps.iter_mut().flat_map(|step| step.args.values_mut()) {
            if matches!(*arg, Arg::DType(own) if changes(own)) {
                *arg = Arg::DType(dtype);
            }
        }
        is_other.then_some(control)
    }

    /// With 1 for each number that is not above zero, but for axes and defaults.
    fn with_positive_numbers(&self) -> Option<Program> {
        fn raise(arg: &mut Arg) {
            match arg {
                Arg::Int(own) if *own <= 0 => *own = 1,
                Arg::Float(own) if *own <= 0.0 || !own.is_finite() => *own = 1.0,
                Arg::List(items) => items.iter_mut().for_each(raise),
                _ => {}
            }
        }
        let mut control = self.bare().forward_only();
        for step in &mut control.steps {
            let params = self.program.schema(step).map_or(&[][..], |schema| &schema.params);
            for (name, arg) in step.args.iter_mut().filter(|(name, _)| !is_axis(name)) {
                if !params.iter().any(|own| own.name == name && own.default.as_ref() == Some(arg)) {
                    raise(arg);
                }
            }
        }
        (control.steps != self.program.steps).then_some(control)
    }

    /// A library that ignores NaN does so at any size. Where only a large input loses one, a fast
    /// path has a bug.
    pub(crate) fn drops_nan_at_any_size(&mut self) -> bool {
        self.cached("drops_nan", |trial| {
            if trial.operands().all(|(_, own)| count(&own) < LARGE) {
                return true;
            }
            [0, 1].into_iter().any(|end| {
                let control = trial.small_with_nan(end == 1);
                let right = trial.witness.pytorch(&control);
                let found = trial.witness.runner(&control).and_then(Result::ok);
                let Some((right, found)) = right.zip(found) else { return true };
                right.iter().any(|(name, right)| {
                    let differs = |(a, b): (f64, f64)| match right.dtype.is_float() {
                        true => a.is_nan() != b.is_nan(),
                        false => a != b,
                    };
                    (found.outputs.get(name))
                        .is_none_or(|own| right.values().zip(own.values()).any(differs))
                })
            })
        })
    }

    /// Each input that has NaN gets one, as its first element or its last.
    fn small_with_nan(&self, is_last: bool) -> Program {
        let mut control = Program { inputs: Vec::new(), ..self.bare().forward_only() };
        for (name, old) in self.operands() {
            let shape: Vec<_> = old.shape.iter().map(|length| SHORT.min(*length)).collect();
            let (length, mut data) = (shape.iter().product::<usize>(), Vec::new());
            let place = old.values().any(f64::is_nan).then(|| if is_last { length - 1 } else { 0 });
            for at in 0..length {
                let own = if place == Some(at) { f64::NAN } else { (at % 7) as f64 };
                Number::Float(own).encode(old.dtype, &mut data);
            }
            let new = Tensor { dtype: old.dtype, shape: shape.clone(), data };
            control.inputs.push(Layout::Contiguous.place(name, &shape, new));
        }
        control
    }
}
