//! Einstein summation, as diagonals, sums and matrix products.

use std::collections::VecDeque;

use crate::error::{ensure, named, refuse};
use crate::{Result, Tensor};

const OP: &str = "einsum";

/// The name of an axis in an equation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// One of the axes that `...` stands for, counted from the last.
    Unnamed(usize),
    Letter(char),
}

/// The labels of one term, with `width(letters)` axes in place of its `...`.
fn labels(term: &str, width: impl FnOnce(usize) -> usize) -> Result<Vec<Label>> {
    let (before, after) = term.split_once("...").unwrap_or((term, ""));
    if let Some(other) = before.chars().chain(after.chars()).find(|c| !c.is_ascii_alphabetic()) {
        refuse!(OP, "`{other}` in `{term}` is neither a letter nor part of its one `...`");
    }
    let unnamed = if term.contains("...") { width(before.len() + after.len()) } else { 0 };
    let start = before.chars().map(Label::Letter).chain((0..unnamed).rev().map(Label::Unnamed));
    Ok(start.chain(after.chars().map(Label::Letter)).collect())
}

/// The labels of each operand, and those of the result.
fn parse(equation: &str, operands: &[Tensor]) -> Result<(Vec<Vec<Label>>, Vec<Label>)> {
    let text = equation.replace(' ', "");
    let (left, right) = text.split_once("->").map_or((&*text, None), |(a, b)| (a, Some(b)));
    let (terms, count) = (left.split(','), operands.len());
    ensure!(terms.clone().count() == count, OP, "`{equation}` does not have {count} operands");
    let mut inputs = Vec::new();
    for (term, x) in terms.zip(operands) {
        let own = labels(term, |letters| x.rank().saturating_sub(letters))?;
        ensure!(own.len() == x.rank(), OP, "`{term}` does not name the axes of {x:?}");
        inputs.push(own);
    }
    let mut all = inputs.concat();
    all.sort_unstable();
    let uses = |label: &Label, among: &[Label]| among.iter().filter(|own| *own == label).count();
    let width = (0..all.len()).take_while(|&at| all.contains(&Label::Unnamed(at))).count();
    let mut output = labels(right.unwrap_or("..."), |_| width)?;
    if right.is_none() {
        output.extend(all.iter().filter(|l| matches!(l, Label::Letter(_)) && uses(l, &all) == 1));
    }
    let is_sound = output.iter().all(|label| all.contains(label) && uses(label, &output) == 1);
    ensure!(is_sound, OP, "the result of `{equation}` repeats a letter, or has a new one");
    Ok((inputs, output))
}

/// `x` with one axis for each label of `order`: a diagonal if it has several, and of length one if
/// it has none.
fn aligned(mut x: Tensor, mut own: Vec<Label>, order: &[Label]) -> Result<Tensor> {
    for &label in order {
        if !own.contains(&label) {
            x = x.unsqueeze(-1)?;
            own.push(label);
        }
        while let [a, b, ..] = *Vec::from_iter((0..own.len()).filter(|&at| own[at] == label)) {
            let is_square = x.shape()[a] == x.shape()[b];
            ensure!(is_square, OP, "a letter is repeated for axes of {x:?} that differ in length");
            x = x.diagonal(0, a as i64, b as i64)?;
            own.remove(b);
            own[a..].rotate_left(1);
        }
    }
    let place = |label: &Label| own.iter().position(|other| other == label);
    Ok(x.permute_axes(&order.iter().filter_map(place).collect::<Vec<_>>()))
}

/// The sum along `axes`, each left with length one.
fn summed(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let dims: Vec<_> = axes.iter().map(|&axis| axis as i64).collect();
    if dims.is_empty() { Ok(x.clone()) } else { x.sum(&dims, true) }
}

