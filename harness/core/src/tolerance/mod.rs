//! Overrides of the default judgement, and which one wins.

mod read;

use std::collections::{BTreeMap, BTreeSet};

use twinsor_protocol::{DType, Format};

use crate::convention::Convention;

/// From the weakest to the strongest.
const SCOPES: [&str; 4] = ["adapter", "dtype", "runner", "op"];

pub const ADAPTERS: [&str; 13] = [
    "safetensors",
    "npy",
    "npz",
    "torch",
    "gguf",
    "onnx",
    "polygraphy",
    "raw",
    "text",
    "csv",
    "json",
    "png",
    "bytes",
];

/// What one table, or the command line, sets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
    pub ulps: Option<f64>,
    pub scale: Option<f64>,
    pub extra_rtol: Option<f64>,
    pub extra_atol: Option<f64>,
    pub compute: Option<&'static str>,
    pub accumulate: Option<&'static str>,
    pub flush_denormals: Option<bool>,
    pub profile: Option<&'static str>,
    pub signed_zeros: Option<bool>,
    /// The share of an image's pixels that may differ.
    pub pixels: Option<f64>,
    /// Those that are declared, or taken back.
    pub conventions: BTreeMap<Convention, bool>,
}

/// Settings, and the outputs that they hold for.
#[derive(Clone, Debug)]
struct Override {
    /// A name for each of [`SCOPES`] that narrows this layer.
    scope: [Option<String>; 4],
    settings: Settings,
    source: String,
}

/// Layers from the weakest to the strongest.
#[derive(Clone, Debug, Default)]
pub struct Overrides(Vec<Override>);

/// The output that a tolerance is wanted for.
#[derive(Clone, Copy, Default)]
pub struct JudgedOutput<'a> {
    pub adapter: &'a str,
    pub dtype: Option<DType>,
    pub runner: Option<&'a str>,
    /// The ops that the output depends on.
    pub ops: &'a [&'a str],
}

/// The test that each element must pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// The oracle's error budget, times this.
    Budget(f64),
    /// `|current - golden| <= atol + rtol * |golden|`, or at most `ulps` steps from the golden.
    Fixed { rtol: f64, atol: f64, ulps: f64 },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extra {
    pub rtol: f64,
    pub atol: f64,
}

impl Extra {
    /// For an element whose right value is `right`.
    pub fn at(self, right: f64) -> f64 {
        if right.is_finite() { self.atol + self.rtol * right.abs() } else { 0.0 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tolerance {
    pub rule: Rule,
    /// What is added to a budget. A fixed rule has it in its own numbers.
    pub extra: Extra,
    /// How the backend may compute inside, by the name that the oracle knows. Empty by default.
    pub arithmetic: String,
    pub signed_zeros: bool,
    pub pixels: f64,
    pub conventions: BTreeSet<Convention>,
    /// Where the settings that count were typed.
    pub sources: Vec<String>,
}

impl Overrides {
    pub fn command_line(settings: Settings) -> Self {
        Self(vec![Override {
            scope: Default::default(),
            settings,
            source: "the command line".into(),
        }])
    }

    /// These, with `settings` over them all.
    pub fn beneath(&self, settings: Settings) -> Self {
        Self([self.0.clone(), Self::command_line(settings).0].concat())
    }

    pub fn extend(&mut self, stronger: Overrides) {
        self.0.extend(stronger.0);
    }

    /// What may bear on a program of `ops` on `runner`, wherever it was typed.
    pub fn reaching(
        &self,
        runner: &str,
        ops: &[&str],
    ) -> impl Iterator<Item = (&[Option<String>; 4], &Settings)> {
        let reaches = move |layer: &&Override| {
            let [.., only_runner, only_op] = &layer.scope;
            only_runner.as_ref().is_none_or(|only| only == runner)
                && only_op.as_ref().is_none_or(|only| ops.contains(&only.as_str()))
                && layer.settings != Settings::default()
        };
        self.0.iter().filter(reaches).map(|layer| (&layer.scope, &layer.settings))
    }

    /// The runners that have layers of their own, each with the place where it is named.
    pub fn runners(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|layer| Some((layer.scope[2].as_deref()?, layer.source.as_str())))
    }

    /// The same for ops.
    pub fn ops(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|layer| Some((layer.scope[3].as_deref()?, layer.source.as_str())))
    }
}

impl Tolerance {
    pub fn of(rule: Rule) -> Self {
        Self {
            rule,
            extra: Extra::default(),
            arithmetic: String::new(),
            signed_zeros: false,
            pixels: 0.0,
            conventions: BTreeSet::new(),
            sources: Vec::new(),
        }
    }

