//! NaN, infinities and poles.

use twinsor_core::program::Role;
use twinsor_protocol::{Arg, DType, Format, Tensor};

use super::accuracy::INTERPOLATIONS;
use super::searched::picked;
use super::{Output, broadcast};
use crate::element::value;
use crate::trial::{Trial, Variant};

/// The ops that only compare their operands, and so may pass over a NaN.
pub const SELECTIONS: &str = "relu relu6 leaky_relu threshold hardtanh hardshrink softshrink clamp \
    clip clamp_min clamp_max maximum minimum max min amax amin aminmax argmax argmin cummax cummin \
    sort argsort topk median kthvalue max_pool1d max_pool2d max_pool3d max_pool1d_with_indices \
    max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool1d adaptive_max_pool2d \
    adaptive_max_pool3d hardsigmoid hardswish scatter_reduce";

/// Whether a cast to fp8 has no code for its operand, not even an infinity. PyTorch saturates there,
/// and others give NaN.
fn is_past_fp8(output: &Output, operands: &[Tensor], at: usize) -> bool {
    let format = output.dtype().format().filter(|_| output.dtype().size() == 1);
    let (Some(format), [operand], ["to"]) = (format, operands, &output.ops[..]) else {
        return false;
    };
    let is_saturated = output.golden(at).is_finite();
    broadcast(operand, &output.current.shape, at).filter(|_| is_saturated).is_some_and(|own| {
        own.abs() > format.max() || (format == Format::E8M0FNU && own < Format::F32.min_normal())
    })
}

