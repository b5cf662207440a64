//! `oracle/expected/<runner>.toml`: what a runner is known to decline or get wrong.

mod parse;

use twinsor_core::case::{Case, Layout};
use twinsor_core::diagnostic::Span;
use twinsor_core::outcome::{Bounds, Outcome, Verdict};
use twinsor_core::program::Role;
use twinsor_core::text::{counted, matches, rough};
use twinsor_protocol::wire::Hello;
use twinsor_protocol::{Arg, DType};

#[derive(Default)]
pub struct Expectations {
    /// Those of the runner's own file, and then those that it includes.
    pub entries: Vec<Expectation>,
}

pub struct Expectation {
    /// Its place among the tables of its name, in its own file.
    pub position: usize,
    /// Whether that file is an included one, which other runners may share.
    pub is_included: bool,
    pub span: Span,
    pub verdict: Verdict,
    pub selector: Selector,
    /// Part of the name of the driver or device that it holds for.
    driver: Option<String>,
    /// Patterns, one of which the runner's own words must match.
    pub messages: Vec<String>,
    /// One of which a trial must find. It is no claim that every selected case fails.
    pub causes: Vec<String>,
    /// For every element of every output.
    max_error: Option<f64>,
    pub bounds: Option<Bounds>,
    reason: String,
}

/// A case is selected if each list that is not empty has something of it.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    pub ops: Vec<String>,
    pub dtypes: Vec<DType>,
    pub layouts: Vec<Layout>,
    pub tags: Vec<String>,
    pub ids: Vec<String>,
}

impl Selector {
    pub fn selects(&self, case: &Case) -> bool {
        fn any<T>(list: &[T], test: impl Fn(&T) -> bool) -> bool {
            list.is_empty() || list.iter().any(test)
        }
        any(&self.ops, |op| case.steps.iter().any(|step| step.op == *op))
            && any(&self.dtypes, |dtype| Self::dtypes_of(case).any(|own| own == *dtype))
            && any(&self.layouts, |layout| case.inputs.iter().any(|input| input.layout == *layout))
            && any(&self.tags, |tag| case.tags.contains(tag))
            && any(&self.ids, |pattern| {
                matches(pattern, &case.id)
                    || case
                        .id
                        .strip_prefix(pattern.trim_end_matches('/'))
                        .is_some_and(|rest| rest.starts_with('/'))
            })
    }

    /// Those of its inputs and of its dtype arguments, those in `prepare` too.
    pub fn dtypes_of(case: &Case) -> impl Iterator<Item = DType> {
        let arguments = case.prepare.iter().chain(&case.steps).flat_map(|step| step.args.values());
        let named = arguments
            .filter_map(|arg| if let Arg::DType(dtype) = arg { Some(*dtype) } else { None });
        case.inputs.iter().map(|input| input.dtype).chain(named)
    }
}

impl Expectation {
    /// Whether it lists a failure, and not something that the runner declines.
    pub fn is_known(&self) -> bool {
        !self.verdict.is_declined()
    }