    /// The half that `compute` names.
    pub fn half(&self) -> Option<Format> {
        self.arithmetic.split('+').filter_map(DType::parse).find_map(DType::format)
    }

    /// Whether `flush_denormals` is set.
    pub fn flushes(&self) -> bool {
        self.arithmetic.split('+').any(|part| part == "flush")
    }

    /// The rule in words, with where it was set.
    pub fn describe(&self, has_budget: bool) -> String {
        let rule = match self.rule {
            Rule::Budget(_) if !has_budget && self.extra != Extra::default() => "none".into(),
            Rule::Budget(_) if !has_budget => "none, since this result has one right value".into(),
            Rule::Budget(1.0) => "the error budget".into(),
            Rule::Budget(scale) => format!("the error budget times {scale}"),
            Rule::Fixed { rtol, atol, ulps: 0.0 } => format!("rtol {rtol:e}, atol {atol:e}"),
            Rule::Fixed { rtol: 0.0, atol: 0.0, ulps } => format!("{ulps} ULP"),
            Rule::Fixed { rtol, atol, ulps } => {
                format!("rtol {rtol:e}, atol {atol:e}, or {ulps} ULP")
            }
        };
        let arithmetic = if self.arithmetic.is_empty() {
            String::new()
        } else {
            format!(" for {}", self.arithmetic)
        };
        let extras = [("rtol", self.extra.rtol), ("atol", self.extra.atol)].into_iter();
        let extras = extras.filter(|(_, value)| *value > 0.0);
        let extra: String = extras.map(|(name, value)| format!(" plus {name} {value:e}")).collect();
        let zeros = if self.signed_zeros { ", with the signs of zeros" } else { "" };
        let pixels = match self.pixels {
            0.0 => String::new(),
            share => format!(", but for a share of {share} of the pixels"),
        };
        match self.sources.as_slice() {
            [] => format!("{rule}{arithmetic}"),
            sources => {
                format!(
                    "{rule}{arithmetic}{extra}{zeros}{pixels}, set by {}",
                    sources.join(" and ")
                )
            }
        }
    }

    /// The arithmetic for each choice among the ops of `output`, since an output may depend on only some.
    pub fn arithmetics(overrides: &[&Overrides], output: JudgedOutput) -> Vec<String> {
        let layers = || overrides.iter().flat_map(|overrides| &overrides.0);
        // Ops that are named in the same places are one choice.
        let places = |op: &str| -> Vec<_> {
            let own = layers().filter(|layer| layer.scope[3].as_deref() == Some(op));
            let own = own.filter(|layer| layer.settings.has_more_than_conventions());
            own.map(|layer| (&layer.source, &layer.scope[..3], &layer.settings)).collect()
        };
        let (mut choices, mut seen) = (vec![Vec::new()], vec![Vec::new()]);
        for op in output.ops.iter().copied() {
            if seen.contains(&places(op)) {
                continue;
            }
            seen.push(places(op));
            choices.extend(choices.clone().into_iter().map(|choice| [choice, vec![op]].concat()));
        }
        let arithmetic = |ops: &Vec<&str>| {
            Self::resolve(Rule::Budget(1.0), overrides, JudgedOutput { ops, ..output }).arithmetic
        };
        choices.iter().map(arithmetic).collect()
    }