impl Trial<'_> {
    /// The result must be that for the least or the greatest number in place of each NaN.
    pub(super) fn without_nan(&mut self, output: &Output) -> Vec<usize> {
        if output.is_gradient() || !output.depends_on(SELECTIONS) {
            return Vec::new();
        }
        self.load(Variant::WithoutNan);
        let Some(stack) = self.variants(Variant::WithoutNan, output.name) else {
            return Vec::new();
        };
        let operands: Vec<_> = self.operands().map(|(_, own)| own).collect();
        let rows = self.searched(output);
        let excused = output.those(|at| {
            let (variants, found) = (stack.at(at), output.found(at));
            // A sort may put its NaN at the other end.
            let is_it =
                |own: &f64| output.is_near(at, *own) || (found.is_nan() && own.is_infinite());
            // Or each NaN is passed over in its own way, as in the bounds of a clamp.
            let beside =
                operands.iter().filter_map(|own| broadcast(own, &output.current.shape, at));
            let is_other = || {
                beside.clone().any(f64::is_nan)
                    && beside.clone().chain([0.0]).any(|own| own == found)
            };
            // Or it is the index of another element that equals the one which wins without NaN.
            let is_tied = rows.as_ref().map(|rows| rows.row(at)).is_some_and(|row| {
                let ties = |other: &f64| {
                    picked(&row, found).is_some_and(|own| picked(&row, *other) == Some(own))
                };
                row.iter().any(|own| own.is_nan()) && variants[..2].iter().any(ties)
            });
            is_tied || variants[..2].iter().any(is_it) || (output.golden(at).is_nan() && is_other())
        });
        if excused.is_empty() || self.drops_nan_at_any_size() { excused } else { Vec::new() }
    }

    /// Where the maths gives no one number. An overflow on the way to one is not excused, nor is a
    /// result that loses the NaN of its operand.
    pub(super) fn at_poles(&mut self, output: &Output) -> Vec<usize> {
        if !output.dtype().is_float() {
            return self.at_negative_powers(output);
        }
        let is_special = |at: &usize| {
            let [found, golden] = [output.found(*at), output.golden(*at)];
            !found.is_finite() || !golden.is_finite() || found == golden
        };
        if !output.is_gradient() && !output.bad.iter().any(is_special) {
            return Vec::new();
        }
        self.load(Variant::Nudged);
        self.load(Variant::WithoutNan);
        let [nudged, replaced] =
            [Variant::Nudged, Variant::WithoutNan].map(|kind| self.variants(kind, output.name));
        let operands: Vec<_> = self.operands().map(|(_, own)| own).collect();
        let has_nan = operands.iter().any(|own| own.values().any(f64::is_nan));
        // A mask of equal elements is empty beside NaN, and sharing by it is 0 / 0.
        let selects = output.depends_on(SELECTIONS) && !self.is_elementwise(output);
        let beside = self.beside(output, &operands);
        // An infinity times a weight of zero, or less itself, is NaN.
        let weighs_infinity = output.depends_on(INTERPOLATIONS)
            && operands.iter().any(|own| own.values().any(f64::is_infinite));
        // With no degrees of freedom, it divides by zero.
        let is_spread =
            output.depends_on("var std var_mean std_mean") && output.dtype() != DType::F64;
        let own = Role::Gradient.base(output.name).and_then(|name| self.program.input(name));
        let own = own.filter(|own| own.shape == output.current.shape);
        // A pool pads with -inf, which then takes its share of a tie. And NaNs are sorted in any order.
        let is_odd_tie = |at| {
            own.as_ref().is_some_and(|own| match value(own, at) {
                f64::NEG_INFINITY => output.ops.iter().any(|op| op.starts_with("max_pool")),
                own => own.is_nan() && output.depends_on("sort topk"),
            })
        };
        output.those(|at| {
            let (found, golden) = (output.found(at), output.golden(at));
            let [nudged, replaced] =
                [nudged, replaced].map(|own| own.map_or(Vec::new(), |own| own.at(at)));
            let is_undefined = |own: &f64| own.is_nan();
            // On one side it has no value, or another one.
            let is_singular = output.jumps(at, &nudged)
                || (nudged.iter().any(is_undefined) && !nudged.iter().all(is_undefined));
            let is_other =
                |own: &f64| (own - golden).abs() > output.room(at, golden) + 1e-6 * golden.abs();
            let meets_nan = replaced.iter().any(|own| own.to_bits() != replaced[0].to_bits())
                || (output.is_gradient() && replaced.iter().any(is_other));
            match () {
                // Only the signs of zeros can differ.
                _ if found == golden => golden == 0.0,
                _ if golden.is_nan() => {
                    output.is_gradient() || !has_nan || replaced.last().is_some_and(is_undefined)
                }
                _ if found.is_nan() && (meets_nan || is_past_fp8(output, &operands, at)) => true,
                _ if !output.is_gradient() => {
                    let is_undivided = is_spread
                        && !nudged.is_empty()
                        && nudged.iter().all(|own| own.is_infinite());
                    let is_pole = is_singular
                        || is_undivided
                        || weighs_infinity
                        || nudged.iter().any(is_undefined);
                    golden.is_infinite() && !found.is_finite() && is_pole
                }
                _ if golden.is_infinite() => !found.is_finite() || is_singular,
                _ if !found.is_finite() => {
                    is_singular
                        || beside(at).into_iter().any(|own| !own.is_finite())
                        || (has_nan && selects)
                }
                _ if is_odd_tie(at)
                    || (found == 0.0 && beside(at).into_iter().any(f64::is_nan)) =>
                {
                    true
                }
                _ if meets_nan => output.is_among(at, &[&replaced[..], &[0.0, golden]].concat()),
                _ => is_singular && nudged.iter().any(|own| !own.is_finite()),
            }
        })
    }

    fn is_elementwise(&self, gradient: &Output) -> bool {
        let mut seeds = self.program.inputs.iter().filter(|input| Role::Seed.is(&input.name));
        seeds.all(|seed| seed.shape == gradient.current.shape)
    }

    /// For a gradient of an elementwise program: the operands of an element.
    fn beside<'b>(
        &self,
        output: &'b Output,
        operands: &'b [Tensor],
    ) -> impl Fn(usize) -> Vec<f64> + 'b {
        let shape = &output.current.shape;
        let is_elementwise = self.is_elementwise(output);
        move |at| {
            let own = operands.iter().filter(|_| is_elementwise);
            own.filter_map(|operand| broadcast(operand, shape, at)).collect()
        }
    }

    /// An integer has no negative power.
    fn at_negative_powers(&self, output: &Output) -> Vec<usize> {
        let step = self.program.step_of(output.name).map(|at| &self.program.steps[at]);
        let step = step.filter(|step| super::is_listed(&step.op, "pow"));
        let exponent = step.and_then(|step| match step.args.get("exponent")? {
            Arg::Tensor(name) => self.program.input(name),
            _ => None,
        });
        let exponent = |at| broadcast(exponent.as_ref()?, &output.current.shape, at);
        output.those(|at| exponent(at).is_some_and(|own| own < 0.0))
    }
}