    /// The name of its table.
    pub fn table(&self) -> &'static str {
        if self.is_known() { Verdict::Known } else { self.verdict }.name()
    }

    pub fn holds_for(&self, hello: &Hello) -> bool {
        let has = |wanted: &String| {
            [&hello.driver, &hello.device]
                .into_iter()
                .flatten()
                .any(|own| matches(&format!("*{wanted}*").to_lowercase(), &own.to_lowercase()))
        };
        self.driver.as_ref().is_none_or(has)
    }

    /// Whether `outcome` is of the kind that it describes, given that it selects the case.
    pub fn explains(&self, outcome: &Outcome) -> bool {
        let said = |pattern: &String| matches(pattern, &outcome.message);
        let has_cause = match self.verdict {
            _ if self.causes.is_empty() => true,
            Verdict::Partial => lacks_only_gradients(outcome),
            _ => {
                !outcome.severity().is_bug()
                    && outcome.cause.iter().any(|own| self.causes.contains(own))
            }
        };
        self.verdict == outcome.verdict
            && has_cause
            && (self.messages.is_empty() || self.messages.iter().any(said))
            && self.max_error.is_none_or(|bound| outcome.max_error() <= bound)
    }

    /// Whether `outcome` is also no worse than it allows.
    pub fn excuses(&self, case: &Case, outcome: &Outcome) -> bool {
        self.explains(outcome) && self.excess(case, outcome).is_none()
    }

    /// How a failure is beyond its bounds.
    fn excess(&self, case: &Case, outcome: &Outcome) -> Option<String> {
        // To accept an invalid program has no degrees.
        if !self.is_known() || case.raises {
            return None;
        }
        if let Some(bounds) = &self.bounds {
            return bounds.excess(outcome);
        }
        // With no bounds at all, nothing says that a failure was ever more than the least.
        let Bounds { outputs, rejects } = Bounds::of(outcome);
        let bad: usize = outputs.values().map(|limit| limit.max_bad).sum();
        let found = match bad {
            _ if self.max_error.is_some() || !self.causes.is_empty() => return None,
            _ if rejects && self.messages.is_empty() => "there is no result to compare".into(),
            _ if outputs.values().any(|limit| limit.misshapen) => {
                "a shape or dtype is wrong".into()
            }
            _ if outputs.values().any(|limit| limit.not_random || limit.overruns) => {
                "more than an element is wrong".into()
            }
            ..=1 => return None,
            _ => format!("this has {}", counted(bad, "wrong element")),
        };
        Some(format!(
            "{found}, and an entry with no bounds allows one wrong element; \
             `twinsor expect` gives it the bounds of what the runner does now"
        ))
    }
}

/// Whether `outcome` is partial, and has every result.
pub fn lacks_only_gradients(outcome: &Outcome) -> bool {
    outcome.verdict == Verdict::Partial
        && Bounds::of(outcome).outputs.keys().all(|name| Role::Gradient.is(name))
}

impl Expectations {
    /// Excuses what is listed, and fails what should be listed or should no longer be.
    pub fn apply(&self, case: &Case, hello: &Hello, outcome: &mut Outcome) {
        let selecting = || {
            self.entries
                .iter()
                .filter(|entry| entry.holds_for(hello) && entry.selector.selects(case))
        };
        let known = selecting().find(|entry| entry.is_known() && entry.causes.is_empty());
        let note = match (selecting().find(|entry| entry.excuses(case, outcome)), known) {
            _ if outcome.verdict.blames_the_case() => return,
            (Some(entry), _) => {
                (outcome.failed, outcome.listed) = (false, Some(entry.reason.clone()));
                outcome.verdict = if entry.is_known() { Verdict::Known } else { outcome.verdict };
                return;
            }
            _ if outcome.verdict.is_declined() => {
                "the runner's expectations file does not list this; `twinsor expect` updates it"
                    .into()
            }
            (None, None) => return,
            (None, Some(Expectation { span, is_included, .. }))
                if outcome.verdict.is_identical() =>
            {
                let advice = match is_included {
                    true => "move that entry to the files of the runners that still need it",
                    false => "`twinsor expect` removes that",
                };
                format!("this passes now, but {span} lists it as known; {advice}")
            }
            (None, Some(entry @ Expectation { span, verdict, max_error, .. })) => {
                let bound = max_error.map(|bound| format!(" with errors up to {}", rough(bound)));
                let excess = entry.excess(case, outcome).filter(|_| entry.explains(outcome));
                let how = excess.map(|excess| format!(", but {excess}")).or(bound);
                let how = how.unwrap_or_default();
                format!("this is worse than known: {span} lists it as {}{how}", verdict.name())
            }
        };
        outcome.failed = true;
        outcome.message = format!("{}\n{note}", outcome.message).trim_start().into();
    }
}
