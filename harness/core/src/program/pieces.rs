//! A large model as a series of small programs, so that no process holds more than a layer or two.
//!
//! A piece gets the results of earlier pieces as inputs. Views and results that are not compared
//! are made anew by each piece that reads them, so kernels meet the strides of the whole run.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::ops::Range;

use indexmap::IndexSet;
use twinsor_protocol::{DType, Step, Tensor};

use super::twins::is_view;
use super::{Program, ProgramKind, Role, Traced, TracedResult};
use crate::case::{ALL_ITEMS, Case, CaseKind, Layout, operands};

/// The elements of a piece's weights and results, unless one step has more. The oracle takes some
/// 40 bytes for each of the results'.
const ELEMENTS: usize = 1 << 23;

/// A program that is yet to get its inputs.
#[derive(Clone, Debug, Default)]
pub struct Piece {
    pub steps: Vec<Step>,
    /// Inputs of the case, results of earlier pieces, and the golden's values for the twins.
    pub reads: Vec<String>,
    pub outputs: Vec<String>,
}

impl Piece {
    /// `earlier` gives what is no input of `case`.
    pub fn program(
        &self,
        case: &Case,
        earlier: impl Fn(&str) -> io::Result<Tensor>,
    ) -> io::Result<Program> {
        let input = |name: &String| match case.inputs.iter().find(|own| own.name == *name) {
            Some(own) => own.read(case.random(name)),
            None => {
                earlier(name).map(|own| Layout::Contiguous.place(name, &own.shape.clone(), own))
            }
        };
        let inputs = self.reads.iter().map(input).collect::<io::Result<_>>()?;
        let (steps, outputs) = (self.steps.clone(), self.outputs.clone());
        Ok(Program { inputs, steps, outputs, ..Program::default() })
    }

    /// The pieces in which `case` is traced. Only its inputs' sizes are known before that.
    pub fn for_trace(case: &Case) -> Vec<Self> {
        let steps = &case.steps;
        let (mut pieces, mut start) = (Vec::new(), 0);
        let sizes = step_sizes(case, &[]);
        while start < steps.len() {
            let end = furthest(&sizes, start);
            let made: IndexSet<_> = steps[start..end].iter().flat_map(|own| &own.results).collect();
            let read = |steps: &[Step]| -> IndexSet<_> {
                steps.iter().flat_map(operands).map(String::from).collect()
            };
            let later = read(&steps[end..]);
            pieces.push(Self {
                steps: steps[start..end].to_vec(),
                reads: Vec::from_iter(
                    read(&steps[start..end]).into_iter().filter(|own| !made.contains(own)),
                ),
                outputs: made.into_iter().filter(|own| later.contains(*own)).cloned().collect(),
            });
            start = end;
        }
        pieces
    }
}

impl Program {
    /// `case` without its inputs, if it is a model that can be cut anywhere.
    pub fn outline(case: &Case) -> Option<Self> {
        let CaseKind::Model { layers, alone: true } = &case.kind else { return None };
        let is_plain =
            case.prepare.is_empty() && case.shortcut.is_empty() && case.custom.is_empty();
        // These depend on the strides of a result, which do not travel between pieces.
        let reads_strides = |step: &Step| step.op == "view" || step.op.starts_with("as_strided");
        let mut names: HashSet<_> = case.inputs.iter().map(|input| &input.name).collect();
        let mut results = case.steps.iter().flat_map(|step| &step.results);
        let has_names = results.all(|name| !name.ends_with(ALL_ITEMS) && names.insert(name));
        let is_forward = case.grad.is_empty() && !case.raises;
        (is_plain && is_forward && has_names && !case.steps.iter().any(reads_strides)).then(|| {
            let kind = ProgramKind::Model { layers: layers.clone(), twins: None };
            Self { steps: case.steps.clone(), kind, ..Self::default() }
        })
    }
}

