//! `x[...]`, to read and to write. As in PyTorch, and unlike in NumPy, integers and slices are
//! applied first, and the tensors among the indices then to the view that results.

use twinsor_core::aten::{Literal, Type};
use twinsor_core::diagnostic::{Result, Span};
use twinsor_protocol::DType;

use super::StepBuilder;
use super::attributes::unknown;
use super::value::{NONE, Value, int, tensor, text, tuple};

/// Whether `index` gives a view.
pub fn is_basic(index: &Value) -> bool {
    let is_plain = |item: &Value| {
        item.is_integer() || item.is_none() || matches!(item, Value::Slice(_) | Value::Ellipsis)
    };
    items(index).iter().all(is_plain)
}

fn items(index: &Value) -> Vec<Value> {
    match index {
        Value::List(_) => None,
        _ => index.items(),
    }
    .unwrap_or_else(|| vec![index.clone()])
}

/// An item or a slice of what is not a tensor.
pub fn pick(whole: &Value, index: &Value, span: &Span) -> Result<Value> {
    let at = index.known(span)?.as_int();
    let Some(items) = whole.known(span)?.items() else {
        return match (whole, at) {
            (Value::Plain(Literal::Tensors(name)), Some(at @ 0..)) => {
                Ok(tensor(format!("{name}.{at}")))
            }
            (Value::Plain(Literal::Tensors(_)), _) => {
                let error = span.error("the length of this list is not known before the case runs");
                Err(error.help("count from 0, or give each item a name: `a, b = ...`"))
            }
            (Value::Plain(Literal::Parameter(name, ty)), Some(at @ 0..)) if ty.list.is_some() => {
                Ok(Value::Plain(Literal::Parameter(
                    format!("{name}.{at}"),
                    Type { list: None, ..*ty },
                )))
            }
            _ => Err(span
                .error(format!("this is {}, with no items", whole.noun()))
                .help("remove the index")),
        };
    };
    let length = items.len() as i64;
    if let Some(at) = at {
        let found = usize::try_from(if at < 0 { at + length } else { at })
            .ok()
            .and_then(|at| items.get(at));
        let noun = if let Value::Results(..) = whole { "results" } else { "items" };
        return found.cloned().ok_or_else(|| {
            span.error(format!("there are only {length} {noun}")).help("they count from 0")
        });
    }
    let bound = |bound: &Value| if bound.is_none() { Some(None) } else { bound.as_int().map(Some) };
    let bounds =
        if let Value::Slice(bounds) = index { bounds.each_ref().map(bound) } else { [None; 3] };
    let [Some(start), Some(end), Some(step)] = bounds else {
        return Err(span.error("an item is picked by a whole number or a slice"));
    };
    let step = Some(step.unwrap_or(1)).filter(|step| *step != 0);
    let step = step.ok_or_else(|| span.error("the step of a slice cannot be 0"))?;
    let (low, high) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let place = |at: i64| (if at < 0 { at + length } else { at }).clamp(low, high);
    let (first, last) = if step > 0 { (low, high) } else { (high, low) };
    let (start, end) = (start.map_or(first, place), end.map_or(last, place));
    let places = std::iter::successors(Some(start), |at| at.checked_add(step));
    let places = places.take_while(|at| if step > 0 { *at < end } else { *at > end });
    let items = places.map(|at| items[at as usize].clone()).collect();
    Ok(if let Value::List(_) = whole { Value::List(items) } else { tuple(items) })
}

/// What is left to do once the integers and slices have been applied.
struct Sliced {
    view: Value,
    /// As `index` takes them. Empty if the view is the result.
    tensors: Vec<Value>,
    /// Whether PyTorch would take each of the tensors for an integer.
    are_integers: bool,
}

