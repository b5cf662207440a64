//! Smaller shapes: slices of the real elements, with the axes and arguments that belong together.

use std::collections::BTreeSet;

use twinsor_core::element::Number;
use twinsor_protocol::{Arg, Tensor};

use super::Shrinker;
use crate::search::EditableCase;
use crate::search::editable::{leaves_mut, tensors};

/// Arguments that state lengths, those that state places along an axis, and those that name axes.
const LENGTHS: [&str; 10] = [
    "size",
    "shape",
    "normalized_shape",
    "output_size",
    "kernel_size",
    "split_size",
    "split_sizes",
    "length",
    "groups",
    "num_groups",
];
const BOUNDS: [&str; 3] = ["k", "end", "length"];
const PLACES: [&str; 4] = ["index", "indices", "target", "start"];
const AXES: [&str; 6] = ["dim", "dims", "dim0", "dim1", "start_dim", "end_dim"];

/// With more axes than this, pairs of them are too many to try.
const MAX_PAIRED: usize = 14;

/// Along an axis that is no longer than this, every part is tried, and not only those at the ends.
const MAX_PARTS: usize = 8;

/// An input's position, and one of its axes.
type Axis = (usize, usize);

impl Shrinker<'_> {
    pub(super) fn smaller_shapes(&mut self) {
        let mut done = BTreeSet::new();
        while let Some(group) = groups(&self.best).into_iter().find(|group| !done.contains(group)) {
            while self.shorten(&group) {}
            done.insert(group);
        }
        while (0..self.rank()).rev().any(|from_end| self.drop_axis(from_end)) {}
    }

    fn rank(&self) -> usize {
        self.best.inputs.iter().map(|input| input.tensor.shape.len()).max().unwrap_or(0)
    }

    fn shorten(&mut self, group: &[Axis]) -> bool {
        let old = length(&self.best, group[0]);
        for kept in selections(old, self.bad_place(group[0])) {
            if self.is_spent() {
                break;
            }
            let sliced = self.best.edited(|editable| slice(editable, group, &kept));
            let followed = sliced.edited(|editable| follow(editable, old, &kept));
            if self.attempt(sliced) || self.attempt(followed) {
                return true;
            }
        }
        false
    }

    /// Where the worst element lies along `axis`, if the output has an axis like it.
    fn bad_place(&self, (input, axis): Axis) -> Option<usize> {
        let index = &self.trial.bad_elements()?.worst.index;
        let output = &self.trial.outcome.telling()?.output;
        let shape = &self.trial.golden.tensors.get(output)?.shape;
        let own = &self.best.inputs[input].tensor.shape;
        let aligned = (shape.len() + axis).checked_sub(own.len());
        let mut like = aligned.into_iter().chain(0..shape.len());
        like.find(|at| shape[*at] == own[axis]).map(|at| index[at])
    }

    /// Takes out the axis that is `from_end` before the last, where it has one element.
    fn drop_axis(&mut self, from_end: usize) -> bool {
        let rank = self.rank();
        let squeezed = self.best.edited(|editable| {
            for input in &mut editable.inputs {
                let mut shape = input.tensor.shape.clone();
                if let Some(axis) = shape.len().checked_sub(from_end + 1)
                    && shape[axis] == 1
                    && shape.len() > 1
                {
                    shape.remove(axis);
                    *input = input.with(Tensor { shape, ..Tensor::clone(&input.tensor) });
                }
            }
        });
        if squeezed.digest() == self.best.digest() {
            return false;
        }
        let (ahead, behind) = ((rank - 1 - from_end) as i64, -1 - from_end as i64);
        let renumbered = squeezed.edited(|editable| {
            edit_integers(editable, &AXES, |axis| match axis {
                0.. => axis - i64::from(axis > ahead),
                _ => axis + i64::from(axis < behind),
            })
        });
        self.attempt(renumbered) || self.attempt(squeezed)
    }
}

fn length(editable: &EditableCase, (input, axis): Axis) -> usize {
    editable.inputs[input].tensor.shape[axis]
}