/// Where a resolved [`Program::outline`] is cut.
pub struct Pieces<'a> {
    program: &'a Program,
    /// The program's steps, and then their twins.
    steps: Vec<&'a Step>,
    makers: HashMap<&'a str, usize>,
    /// For each of the program's steps, whether later pieces get its results as inputs.
    is_handed_on: Vec<bool>,
    pub ranges: Vec<Range<usize>>,
}

impl<'a> Pieces<'a> {
    pub fn of(program: &'a Program, case: &Case, trace: &[Traced]) -> Self {
        let twins = program.twins().into_iter().flat_map(|twins| &twins.steps);
        let steps: Vec<_> = program.steps.iter().chain(twins).collect();
        let mut makers = HashMap::new();
        for (at, step) in steps.iter().enumerate() {
            makers.extend(step.results.iter().map(|name| (name.as_str(), at)));
        }
        let compared: HashSet<_> = program.outputs.iter().collect();
        let read: HashSet<_> = program.steps.iter().flat_map(operands).collect();
        let is_at_hand = |name: &String| compared.contains(name) || !read.contains(name.as_str());
        let is_handed_on =
            |step: &Step| !is_view(program, step) && step.results.iter().all(is_at_hand);
        let is_handed_on = program.steps.iter().map(is_handed_on).collect();
        let mut pieces = Self { program, steps, makers, is_handed_on, ranges: Vec::new() };

        let (sizes, crossing) = (step_sizes(case, trace), pieces.crossing(case, trace));
        let mut start = 0;
        while start < sizes.len() {
            let most = furthest(&sizes, start);
            let candidates = ((start + 1 + most) / 2..=most).rev();
            let narrowest = candidates.filter_map(|end| Some((end, crossing[end]?)));
            let end = narrowest.min_by_key(|(_, size)| *size).map(|(end, _)| end);
            let end = end.or_else(|| (most..sizes.len()).find(|end| crossing[*end].is_some()));
            pieces.ranges.push(start..end.unwrap_or(sizes.len()));
            start = end.unwrap_or(sizes.len());
        }
        pieces
    }

    /// For a cut before each step and after the last: how many elements later steps need from
    /// earlier ones. There is none while indices that rounding can move are needed, since the
    /// oracle judges those by what they select from.
    fn crossing(&self, case: &Case, trace: &[Traced]) -> Vec<Option<usize>> {
        let steps = &self.program.steps;
        let mut last_use = Vec::from_iter(0..steps.len());
        for (at, step) in steps.iter().enumerate().rev() {
            let until = if self.is_handed_on[at] { at } else { last_use[at] };
            for maker in operands(step).into_iter().filter_map(|name| self.makers.get(name)) {
                last_use[*maker] = last_use[*maker].max(until);
            }
        }
        let is_float = |own: &TracedResult| own.dtype.is_some_and(DType::is_float);
        let is_index = |own: &TracedResult| own.dtype.is_none_or(|dtype| dtype == DType::I64);
        let floats = case.inputs.iter().filter(|input| input.dtype.format().is_some());
        let mut from_floats: HashSet<_> = floats.map(|input| input.name.as_str()).collect();
        let mut crossing = vec![Some(0); steps.len() + 1];
        for (at, (step, Traced { results, .. })) in steps.iter().zip(trace).enumerate() {
            let reads_floats = operands(step).iter().any(|name| from_floats.contains(name));
            if reads_floats || results.iter().any(is_float) {
                from_floats.extend(step.results.iter().map(String::as_str));
            }
            let size = Some(results.iter().map(elements).sum::<usize>());
            let size = size.filter(|_| !reads_floats || !results.iter().any(is_index));
            for cut in crossing[at + 1..=last_use[at]].iter_mut().filter(|_| self.is_handed_on[at])
            {
                *cut = cut.zip(size).map(|(so_far, size)| so_far + size);
            }
        }
        crossing
    }