impl StepBuilder<'_> {
    pub(super) fn index(&mut self, whole: &Value, index: &Value, span: &Span) -> Result<Value> {
        if whole.as_tensor().is_none() {
            let is_made =
                matches!(whole, Value::Plain(Literal::Parameter(name, _)) if name.starts_with('_'));
            if whole.is_late_list() && (is_made || index.as_int().is_none_or(|at| at < 0)) {
                return self.late_item(whole, index, span);
            }
            return pick(whole, index, span);
        }
        let Sliced { view, tensors, are_integers } = self.sliced(whole, index, span)?;
        if !tensors.is_empty() {
            let value = self.aten("index", &[view, Value::List(tensors)], span)?;
            self.facts.entry(value.tensors().concat()).or_default().stands_for_view = are_integers;
            Ok(value)
        } else if view.as_tensor() == whole.as_tensor() {
            self.aten("alias", &[view], span)
        } else {
            Ok(view)
        }
    }

    /// `whole[index] = new`.
    pub(super) fn store(
        &mut self,
        whole: &Value,
        index: &Value,
        mut new: Value,
        span: &Span,
    ) -> Result<()> {
        let Sliced { view, tensors, .. } = self.sliced(whole, index, span)?;
        let is_number = new.as_tensor().is_none();
        if is_number && tensors.is_empty() {
            return self.aten("fill_", &[view, new], span).map(drop);
        }
        if is_number {
            let dtype = self.attribute(whole, "dtype", span)?;
            new = match dtype {
                Value::Unknown(_) => {
                    self.aten("new_full", &[whole.clone(), tuple(Vec::new()), new], span)?
                }
                dtype => self.constant_tensor(&new, Some(dtype), span)?,
            };
        }
        // Leading axes of length 1 that the target lacks do not count.
        if let (Some(own), Some(target)) = (self.facts_of(&new).shape, self.facts_of(&view).shape) {
            let spare = own.iter().take(own.len().saturating_sub(target.len()));
            for _ in spare.take_while(|size| **size == Some(1)) {
                new = self.aten("select", &[new, int(0), int(0)], span)?;
            }
        }
        match tensors[..] {
            [] => self.aten("copy_", &[view, new], span),
            _ => self.aten("index_put_", &[view, Value::List(tensors), new], span),
        }
        .map(drop)
    }

    fn sliced(&mut self, whole: &Value, index: &Value, span: &Span) -> Result<Sliced> {
        let mut items = items(index);
        for item in &mut items {
            if let Some(numbers) = item.known(span)?.items() {
                let dtype = numbers.is_empty().then(|| text("i64"));
                *item = self.constant_tensor(item, dtype, span)?;
            }
        }
        let widths: Vec<_> = items.iter().map(|item| self.width(item)).collect();
        let rank = self.facts_of(whole).shape.map(|shape| shape.len() as i64);
        let total = |widths: &[Option<i64>]| {
            widths.iter().copied().sum::<Option<i64>>().ok_or_else(|| unknown("shape").at(span))
        };
        let (mut view, mut tensors) = (whole.clone(), Vec::new());
        // The next axis of `view`, counted from the end once that is all that is known, and the
        // axes since the last tensor.
        let (mut axis, mut gap, mut is_from_end) = (Some(0), 0, false);
        let mut has_ellipsis = false;
        for (at, item) in items.iter().enumerate() {
            let is_last = at + 1 == items.len();
            let here = || axis.map(int).ok_or_else(|| unknown("shape").at(span));
            // How far `axis` moves on, and how many axes are left in place.
            let (passed, kept) = match item {
                Value::Ellipsis if std::mem::replace(&mut has_ellipsis, true) => {
                    return Err(span
                        .error("an index has at most one `...`")
                        .help("write `:` for the others"));
                }
                Value::Ellipsis if is_last => break,
                Value::Ellipsis => match rank {
                    Some(rank) if rank < total(&widths)? => {
                        return Err(
                            span.error(format!("too many indices for a tensor of {rank} axes"))
                        );
                    }
                    Some(rank) => (Some(rank - total(&widths)?), rank - total(&widths)?),
                    None => {
                        (axis, is_from_end) = (Some(-total(&widths[at..])?), true);
                        continue;
                    }
                },
                Value::Slice(bounds) => {
                    let [start, end, step] = (**bounds).clone();
                    // A slice of everything is needed only to reject an axis that is not there.
                    let is_there = !is_last
                        || total(&widths).ok().zip(rank).is_some_and(|(all, rank)| all <= rank);
                    if !(is_there && bounds.iter().all(Value::is_none)) {
                        let step = if step.is_none() { int(1) } else { step };
                        view = self.aten("slice", &[view, here()?, start, end, step], span)?;
                    }
                    (Some(1), 1)
                }
                Value::Plain(Literal::None) => {
                    let place = if is_from_end {
                        axis.map_or_else(here, |axis| Ok(int(axis - 1)))
                    } else {
                        here()
                    };
                    view = self.aten("unsqueeze", &[view, place?], span)?;
                    (Some(i64::from(!is_from_end)), 1)
                }
                _ if item.is_integer() => {
                    view = self.aten("select", &[view, here()?, item.clone()], span)?;
                    (Some(i64::from(is_from_end)), 0)
                }
                _ if item.as_tensor().is_some() && is_from_end => {
                    let help = "write `:` for each axis in place of `...`, or call `index_select`";
                    return Err(unknown("shape").at(span).help(help));
                }
                _ if item.as_tensor().is_some() => {
                    tensors.extend((0..std::mem::take(&mut gap)).map(|_| NONE));
                    tensors.push(item.clone());
                    (widths[at], 0)
                }
                _ => {
                    let error = span.error(format!("{} cannot be an index here", item.noun()));
                    return Err(error
                        .help("an index is an integer, a slice, `...`, None, a list or a tensor"));
                }
            };
            (axis, gap) = (axis.zip(passed).map(|(axis, passed)| axis + passed), gap + kept);
        }
        let are_integers = self.check_scalars(&tensors, span)?;
        Ok(Sliced { view, tensors, are_integers })
    }

    /// How many axes an index uses up, if that is known.
    fn width(&self, item: &Value) -> Option<i64> {
        if item.as_tensor().is_none() {
            return Some(i64::from(!item.is_none() && !matches!(item, Value::Ellipsis)));
        }
        let facts = self.facts_of(item);
        match (facts.dtype, facts.shape.map(|shape| shape.len() as i64)) {
            (Some(DType::Bool | DType::U8), rank) => rank,
            (Some(_), _) | (None, Some(1)) => Some(1),
            (None, _) => None,
        }
    }

    /// Whether all of the tensors have no axes. PyTorch reads such a one back and selects with it,
    /// which `index` matches only in part.
    fn check_scalars(&self, tensors: &[Value], span: &Span) -> Result<bool> {
        let given = || tensors.iter().filter(|item| !item.is_none());
        let shapes = || given().map(|item| self.facts_of(item).shape);
        let is_mask =
            |item: &Value| matches!(self.facts_of(item).dtype, Some(DType::Bool | DType::U8));
        let are_apart = tensors.iter().skip_while(|item| item.is_none()).any(Value::is_none);
        let is_scalar =
            |item: &Value| self.facts_of(item).shape.is_some_and(|shape| shape.is_empty());
        let may_differ = are_apart
            && self.reference.is_none()
            && shapes().any(|shape| shape.is_none_or(|shape| shape.is_empty()));
        let are_integers = given().all(is_scalar);
        if (may_differ && !are_integers) || given().any(|item| is_mask(item) && is_scalar(item)) {
            let error = span.error("one of these indices may be a tensor with no axes");
            return Err(error.help("write an integer for it, or index in two steps"));
        }
        Ok(are_integers)
    }
}
