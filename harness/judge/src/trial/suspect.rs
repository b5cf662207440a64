//! The kinds of arithmetic that a runner may have without declaring it, and how their errors look.

use twinsor_core::element::count;
use twinsor_core::golden::Golden;
use twinsor_core::outcome::{Difference, Statistic, StatisticKind, describe_cause};
use twinsor_core::program::Program;
use twinsor_core::tolerance::Settings;
use twinsor_protocol::{DType, Tensor};

use crate::convention::{FUNCTIONS, is_listed};
use crate::element::value;
use crate::statistics::Statistics;
use crate::{Judge, Reference, hint};

/// An arithmetic that may explain the first output that differs.
pub struct Suspect {
    pub arithmetic: Arithmetic,
    output: String,
    current: Tensor,
    /// The least share of the limit on the typical error that it makes.
    least: Option<f64>,
}

/// The settings of these names.
#[derive(Clone, Copy, PartialEq)]
pub struct Arithmetic {
    compute: Option<&'static str>,
    accumulate: Option<&'static str>,
    what: Option<&'static str>,
}

struct Candidate {
    key: &'static str,
    name: &'static str,
    what: &'static str,
    /// The powers of two between which its errors lie, as a share of the result.
    sizes: [i32; 2],
    /// The least share of the limit on the typical error that it makes.
    least: f64,
    has_shape: fn(&Errors) -> bool,
}

/// The size and the shape of an output's errors.
struct Errors {
    dtype: DType,
    has_integers: bool,
    /// Their root mean square, as a share of the result's.
    size: f64,
    /// Their correlation with the result. It is -1 for a factor below 1.
    drift: f64,
    /// The largest correlation that rounding gives.
    chance: f64,
    /// How much larger they are in the largest quarter of the elements than in the smallest.
    growth: f64,
    /// The largest, as a share of its element or of the result's root mean square.
    worst: f64,
}

/// A fault of scale drifts, and rounding to nearest does not.
fn is_unbiased(errors: &Errors) -> bool {
    errors.drift.abs() < errors.chance
}

/// Operands may be cut to TF32, which drifts toward zero.
fn of_tf32(errors: &Errors) -> bool {
    errors.dtype == DType::F32 && (is_unbiased(errors) || (-0.95..-0.6).contains(&errors.drift))
}

/// An accumulator errs in proportion to its partial sums, unlike a lost term or a wrong factor.
fn of_accumulator(errors: &Errors) -> bool {
    is_unbiased(errors) && (1.5..5.0).contains(&errors.growth)
}

/// From the most particular to the loosest.
const CANDIDATES: [Candidate; 7] = [
    Candidate {
        key: "compute",
        name: "tf32",
        what: "the errors are those of operands in TF32",
        sizes: [-15, -8],
        least: 0.12,
        has_shape: of_tf32,
    },
    Candidate {
        key: "compute",
        name: "f16",
        what: "the errors are those of steps in f16",
        sizes: [-14, -7],
        least: 0.12,
        has_shape: |errors| errors.dtype != DType::BF16 && is_unbiased(errors),
    },
    Candidate {
        key: "compute",
        name: "q8",
        what: "the errors are those of activations in 8 bits",
        sizes: [-9, -5],
        least: 0.5,
        has_shape: |errors| errors.has_integers && is_unbiased(errors) && errors.growth < 1.5,
    },
    Candidate {
        key: "compute",
        name: "bf16",
        what: "the errors are those of steps in bf16",
        sizes: [-11, -4],
        least: 0.12,
        has_shape: |errors| errors.dtype != DType::F16 && is_unbiased(errors),
    },
    Candidate {
        key: "accumulate",
        name: "f16",
        what: "the errors are those of an accumulator in f16",
        sizes: [-12, -5],
        least: 0.02,
        has_shape: |errors| errors.dtype != DType::BF16 && of_accumulator(errors),
    },
    Candidate {
        key: "accumulate",
        name: "hopper-fp8",
        what: "the errors are those of the accumulator that Hopper has for fp8",
        sizes: [-14, -6],
        least: 0.01,
        has_shape: |errors| errors.dtype == DType::F32 && (-0.9..-0.1).contains(&errors.drift),
    },
    Candidate {
        key: "accumulate",
        name: "bf16",
        what: "the errors are those of an accumulator in bf16",
        sizes: [-9, -2],
        least: 0.02,
        has_shape: |errors| errors.dtype != DType::F16 && of_accumulator(errors),
    },
];

