//! Ties and kinks, where more than one result is right.

use std::collections::HashMap;

use twinsor_core::element::count;
use twinsor_core::program::Role;
use twinsor_protocol::Tensor;

use super::Output;
use super::searched::picked;
use crate::element::value;
use crate::trial::{Trial, Variant};

/// The ops that choose among equal elements, or among equally near integers.
const CHOICES: &str = "argmax argmin max min cummax cummin max_pool1d_with_indices \
    max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool1d adaptive_max_pool2d \
    adaptive_max_pool3d round";

/// The gradients of all the input elements that have one value.
#[derive(Default)]
struct Tie {
    /// Their sums: the runner's, PyTorch's, and that under each nudge.
    found: f64,
    golden: f64,
    nudged: Vec<f64>,
    /// How far rounding may take a sum.
    room: f64,
    /// Whether a nudge moves gradient from one of them.
    jumps: bool,
    /// The largest gradient that a nudge gives one of them.
    largest: f64,
}

impl Tie {
    /// Whether they only compete for one gradient, as in a maximum. Then any way to share it is right.
    fn is_shared(&self) -> bool {
        self.jumps && self.nudged.iter().all(|sum| (sum - self.golden).abs() <= self.room)
    }
}

/// The two zeros are one value.
fn key(value: f64) -> u64 {
    (value + 0.0).to_bits()
}

/// Whether an operand is NaN at this place of `input`. Its gradient is then no matter of a tie.
fn meets_nan(operands: &[Tensor], input: &Tensor, at: usize) -> bool {
    operands.iter().any(|own| own.shape == input.shape && value(own, at).is_nan())
}

impl Trial<'_> {
    /// A gradient must be a subgradient: between those on either side, and at a tie of the right sum.
    pub(super) fn at_kinks(&mut self, output: &Output) -> Vec<usize> {
        let Some(input) = Role::Gradient.base(output.name).and_then(|own| self.program.input(own))
        else {
            return Vec::new();
        };
        self.load(Variant::Nudged);
        let stack = self.variants(Variant::Nudged, output.name);
        let Some(stack) = stack.filter(|_| input.shape == output.current.shape) else {
            return Vec::new();
        };
        let operands: Vec<_> = self.operands().map(|(_, own)| own).collect();
        let ties = self.ties(output, &operands);
        output.those(|at| {
            let (mut nudged, tie) = (stack.at(at), ties.get(&key(value(&input, at))));
            if !output.found(at).is_finite() || !output.golden(at).is_finite() {
                return false;
            }
            if let Some(tie) =
                tie.filter(|tie| tie.is_shared() && !meets_nan(&operands, &input, at))
            {
                return (tie.found - tie.golden).abs() <= tie.room;
            }
            // In a norm, zeros are at a kink and at a tie at once, and a few nudges miss some sides.
            if let Some(tie) =
                tie.filter(|tie| tie.jumps && output.depends_on("linalg_vector_norm"))
                && value(&input, at) == 0.0
            {
                return output.is_among(at, &[-tie.largest, tie.largest]);
            }
            let jumps = nudged.iter().all(|own| own.is_finite()) && output.jumps(at, &nudged);
            nudged.push(output.golden(at));
            jumps && output.is_among(at, &nudged)
        })
    }

    /// By value, over all the inputs that have a gradient. Elements that are not finite are left out.
    fn ties(&self, output: &Output, operands: &[Tensor]) -> HashMap<u64, Tie> {
        let mut ties = HashMap::<_, Tie>::new();
        for (name, input) in self.operands() {
            let name = Role::Gradient.of(name);
            let (Some(golden), Some(current), Some(stack)) = (
                self.golden.tensors.get(&name).filter(|own| own.shape == input.shape),
                output.all.get(&name).filter(|own| own.shape == input.shape),
                self.variants(Variant::Nudged, &name),
            ) else {
                continue;
            };
            let epsilon = golden.dtype.format().map_or(0.0, |format| format.epsilon()).max(1e-9);
            for at in 0..count(&input) {
                let (right, found, nudged) = (value(golden, at), value(current, at), stack.at(at));
                if meets_nan(operands, &input, at)
                    || !nudged.iter().chain([&right, &found]).all(|own| own.is_finite())
                {
                    continue;
                }
                let tie = ties.entry(key(value(&input, at))).or_default();
                let (low, high) = super::range(&nudged);
                (tie.found, tie.golden) = (tie.found + found, tie.golden + right);
                tie.nudged.resize(nudged.len(), 0.0);
                tie.nudged.iter_mut().zip(&nudged).for_each(|(sum, own)| *sum += own);
                tie.room += 4.0 * epsilon * right.abs().max(found.abs());
                tie.largest = tie.largest.max(low.abs()).max(high.abs());
                tie.jumps |= high - low > 1e-6 * low.abs().max(high.abs()) + 1e-9;
            }
        }
        ties
    }

    /// An index or a rounded number must be what PyTorch gives once the tie is broken.
    pub(super) fn at_ties(&mut self, output: &Output) -> Vec<usize> {
        let step = self.program.step_of(output.name).map(|at| self.program.steps[at].op.as_str());
        let chooses = |op| super::is_listed(op, CHOICES);
        if !step.is_some_and(chooses) || output.is_gradient() {
            return Vec::new();
        }
        self.load(Variant::Nudged);
        let Some(stack) = self.variants(Variant::Nudged, output.name) else { return Vec::new() };
        let rows = self.searched(output);
        output.those(|at| {
            // A tree of comparisons may end at any of them.
            if let Some(row) = rows.as_ref().map(|rows| rows.row(at)) {
                return picked(&row, output.found(at))
                    .is_some_and(|own| picked(&row, output.golden(at)) == Some(own));
            }
            let nudged = stack.at(at);
            // Between whole numbers, 1 is a jump however large they are.
            let (low, high) = super::range(&nudged);
            (high - low == 1.0 || output.jumps(at, &nudged)) && nudged.contains(&output.found(at))
        })
    }
}