/// The sets of axes that may have to move together, the likeliest first. The first axis of a set has
/// the length of all, or divides it, as the channels of a grouped convolution do.
fn groups(editable: &EditableCase) -> Vec<Vec<Axis>> {
    let rank = |input: usize| editable.inputs[input].tensor.shape.len();
    let all = (0..editable.inputs.len()).flat_map(|at| (0..rank(at)).map(move |axis| (at, axis)));
    let mut axes: Vec<_> = all.filter(|axis| length(editable, *axis) > 1).collect();
    axes.sort_by_key(|axis| std::cmp::Reverse(length(editable, *axis)));
    let like = |one: Axis| {
        axes.iter().copied().filter(move |a| length(editable, *a) == length(editable, one))
    };
    let mut groups = indexmap::IndexSet::<Vec<Axis>>::new();
    for &one in &axes {
        groups.insert(like(one).filter(|a| rank(a.0) - a.1 == rank(one.0) - one.1).collect());
        groups.insert(like(one).collect());
    }
    groups.extend(axes.iter().map(|axis| vec![*axis]));
    for &one in axes.iter().filter(|_| axes.len() <= MAX_PAIRED) {
        groups.insert(like(one).filter(|other| other.1 == one.1).collect());
        for &other in axes.iter().filter(|other| other.0 != one.0) {
            let (short, long) = (length(editable, one), length(editable, other));
            if long % short == 0 && (long > short || one < other) {
                groups.insert(vec![one, other]);
            }
        }
    }
    groups.into_iter().filter(|group| !group.is_empty()).collect()
}

/// What to keep of an axis of `length`, the boldest first.
fn selections(length: usize, bad: Option<usize>) -> Vec<Vec<usize>> {
    let mut all = indexmap::IndexSet::<Vec<usize>>::new();
    let just_past = (2..usize::BITS - length.leading_zeros()).map(|bits| (1 << bits) + 1);
    for kept in [1, 2, 3, 4].into_iter().chain(just_past).filter(|kept| *kept < length) {
        let ends = bad.map(|bad| (bad + 1).max(kept)).into_iter().chain([kept]);
        all.extend(ends.map(|end| (end - kept..end).collect()));
    }
    let mut part = length / 2;
    while part > 0 {
        let inner = (0..length).step_by(part).filter(|_| length / part <= MAX_PARTS);
        for start in [length - part, 0].into_iter().chain(inner) {
            all.insert((0..start).chain(start + part..length).collect());
        }
        part /= 2;
    }
    all.into_iter().collect()
}

fn slice(editable: &mut EditableCase, group: &[Axis], kept: &[usize]) {
    let period = length(editable, group[0]);
    for &(at, axis) in group {
        let Tensor { dtype, shape, data } = &*editable.inputs[at].tensor;
        let row = shape[axis + 1..].iter().product::<usize>() * dtype.size();
        let mut sliced = Tensor { dtype: *dtype, shape: shape.clone(), data: Vec::new() };
        sliced.shape[axis] = shape[axis] / period * kept.len();
        for block in data.chunks((period * row).max(1)) {
            kept.iter().for_each(|place| sliced.data.extend(&block[place * row..][..row]));
        }
        editable.inputs[at] = editable.inputs[at].with(sliced);
    }
}

/// Fits the arguments and the tensors of indices to an axis of `old` that has only `kept` left.
fn follow(editable: &mut EditableCase, old: usize, kept: &[usize]) {
    let (old, new) = (old as i64, kept.len() as i64);
    for (key, arg) in editable.steps.iter_mut().flat_map(|step| &mut step.args) {
        let items = if LENGTHS.contains(&key.as_str()) { leaves_mut(arg) } else { &mut [] };
        let has_length = items.contains(&Arg::Int(old));
        let is_product = |size: i64| !has_length && size > 0 && size % old == 0;
        for item in items {
            if let Arg::Int(size) = item
                && (*size == old || is_product(*size))
            {
                *size = *size / old * new;
            }
        }
    }
    edit_integers(editable, &BOUNDS, |bound| if bound <= old { bound.min(new) } else { bound });
    let moved = |place: i64| match place {
        // Such as a loss's `ignore_index`.
        _ if !(-old..old).contains(&place) => place,
        0.. => kept.binary_search(&(place as usize)).map_or(place % new, |at| at as i64),
        _ => place.max(-new),
    };
    edit_integers(editable, &PLACES, moved);
    let arguments = editable.steps.iter().flat_map(|step| &step.args);
    let indices: Vec<_> = (arguments.filter(|(key, _)| PLACES.contains(&key.as_str())))
        .flat_map(|(_, arg)| tensors(arg))
        .collect();
    for input in editable.inputs.iter_mut().filter(|input| indices.contains(&input.name.as_str())) {
        if input.tensor.dtype.size() > 1 {
            *input = input.mapped(input.tensor.dtype, |_, value| match value {
                Number::Int(place) => Number::Int(moved(place as i64).into()),
                value => value,
            });
        }
    }
}

fn edit_integers(editable: &mut EditableCase, keys: &[&str], change: impl Fn(i64) -> i64) {
    let arguments = editable.steps.iter_mut().flat_map(|step| &mut step.args);
    for (_, arg) in arguments.filter(|(key, _)| keys.contains(&key.as_str())) {
        for leaf in leaves_mut(arg) {
            if let Arg::Int(value) = leaf {
                *value = change(*value);
            }
        }
    }
}