/// With [`FUNCTIONS`], the ops that have a formula and no sum.
const OTHER_FUNCTIONS: &str = "exp exp2 expm1 log1p rsqrt pow hypot atan2";

/// Rounding errs everywhere. Normal errors have 0.67.
const EVENNESS: f64 = 0.45;

/// Fewer errors have no shape.
const LEAST_ELEMENTS: usize = 32;

impl Suspect {
    /// The half that every wrong element of a wider result was rounded to. Even one element shows
    /// that, if it has more digits than a constant would.
    pub fn evident(
        current: &Tensor,
        passes: impl Fn(usize) -> bool,
        difference: &Difference,
    ) -> Option<Self> {
        let wrong = || (0..count(current)).filter(|at| !passes(*at)).map(|at| value(current, at));
        let is_rounded_to = |half: &DType| {
            let Some(format) = half.format() else { return false };
            wrong().all(|own| format.round(own) == own)
                && wrong().any(|own| (own / format.ulp(own) % 16.0).abs() > 0.0)
        };
        let halves = [DType::BF16, DType::F16].into_iter();
        let is_wide = [DType::F32, DType::F64].contains(&current.dtype);
        let half = halves.filter(|_| is_wide).find(is_rounded_to)?;
        let arithmetic = Arithmetic { compute: Some(half.name()), accumulate: None, what: None };
        let (output, current) = (difference.output.clone(), current.clone());
        Some(Self { arithmetic, output, current, least: None })
    }

    /// Those that are worth a trial, from the most particular to the loosest. A program that has
    /// `halves` may well round its steps to them.
    pub fn all(
        program: &Program,
        halves: impl Iterator<Item = DType> + Clone,
        reference: Reference,
        current: &Tensor,
        difference: &Difference,
    ) -> Vec<Self> {
        let suspect = |arithmetic, least| {
            let (output, current) = (difference.output.clone(), current.clone());
            Self { arithmetic, output, current, least }
        };
        // Any other pattern explains it better.
        let has_pattern = |own: &Statistic| own.test == StatisticKind::Drift || own.row.is_some();
        let has_no_hint = difference.hints.iter().all(|own| Self::is_vaguer(own));
        let is_open = has_no_hint && !difference.statistic.as_ref().is_some_and(has_pattern);
        let errors = Errors::of(program, reference, current);
        let fits = |own: &&Candidate| {
            let [low, high] = own.sizes.map(|power| 2f64.powi(power));
            let fits =
                |errors: &Errors| (low..high).contains(&errors.size) && (own.has_shape)(errors);
            is_open && errors.as_ref().is_some_and(fits)
        };
        let shaped = CANDIDATES.iter().filter(fits).map(|own| {
            let [compute, accumulate] =
                ["compute", "accumulate"].map(|key| (own.key == key).then_some(own.name));
            suspect(Arithmetic { compute, accumulate, what: Some(own.what) }, Some(own.least))
        });
        let is_pointwise = (program.steps.iter())
            .all(|step| is_listed(&step.op, FUNCTIONS) || is_listed(&step.op, OTHER_FUNCTIONS));
        // One rounded logarithm shifts a whole row of a `log_softmax`.
        let drifts =
            difference.statistic.as_ref().is_some_and(|own| own.test == StatisticKind::Drift)
                && !program.steps.iter().all(|step| is_listed(&step.op, "log_softmax"));
        let in_steps =
            halves.clone().filter(|_| is_pointwise || (has_no_hint && !drifts)).map(|half| {
                suspect(
                    Arithmetic { compute: Some(half.name()), accumulate: None, what: None },
                    None,
                )
            });
        // This hides so much in a long sum that only errors of a few ULP are put down to it, and only
        // if they are even and do not drift. A function's formula may well err to one side.
        let is_rounding = |half: &DType| {
            let epsilon = half.format().map_or(0.0, |format| format.epsilon());
            let fits = |own: &Errors| {
                own.size < 4.0 * epsilon && (is_pointwise || (is_open && is_unbiased(own)))
            };
            has_no_hint && errors.as_ref().is_none_or(fits)
        };
        let throughout = halves.filter(is_rounding).map(|half| {
            // Short sums are often exact, and no error of theirs is large enough to be more.
            let epsilon = half.format().map_or(0.0, |format| format.epsilon());
            let must_be_even = errors.as_ref().is_some_and(|own| own.worst > 2.0 * epsilon);
            let (name, least) = (Some(half.name()), (must_be_even && !is_pointwise).then_some(0.0));
            suspect(Arithmetic { compute: name, accumulate: name, what: None }, least)
        });
        shaped.chain(in_steps).chain(throughout).collect()
    }

