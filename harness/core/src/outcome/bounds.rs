//! How wrong a failure may be: what an expectations file or a baseline holds it to.

use indexmap::IndexMap;

use crate::outcome::{Difference, Elements, Errors, Outcome, Property, Verdict};
use crate::program::Role;
use crate::text::{counted, matches, rough};

/// An error may grow by this factor, which allows for another machine's rounding.
const MARGIN: f64 = 1.25;

/// What a bound on an error is rounded up to, times a power of ten. With [`MARGIN`], twice the error
/// is always beyond it.
const STEPS: [f64; 8] = [1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 7.0, 10.0];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bounds {
    /// By the name of an output, in which `*` matches anything. No other output may be wrong.
    pub outputs: IndexMap<String, Limit>,
    /// Whether the runner may reject the program, or return another nesting of tensors.
    pub rejects: bool,
}

/// How wrong one output may be.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limit {
    /// How many elements may be wrong.
    pub max_bad: usize,
    /// How many of them may be off by a NaN or an infinity.
    pub max_not_finite: usize,
    /// How far the others may be off.
    pub max_error: f64,
    /// Whether its shape or dtype may be wrong.
    pub misshapen: bool,
    /// Whether it may lack each [`Property`].
    pub not_random: bool,
    pub overruns: bool,
    pub omitted: bool,
}

impl Bounds {
    /// The tightest that hold for `outcome`.
    pub fn of(outcome: &Outcome) -> Self {
        let mut bounds = Self::default();
        bounds.widen(outcome);
        bounds
    }

    /// Makes them hold for `outcome` too.
    pub fn widen(&mut self, outcome: &Outcome) {
        self.rejects |= is_rejection(outcome);
        for name in omitted(outcome) {
            self.outputs.entry(name.into()).or_default().omitted = true;
        }
        for Difference { output, elements, property, .. } in &outcome.differences {
            let limit = self.outputs.entry(output.clone()).or_default();
            let (Some(elements), None) = (elements, property) else {
                match property {
                    Some(Property::NotRandom) => limit.not_random = true,
                    Some(Property::Overruns) => limit.overruns = true,
                    None => limit.misshapen = true,
                }
                continue;
            };
            let Errors { not_finite, max_finite } = errors(elements);
            limit.max_bad = limit.max_bad.max(elements.bad);
            limit.max_not_finite = limit.max_not_finite.max(not_finite);
            limit.max_error = limit.max_error.max(with_margin(max_finite));
        }
    }

    /// The first way in which `outcome` is beyond them.
    pub fn excess(&self, outcome: &Outcome) -> Option<String> {
        let limit = |name: &str| {
            // A step that is taken alone has the same fault.
            let name =
                Role::Alone.base(name).filter(|_| !self.outputs.contains_key(name)).unwrap_or(name);
            let matching = || self.outputs.iter().find(|(pattern, _)| matches(pattern, name));
            self.outputs.get(name).or_else(|| Some(matching()?.1)).copied().unwrap_or_default()
        };
        if is_rejection(outcome) && !self.rejects {
            return Some("there is no result to compare".into());
        }
        let wrong = outcome.differences.iter().find_map(|difference| {
            Some(format!(
                "`{}` {}",
                difference.output,
                limit(&difference.output).excess(difference)?
            ))
        });
        let lost = || omitted(outcome).find(|name| !limit(name).omitted);
        wrong.or_else(|| Some(format!("`{}` is omitted", lost()?)))
    }
}

impl Limit {
    fn excess(self, Difference { elements, property, .. }: &Difference) -> Option<String> {
        let (Some(elements), None) = (elements, property) else {
            let (is_allowed, what) = match property {
                Some(Property::NotRandom) => (self.not_random, "is not random as it should be"),
                Some(Property::Overruns) => (self.overruns, "is written outside its view"),
                None => (self.misshapen, "has the wrong shape or dtype"),
            };
            return (!is_allowed).then(|| what.into());
        };
        let Errors { not_finite, max_finite } = errors(elements);
        // A NaN that has become a number of about the right size is no worse.
        let were_not_finite = elements.bad <= self.max_not_finite && elements.passing_rtol < 1.0;
        let (found, bound) = if elements.bad > self.max_bad {
            (format!("has {}", counted(elements.bad, "wrong element")), self.max_bad.to_string())
        } else if not_finite > self.max_not_finite {
            let found = format!("has {} with a NaN or an infinity", counted(not_finite, "error"));
            (found, self.max_not_finite.to_string())
        } else if max_finite > self.max_error && !were_not_finite {
            (format!("is off by {}", rough(max_finite)), rough(self.max_error))
        } else {
            return None;
        };
        Some(format!("{found}, and the bound is {bound}"))
    }
}

/// A summary of release 0.1.0 does not say what lies behind a NaN, so it is taken to be the worst.
fn errors(elements: &Elements) -> Errors {
    elements.errors.unwrap_or(match elements.bad {
        _ if elements.max_error.is_finite() => {
            Errors { not_finite: 0, max_finite: elements.max_error }
        }
        1 => Errors { not_finite: 1, max_finite: 0.0 },
        bad => Errors { not_finite: bad, max_finite: f64::MAX },
    })
}

fn with_margin(error: f64) -> f64 {
    let least = error * MARGIN;
    // Through text, so that the bound has few digits in a file.
    let bound = |step: f64| format!("{step}e{}", least.log10().floor()).parse().ok();
    let mut bounds = STEPS.into_iter().filter_map(bound);
    bounds.find(|bound: &f64| *bound >= least).unwrap_or(least).min(f64::MAX)
}

fn is_rejection(outcome: &Outcome) -> bool {
    outcome.verdict == Verdict::Different && outcome.differences.is_empty()
}

/// The outputs that the judge's words name as omitted, which is all that a summary has of them.
fn omitted(outcome: &Outcome) -> impl Iterator<Item = &str> {
    outcome.omitted.iter().chain([&outcome.message]).flat_map(|text| {
        let ends = text.match_indices("` is omitted: ");
        ends.filter_map(|(end, _)| Some(text[..end].rsplit_once('`')?.1))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_has_a_margin_but_not_for_twice_the_error() {
        for error in (-3000..3000).map(|power| 1.07f64.powi(power)) {
            assert!((1.25 * error..2.0 * error).contains(&with_margin(error)), "{error}");
        }
        assert_eq!([0.0, 1.0, f64::MAX].map(with_margin), [0.0, 1.5, f64::MAX]);
    }
}
