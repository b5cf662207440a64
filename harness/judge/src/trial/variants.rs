//! PyTorch's results for slightly other programs, which show what a convention may touch.

use twinsor_core::answer::Tensors;
use twinsor_core::case::{Layout, Random};
use twinsor_core::convention::Convention;
use twinsor_core::element::{Number, count};
use twinsor_core::golden::{Golden, Part};
use twinsor_core::program::{Program, ProgramKind, Role};
use twinsor_protocol::{Arg, DType, Step, Tensor};

use super::{Trial, Witness};
use crate::convention::is_listed;
use crate::element::value;

/// Each variant holds every output in f64 several times over.
const MAX_ELEMENTS: usize = 1 << 21;

/// As a share of each input: far below the rounding of an f32, and far above that of an f64.
const NUDGE: f64 = 1e-10;

/// Stands in for an infinity, so that two of them can be told apart.
const HUGE: f64 = 1e300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variant {
    /// Every input moved by a hair: in rising order, in falling order, and at random. A result that
    /// jumps is at a tie, a kink or a pole.
    Nudged,
    /// Every NaN replaced: by -inf, by inf, and by an ordinary number.
    WithoutNan,
    /// Every number among the arguments rounded to the dtype of its step's result.
    RoundedScalars,
    /// Every subnormal input replaced by a zero.
    Flushed,
}

impl Variant {
    fn name(self) -> &'static str {
        ["nudged", "without_nan", "rounded_scalars", "flushed"][self as usize]
    }

    pub(super) fn needed_by(convention: Convention) -> &'static [Self] {
        match convention {
            Convention::Promotion => &[Self::RoundedScalars],
            Convention::Kinks | Convention::Ties => &[Self::Nudged],
            Convention::DropsNan => &[Self::WithoutNan],
            Convention::Poles => &[Self::Nudged, Self::WithoutNan],
            _ => &[],
        }
    }

    /// Adds to `golden` these `kinds`, for where there is no PyTorch. False if it has them all.
    pub fn store(
        kinds: &[Self],
        program: &Program,
        golden: &mut Golden,
        witness: &mut dyn Witness,
    ) -> bool {
        let before = golden.record.variants.len();
        for kind in kinds {
            if golden.record.variants.insert(kind.name().into()) {
                let made = kind.results(program, golden, witness).into_iter();
                let key = |name: String| Part::Variants.key_under(&name, kind.name());
                golden.tensors.extend(made.map(|(name, stack)| (key(name), stack)));
            }
        }
        golden.record.variants.len() > before
    }

    /// For each output, its variants along a new first axis.
    fn results(self, program: &Program, golden: &Golden, witness: &mut dyn Witness) -> Tensors {
        let answers: Option<Vec<_>> =
            self.programs(program, golden).iter().map(|own| witness.pytorch(own)).collect();
        let answers = answers.filter(|all| !all.is_empty());
        let stack = |name: &String| {
            let answers = answers.as_ref()?;
            let like = if self == Self::Flushed { &answers[0] } else { &golden.tensors };
            let shape = &like.get(name)?.shape;
            let mut data = Vec::new();
            for answer in answers {
                let own = answer.get(name).filter(|own| own.shape == *shape)?;
                data.extend(own.values().flat_map(f64::to_le_bytes));
            }
            let shape = [&[answers.len()], &shape[..]].concat();
            Some((name.clone(), Tensor { dtype: DType::F64, shape, data }))
        };
        program.outputs.iter().filter_map(stack).collect()
    }

    /// None where they would all be the program itself.
    fn programs(self, program: &Program, golden: &Golden) -> Vec<Program> {
        let outputs = program.outputs.iter().filter_map(|name| golden.tensors.get(name));
        let inputs = program.inputs.iter().map(|input| input.shape.iter().product::<usize>());
        let is_plain = matches!(program.kind, ProgramKind::Ops | ProgramKind::Model { .. })
            && golden.record.rejected.is_none()
            && golden.record.laws.is_empty()
            && !program.dtypes(&golden.record.trace).iter().any(|dtype| dtype.is_complex());
        if !is_plain || inputs.chain(outputs.map(count)).sum::<usize>() > MAX_ELEMENTS {
            return Vec::new();
        }
        let floats = program.inputs.iter().filter(|input| input.dtype.is_float());
        let values = || floats.clone().flat_map(|own| Vec::from_iter(own.contiguous().values()));
        match self {
            Self::Nudged => {
                let least = values().map(f64::abs).filter(|own| *own > 0.0).fold(1.0, f64::min);
                let total = values().count() as f64;
                let onto_kink = onto_kink(program);
                let nudged = |(run, sign): (u64, f64)| {
                    let (mut random, mut at) = (Random::new("", run, "nudge"), 0.0);
                    let mut nudged = in_f64(program, &mut |x| {
                        at += 1.0;
                        let step = match run {
                            0 => 1.0 + at / total,
                            _ => random.sign() * (1.0 + random.unit()),
                        };
                        let x = if x.is_infinite() { HUGE.copysign(x) } else { onto_kink(x) };
                        let size = if x == 0.0 { NUDGE.min(least / 4.0) } else { NUDGE * x.abs() };
                        x + sign * step * size
                    });
                    if run == 0 {
                        nudged.steps.iter_mut().for_each(part_bounds);
                    }
                    nudged
                };
                (0..3).flat_map(|run| [(run, 1.0), (run, -1.0)]).map(nudged).collect()
            }
            Self::WithoutNan if values().any(f64::is_nan) => {
                [f64::NEG_INFINITY, f64::INFINITY, 0.5]
                    .map(|other| in_f64(program, &mut |x| if x.is_nan() { other } else { x }))
                    .into()
            }
            Self::WithoutNan => Vec::new(),
            Self::Flushed => {
                let (mut flushed, mut has_any) = (in_f64(program, &mut |x| x), false);
                for (input, old) in flushed.inputs.iter_mut().zip(&program.inputs) {
                    let Some(format) = old.dtype.format() else { continue };
                    let mut values = input.contiguous();
                    let flush = |x: f64| {
                        has_any |= x != 0.0 && x.abs() < format.min_normal();
                        if x.abs() < format.min_normal() { x * 0.0 } else { x }
                    };
                    values.data = values.values().map(flush).flat_map(f64::to_le_bytes).collect();
                    *input = Layout::Contiguous.place(&old.name, &old.shape, values);
                }
                Vec::from_iter(has_any.then_some(flushed))
            }
            Self::RoundedScalars => {
                let mut rounded = in_f64(program, &mut |x| x);
                for (step, traced) in rounded.steps.iter_mut().zip(&golden.record.trace) {
                    let result = traced.results.first().and_then(|own| own.dtype?.format());
                    let operand = twinsor_core::case::operands(step).into_iter().find_map(|name| {
                        floats.clone().find(|input| input.name == name)?.dtype.format()
                    });
                    let Some(format) = result.or(operand) else { continue };
                    for (name, arg) in &mut step.args {
                        *arg = match *arg {
                            Arg::Float(x) if name != "eps" => Arg::Float(format.round(x)),
                            Arg::Int(x)
                                if name == "other" && format.round(x as f64) != x as f64 =>
                            {
                                Arg::Float(format.round(x as f64))
                            }
                            _ => continue,
                        };
                    }
                }
                Vec::from_iter((rounded.steps != program.steps).then_some(rounded))
            }
        }
    }
}