    /// Whether `hint` says less than any suspect's does.
    pub fn is_vaguer(hint: &str) -> bool {
        hint == hint::FLUSHED || hint.starts_with(hint::ROUNDING)
    }

    /// Whether the errors are as large as this arithmetic makes them. `judge` has its settings.
    pub fn explains(&self, judge: &Judge, program: &Program, golden: &Golden) -> bool {
        let (Self { output, current, .. }, Some(least)) = (self, self.least) else { return true };
        let tolerance = judge.tolerance(program, output, current);
        let statistics = Reference::of(golden, output, current, &tolerance)
            .and_then(|(reference, _)| Statistics::new(reference, &tolerance));
        statistics.is_some_and(|own| {
            own.share(|at| value(current, at)) >= least && own.evenness(current) >= EVENNESS
        })
    }
}

impl Arithmetic {
    fn named(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let keys = [("compute", self.compute), ("accumulate", self.accumulate)];
        keys.into_iter().filter_map(|(key, name)| Some((key, name?)))
    }

    pub fn settings(self) -> Settings {
        Settings { compute: self.compute, accumulate: self.accumulate, ..Settings::default() }
    }

    /// As TOML.
    pub fn lines(self) -> impl Iterator<Item = String> {
        self.named().map(|(key, name)| format!("{key} = \"{name}\""))
    }

    /// Whether the errors had to have its own shape, and not just its size.
    pub fn is_particular(self) -> bool {
        self.what.is_some()
    }

    pub fn has_8_bits(self) -> bool {
        self.named().any(|(_, name)| ["bf16", "q8"].contains(&name))
    }

    pub fn cause(self) -> String {
        self.named().last().map(|(key, name)| format!("{key}_{name}")).unwrap_or_default()
    }

    pub fn hint(self) -> String {
        let cause = self.cause();
        hint(
            self.what.unwrap_or(describe_cause(&cause)),
            &Vec::from_iter(self.lines()).join("` and `"),
        )
    }
}

pub fn hint(what: &str, setting: &str) -> String {
    format!("{what}; if that is meant, set `{setting}`, with which this passes")
}

impl Errors {
    fn of(program: &Program, reference: Reference, current: &Tensor) -> Option<Self> {
        let right = reference.truth.unwrap_or(reference.golden);
        let pairs = (0..count(current)).map(|at| (value(right, at), value(current, at)));
        let mut pairs: Vec<_> = pairs.map(|(right, found)| (right, found - right)).collect();
        pairs.retain(|(right, error)| error.is_finite() && *right != 0.0);
        if pairs.len() < LEAST_ELEMENTS || !current.dtype.is_float() {
            return None;
        }
        let quarter = pairs.len() / 4;
        let by_size = |a: &(f64, f64), b: &(f64, f64)| a.0.abs().total_cmp(&b.0.abs());
        let (_, _, rest) = pairs.select_nth_unstable_by(quarter, by_size);
        rest.select_nth_unstable_by(rest.len() - quarter, by_size);
        let norm = |of: &[(f64, f64)]| of.iter().map(|own| own.1 * own.1).sum::<f64>().sqrt();
        let (error, size) =
            (norm(&pairs), pairs.iter().map(|own| own.0 * own.0).sum::<f64>().sqrt());
        let usual = size / (pairs.len() as f64).sqrt();
        Some(Self {
            dtype: current.dtype,
            has_integers: program.inputs.iter().any(|input| !input.dtype.is_float()),
            size: error / size,
            drift: pairs.iter().map(|own| own.0 * own.1).sum::<f64>() / (error * size),
            chance: (4.0 / (pairs.len() as f64).sqrt()).max(0.1),
            worst: pairs.iter().map(|own| own.1.abs() / own.0.abs().max(usual)).fold(0.0, f64::max),
            growth: norm(&pairs[pairs.len() - quarter..]) / norm(&pairs[..quarter]),
        })
    }
}