/// The product of aligned operands, summed along `axes`.
fn contracted(a: &Tensor, b: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let among = |x: &Tensor, y: &Tensor| -> Vec<usize> {
        axes.iter().copied().filter(|&at| x.shape()[at] != 1 && y.shape()[at] == 1).collect()
    };
    let (a, b) = (summed(a, &among(a, b))?, summed(b, &among(b, a))?);
    let [mut batch, mut rows, mut columns, mut inner]: [Vec<usize>; 4] = Default::default();
    for axis in 0..a.rank() {
        match (a.shape()[axis], b.shape()[axis]) {
            (_, 1) => rows.push(axis),
            (1, _) => columns.push(axis),
            _ if axes.contains(&axis) => inner.push(axis),
            _ => batch.push(axis),
        }
    }
    if inner.is_empty() {
        return a.mul(b);
    }
    let matrices = |x: &Tensor, groups: [&[usize]; 4]| {
        let [batch, rows, columns, _] = groups.map(|group| x.count_along(group));
        x.permute_axes(&groups.concat()).reshape_to(&[batch, rows, columns])
    };
    let left = matrices(&a, [&batch, &rows, &inner, &columns])?;
    let product = left.matmul(&matrices(&b, [&batch, &inner, &columns, &rows])?)?;
    let length = |&axis: &usize| match (inner.contains(&axis), columns.contains(&axis)) {
        (true, _) => 1,
        (_, is_column) => (if is_column { &b } else { &a }).shape()[axis],
    };
    let order = [&batch[..], &rows, &columns, &inner].concat();
    Ok(product.reshape_to(&order.iter().map(length).collect::<Vec<_>>())?.unpermute_axes(&order))
}

impl Tensor {
    /// Contracts `operands` from left to right, or by `path`: pairs of positions in the list of
    /// those that are left, at whose end each product goes.
    pub fn einsum(equation: &str, operands: &[Tensor], path: Option<&[i64]>) -> Result<Tensor> {
        let (inputs, mut order) = parse(equation, operands)?;
        let kept = order.len();
        for &label in inputs.iter().flatten() {
            if !order.contains(&label) {
                order.push(label);
            }
        }
        let dtype = operands[0].dtype();
        let is_widened = dtype.is_float() && operands.iter().all(|x| x.dtype() == dtype);
        let is_widened = is_widened && operands.len() > 1;
        let mut pending = VecDeque::new();
        for (x, own) in operands.iter().zip(inputs) {
            pending.push_back(aligned(
                if is_widened { x.wide()? } else { x.clone() },
                own,
                &order,
            )?);
        }
        for axis in 0..order.len() {
            let mut lengths = pending.iter().map(|x| x.shape()[axis]).filter(|&n| n != 1);
            let fits = lengths.next().is_none_or(|first| lengths.all(|n| n == first));
            ensure!(fits, OP, "the axes of {operands:?} do not broadcast as `{equation}` says");
        }
        let steps = 2 * (operands.len() - 1).max(1);
        let is_whole = path.is_none_or(|path| path.len() == steps || operands.len() == 1);
        ensure!(is_whole, OP, "the path {path:?} does not have {steps} entries");
        let mut pairs = path.unwrap_or_default().chunks(2);
        while pending.len() > 1 {
            let pair = pairs.next().unwrap_or(&[0, 1]);
            let (i, j) = (pair[0].min(pair[1]), pair[0].max(pair[1]));
            let mut remove = |at: i64| pending.remove(usize::try_from(at).ok().filter(|_| i != j)?);
            let (Some(b), Some(a)) = (remove(j), remove(i)) else {
                refuse!(
                    OP,
                    "the path names the operands {i} and {j}, which are not two that are left"
                );
            };
            let is_finished = |&axis: &usize| pending.iter().all(|x| x.shape()[axis] == 1);
            let axes: Vec<_> = (kept..order.len()).filter(is_finished).collect();
            let product = named(OP, || contracted(&a, &b, &axes))?;
            pending.insert(if path.is_some() { pending.len() } else { 0 }, product);
        }
        let rest: Vec<_> = (kept..order.len()).collect();
        let y = summed(&pending[0], if operands.len() == 1 { &rest } else { &[] })?;
        let y = y.without_axes(&rest)?;
        if is_widened { y.to(dtype) } else { Ok(y) }
    }
}