    /// Whether any layer gives `output` an `rtol`, an `atol` or `ulps`.
    pub fn is_set(overrides: &[&Overrides], output: JudgedOutput) -> bool {
        let mut layers = overrides.iter().flat_map(|overrides| &overrides.0);
        layers.any(|layer @ Override { settings, .. }| {
            layer.holds_for(output) && settings.rtol.or(settings.atol).or(settings.ulps).is_some()
        })
    }

    /// Applies every layer that holds for `output` to the rule `default`. A later layer that sets
    /// a key of another rule switches to that rule.
    pub fn resolve(default: Rule, overrides: &[&Overrides], output: JudgedOutput) -> Self {
        let layers = overrides.iter().flat_map(|overrides| &overrides.0);
        let layers: Vec<_> = layers.filter(|layer| layer.holds_for(output)).collect();
        let mut sources = Vec::new();
        let mut rule = default;
        for Override { settings, source, .. } in &layers {
            let (rtol, atol) = match rule {
                Rule::Fixed { rtol, atol, .. } => (rtol, atol),
                Rule::Budget(_) => (0.0, 0.0),
            };
            let is_linear = settings.rtol.or(settings.atol).is_some();
            rule = match (settings.scale, settings.ulps) {
                (Some(scale), _) if matches!(default, Rule::Budget(_)) => Rule::Budget(scale),
                (_, Some(ulps)) if !is_linear => Rule::Fixed { rtol: 0.0, atol: 0.0, ulps },
                (_, ulps) if is_linear => {
                    let (rtol, atol) =
                        (settings.rtol.unwrap_or(rtol), settings.atol.unwrap_or(atol));
                    Rule::Fixed { rtol, atol, ulps: ulps.unwrap_or(0.0) }
                }
                _ => continue,
            };
            sources = vec![source.clone()];
        }
        fn last<T>(
            layers: &[&Override],
            sources: &mut Vec<String>,
            get: fn(&Settings) -> Option<T>,
        ) -> Option<T> {
            let (layer, value) =
                layers.iter().rev().find_map(|layer| Some((layer, get(&layer.settings)?)))?;
            if !sources.contains(&layer.source) {
                sources.push(layer.source.clone());
            }
            Some(value)
        }
        let mut extra = Extra {
            rtol: last(&layers, &mut sources, |s| s.extra_rtol).unwrap_or(0.0),
            atol: last(&layers, &mut sources, |s| s.extra_atol).unwrap_or(0.0),
        };
        let mut arithmetic = Vec::new();
        if let Rule::Fixed { rtol, atol, .. } = &mut rule {
            let extra = std::mem::take(&mut extra);
            (*rtol, *atol) = (*rtol + extra.rtol, *atol + extra.atol);
        } else {
            let [compute, accumulate, profile] = [
                last(&layers, &mut sources, |s| s.compute),
                last(&layers, &mut sources, |s| s.accumulate),
                last(&layers, &mut sources, |s| s.profile),
            ]
            .map(|name| name.filter(|name| !["f32", "default"].contains(name)));
            let flushes = last(&layers, &mut sources, |s| s.flush_denormals) == Some(true);
            arithmetic.extend(compute.map(String::from));
            arithmetic.extend(accumulate.map(|name| format!("acc-{name}")));
            arithmetic.extend(flushes.then(|| "flush".into()));
            arithmetic.extend(profile.map(String::from));
        }
        let signed_zeros = last(&layers, &mut sources, |s| s.signed_zeros).unwrap_or(false);
        let pixels = last(&layers, &mut sources, |s| s.pixels).unwrap_or(0.0);
        // A convention may be about integers, whatever else its table sets.
        let all = overrides.iter().flat_map(|overrides| &overrides.0);
        let declared: BTreeMap<_, _> = (all.filter(|layer| layer.is_in_scope(output)))
            .flat_map(|layer| &layer.settings.conventions)
            .collect();
        let conventions = declared.into_iter().filter(|own| *own.1).map(|own| *own.0).collect();
        let arithmetic = arithmetic.join("+");
        Self { rule, extra, arithmetic, signed_zeros, pixels, conventions, sources }
    }
}

impl Override {
    fn holds_for(&self, output: JudgedOutput) -> bool {
        // A tolerance meant for floats must not let a wrong index through.
        (self.scope[1].is_some()
            || output.dtype.is_none_or(|dtype| dtype.format().is_some())
            || self.settings.sets_no_bound())
            && self.is_in_scope(output)
    }

