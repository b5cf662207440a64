//! Plainer elements: constants and ramps where they do not matter, and fewer digits where they do.

use std::ops::Range;

use twinsor_core::element::{Number, count};

use super::Shrinker;
use crate::search::Trial;
use crate::search::text::constant;
use crate::search::text::{FEW, MAX_SPELLED, fill};
use twinsor_report::notation::rounded;

/// In an input this small, each element likely takes part, and another value might show another bug.
const TINY: usize = 2;

/// How often the elements of a large input are halved in the search for those that matter.
const MAX_HALVINGS: u32 = 3;

impl Shrinker<'_> {
    pub(super) fn plainer_values(&mut self) {
        for at in 0..self.best.inputs.len() {
            let size = count(&self.best.inputs[at].tensor);
            if size > TINY && !self.is_filled(at) && !self.refill(at) {
                self.level(at, 0..size, if size > FEW { MAX_HALVINGS } else { u32::MAX });
            }
            self.round(at, 0..size);
            for position in (0..size).filter(|_| size <= FEW) {
                self.round(at, position..position + 1);
            }
        }
    }

    fn is_filled(&self, at: usize) -> bool {
        let input = &self.best.inputs[at];
        let is_small = count(&input.tensor) <= FEW;
        // A small input that is all ones but for its last element may yet become all ones.
        fill(&input.tensor, input.layout).is_some_and(|keys| !is_small || !keys.contains("last"))
    }

    /// Tries the fills that give the same elements under any id.
    fn refill(&mut self, at: usize) -> bool {
        let tensor = self.best.inputs[at].tensor.clone();
        let (last, first) = (count(&tensor) - 1, Number::at(&tensor, 0));
        let (zero, one) = (Number::Int(0), Number::Int(1));
        self.change(at, |_, _| one)
            || self.change(at, |position, _| Number::Int(position as i128))
            || self.change(at, |_, _| zero)
            || (constant(&tensor).is_none()
                && (self.change(at, |_, _| first)
                    || self.change(at, |position, own| if position == last { own } else { one })))
    }

    /// Makes ones of as many of the elements in `part` as it can.
    fn level(&mut self, at: usize, part: Range<usize>, halvings: u32) {
        let is_plain = |value: Number| [[0.0; 2], [1.0, 0.0]].contains(&value.parts());
        let new = |position, own| match part.contains(&position) && !is_plain(own) {
            true => Number::Int(1),
            false => own,
        };
        if !self.change(at, new) && part.len() > 1 && halvings > 0 {
            let middle = part.start + part.len() / 2;
            self.level(at, part.start..middle, halvings - 1);
            self.level(at, middle..part.end, halvings - 1);
        }
    }

    fn round(&mut self, at: usize, part: Range<usize>) {
        let dtype = self.best.inputs[at].tensor.dtype;
        let cut = |own: Number, kept: usize| match own {
            Number::Float(value) if value.is_finite() => Number::Float(rounded(value, kept)),
            Number::Complex(re, im) => Number::Complex(rounded(re, kept), rounded(im, kept)),
            own => own,
        };
        let is_given = part.len() <= FEW || (part.len() <= MAX_SPELLED && !self.is_filled(at));
        for kept in (1..=3).filter(|_| dtype.format().is_some() && is_given) {
            if self.change(at, |at, own| if part.contains(&at) { cut(own, kept) } else { own }) {
                break;
            }
        }
    }

    /// The element that is the worst now must stay bad, or else the failure may be another.
    fn change(&mut self, at: usize, new: impl Fn(usize, Number) -> Number) -> bool {
        if self.is_spent() {
            return false;
        }
        let dtype = self.best.inputs[at].tensor.dtype;
        let editable = self
            .best
            .edited(|editable| editable.inputs[at] = editable.inputs[at].mapped(dtype, new));
        let worst = self.trial.bad_elements().map(|bad| bad.worst.index.clone());
        let stays_bad = |trial: &Trial| {
            trial.bad_elements().zip(worst.as_ref()).is_none_or(|(bad, index)| {
                bad.worst.index == *index
                    || bad.first_bad.contains(index)
                    || bad.first_bad.len() < bad.bad
            })
        };
        self.attempt_if(editable, stays_bad)
    }
}