    /// The part of the whole run in `range`.
    pub fn run(&self, range: &Range<usize>) -> Piece {
        self.behind(self.outputs(range), range.start)
    }

    /// The same with its twins, as a runner gets it.
    pub fn with_twins(&self, range: &Range<usize>) -> Piece {
        let twins = self.twin_outputs(range).into_iter().flatten();
        self.behind(self.outputs(range).into_iter().chain(twins).collect(), range.start)
    }

    /// The twins of `range`, as the oracle gets them. A step that comes alone needs no replays.
    pub fn twins(&self, range: &Range<usize>) -> Vec<Piece> {
        let (mut alone, mut views, mut chains) = (Vec::new(), Vec::new(), Vec::new());
        for outputs in self.twin_outputs(range) {
            let piece = self.behind(outputs, 0);
            match piece.steps.iter().filter(|step| !is_view(self.program, step)).count() {
                0 => views.extend(piece.outputs),
                1 => alone.push(piece),
                _ => chains.extend(piece.outputs),
            }
        }
        let together = [views, chains].into_iter().filter(|outputs| !outputs.is_empty());
        alone.extend(together.map(|outputs| self.behind(outputs, 0)));
        alone
    }

    /// An input that is compared goes with the first step.
    fn outputs(&self, range: &Range<usize>) -> Vec<String> {
        let maker = |name: &String| self.makers.get(name.as_str()).copied().unwrap_or(0);
        self.program.outputs.iter().filter(|name| range.contains(&maker(name))).cloned().collect()
    }

    /// For each step in `range` whose twin is compared.
    fn twin_outputs(&self, range: &Range<usize>) -> Vec<Vec<String>> {
        let twins = self.program.twins().into_iter().flat_map(|twins| &twins.outputs);
        let compared: HashSet<_> = twins.collect();
        let own = |step: &Step| {
            let twins = step.results.iter().map(|name| Role::Alone.of(name));
            twins.filter(|name| compared.contains(name)).collect::<Vec<_>>()
        };
        self.program.steps[range.clone()].iter().map(own).filter(|own| !own.is_empty()).collect()
    }

    /// What it takes to make `outputs`, given what the steps before `start` hand on.
    fn behind(&self, outputs: Vec<String>, start: usize) -> Piece {
        let (mut steps, mut reads) = (BTreeSet::new(), BTreeSet::new());
        let mut pending: Vec<_> = outputs.iter().map(String::as_str).collect();
        while let Some(name) = pending.pop() {
            match self.makers.get(name).filter(|at| **at >= start || !self.is_handed_on[**at]) {
                Some(at) if steps.insert(*at) => pending.extend(operands(self.steps[*at])),
                Some(_) => {}
                None => drop(reads.insert(name.to_owned())),
            }
        }
        let steps = steps.into_iter().map(|at| self.steps[at].clone()).collect();
        Piece { steps, reads: reads.into_iter().collect(), outputs }
    }
}

fn elements(result: &TracedResult) -> usize {
    result.shape.iter().flatten().product()
}

/// The elements of the inputs that each step reads, and of its results if it has been traced.
fn step_sizes(case: &Case, trace: &[Traced]) -> Vec<usize> {
    let inputs: HashMap<_, usize> =
        case.inputs.iter().map(|own| (own.name.as_str(), own.shape.iter().product())).collect();
    let size = |(at, step)| {
        let results = trace.get(at).into_iter().flat_map(|own: &Traced| &own.results);
        let read = operands(step).into_iter().filter_map(|name| inputs.get(name).copied());
        read.chain(results.map(elements)).sum()
    };
    case.steps.iter().enumerate().map(size).collect()
}

/// The end of the longest piece from `start`.
fn furthest(sizes: &[usize], start: usize) -> usize {
    let mut total = 0;
    let fitting = sizes[start..].iter().take_while(|size| {
        total += **size;
        total <= ELEMENTS
    });
    start + fitting.count().max(1)
}