    fn is_in_scope(&self, output: JudgedOutput) -> bool {
        let [adapter, dtype, runner, op] = self.scope.each_ref().map(Option::as_deref);
        adapter.is_none_or(|name| name == output.adapter)
            && dtype.is_none_or(|name| Some(name) == output.dtype.map(DType::name))
            && runner.is_none_or(|name| Some(name) == output.runner)
            && op.is_none_or(|name| output.ops.contains(&name))
    }
}

impl Settings {
    fn has_more_than_conventions(&self) -> bool {
        *self != Self { conventions: self.conventions.clone(), ..Self::default() }
    }

    fn sets_no_bound(&self) -> bool {
        [self.rtol, self.atol, self.ulps, self.scale, self.extra_rtol, self.extra_atol]
            .iter()
            .all(Option::is_none)
    }
}

pub const CONFIG: &str = "twinsor.toml";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Diagnostics;
    use crate::document::parse_toml;

    fn overrides(name: &str, text: &str) -> Overrides {
        let mut errors = Diagnostics::default();
        let node = parse_toml(name, text.into(), &mut errors).unwrap();
        let overrides = Overrides::parse(&node, &[], &mut errors);
        assert!(!errors.has_errors(), "{errors}");
        overrides
    }

    const OUTPUT: JudgedOutput = JudgedOutput {
        adapter: "safetensors",
        dtype: Some(DType::F16),
        runner: Some("mine"),
        ops: &["exp"],
    };

    #[test]
    fn later_scopes_win_in_whatever_order_they_are_typed() {
        let lines = [
            "op.exp.scale = 5",
            "runner.mine.scale = 4",
            "dtype.half.scale = 3",
            "adapter.safetensors.scale = 2",
            "scale = 1",
        ];
        for first in 0..lines.len() {
            let project = overrides("project", &lines[first..].join("\n"));
            let tolerance = Tolerance::resolve(Rule::Budget(1.0), &[&project], OUTPUT);
            assert_eq!(tolerance.rule, Rule::Budget(5.0 - first as f64));
            assert_eq!(tolerance.sources, ["project:1"]);
        }
    }

    #[test]
    fn a_later_layer_switches_the_rule() {
        let (loose, tight) =
            (overrides("a", "rtol = 0.5\natol = 0.25"), overrides("b", "ulps = 2"));
        let rule =
            |layers: &[&Overrides]| Tolerance::resolve(Rule::Budget(1.0), layers, OUTPUT).rule;
        assert_eq!(rule(&[&loose, &tight]), Rule::Fixed { rtol: 0.0, atol: 0.0, ulps: 2.0 });
        assert_eq!(
            rule(&[&loose, &overrides("c", "atol = 0")]),
            Rule::Fixed { rtol: 0.5, atol: 0.0, ulps: 0.0 }
        );
        assert_eq!(rule(&[&loose, &overrides("d", "scale = 2")]), Rule::Budget(2.0));
    }

    #[test]
    fn integers_stay_exact_unless_their_dtype_is_named() {
        let indices = JudgedOutput { dtype: Some(DType::I64), ..OUTPUT };
        let rule =
            |text| Tolerance::resolve(Rule::Budget(1.0), &[&overrides("a", text)], indices).rule;
        assert_eq!(rule("atol = 1"), Rule::Budget(1.0));
        assert_eq!(rule("i64.atol = 1"), Rule::Fixed { rtol: 0.0, atol: 1.0, ulps: 0.0 });
    }
}