/// The hard activations add 3 before they compare. In a half, that rounds its neighbours onto the kink.
fn onto_kink(program: &Program) -> impl Fn(f64) -> f64 {
    let is_hard = program.steps.iter().any(|step| is_listed(&step.op, "hardswish hardsigmoid"));
    let mut halves = program.inputs.iter().filter(|input| is_hard && input.dtype.size() == 2);
    let reach = halves.find_map(|input| input.dtype.format()).map_or(0.0, |own| 2.0 * own.ulp(3.0));
    move |x| if (x - 3.0).abs() <= reach { 3.0 } else { x }
}

/// Equal bounds are two kinks in one place. The slope between them shows once they are apart.
fn part_bounds(step: &mut Step) {
    for [low, high] in [["min", "max"], ["min_val", "max_val"]] {
        let bound = match (step.args.get(low), step.args.get(high)) {
            (Some(&Arg::Float(a)), Some(&Arg::Float(b))) if a == b => a,
            (Some(&Arg::Int(a)), Some(&Arg::Int(b))) if a == b => a as f64,
            _ => continue,
        };
        let gap = 4.0 * NUDGE * bound.abs().max(1.0);
        step.args.extend(
            [(low, -gap), (high, gap)].map(|(name, by)| (name.into(), Arg::Float(bound + by))),
        );
    }
}

/// `program` on contiguous inputs whose floats are in f64. Those of the case's own go through `change`.
fn in_f64(program: &Program, change: &mut dyn FnMut(f64) -> f64) -> Program {
    let mut other = Program { unchanged: Vec::new(), kind: ProgramKind::Ops, ..program.clone() };
    for input in other.inputs.iter_mut().filter(|input| input.dtype.is_float()) {
        let (old, is_seed, mut data) = (input.contiguous(), Role::Seed.is(&input.name), Vec::new());
        for x in old.values() {
            Number::Float(if is_seed { x } else { change(x) }).encode(DType::F64, &mut data);
        }
        let new = Tensor { dtype: DType::F64, shape: old.shape.clone(), data };
        *input = Layout::Contiguous.place(&input.name, &old.shape, new);
    }
    other
}

/// The variants of one output.
#[derive(Clone, Copy)]
pub struct Stack<'a>(&'a Tensor);

impl Stack<'_> {
    pub fn shape(&self) -> &[usize] {
        &self.0.shape[1..]
    }

    /// Those of one element.
    pub fn at(self, position: usize) -> Vec<f64> {
        let (runs, length) = (self.0.shape[0], count(self.0) / self.0.shape[0]);
        (0..runs).map(|run| value(self.0, run * length + position)).collect()
    }
}

impl Trial<'_> {
    /// Has PyTorch make them, unless the golden has them.
    pub(crate) fn load(&mut self, kind: Variant) {
        if !self.golden.record.variants.contains(kind.name()) && !self.variants.contains_key(&kind)
        {
            let made = kind.results(self.program, self.golden, self.witness);
            self.variants.insert(kind, made);
        }
    }

    /// Those of the output `name`, once they are loaded.
    pub(crate) fn variants(&self, kind: Variant, name: &str) -> Option<Stack<'_>> {
        let name = Role::Alone.base(name).unwrap_or(name);
        let stored = self.golden.tensors.get(&Part::Variants.key_under(name, kind.name()));
        let stack = stored.or_else(|| self.variants.get(&kind)?.get(name));
        stack.filter(|stack| stack.shape.first() > Some(&0)).map(Stack)
    }
}
