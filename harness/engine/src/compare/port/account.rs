//! From what was found of each dump to the one outcome of a comparison.

use twinsor_core::outcome::{Comparison, Difference, NAMED, Outcome, Verdict};
use twinsor_core::text::{clipped, counted, rough};
use twinsor_report::{Detail, LayerErrors};

use super::dumps::Place;
use super::outline::title;

/// One dump, or one weight that is wrong.
pub struct Finding {
    pub name: String,
    pub place: Place,
    /// In execution order.
    pub position: usize,
    pub comparison: Comparison,
    /// The layers that it is the first to show, if they are more than its own.
    pub suspects: Vec<String>,
    /// Whether it is computed from a wrong result that is not dumped whole.
    pub may_follow: bool,
    pub is_weight: bool,
    pub errors: Option<LayerErrors>,
}

#[derive(Default)]
pub struct Account {
    /// It has the warnings and the tolerances so far.
    pub outcome: Outcome,
    pub detail: Detail,
    pub findings: Vec<Finding>,
    /// Whether each dump is judged from those before it, so that a later one can be told wrong too.
    pub is_local: bool,
    /// The layers that nothing shows, since they come after the last dump.
    pub uncovered: Vec<String>,
    /// Lines for the end of the message.
    pub notes: Vec<String>,
}

impl Finding {
    pub fn new(name: &str, place: &Place, position: usize, mut comparison: Comparison) -> Self {
        // The porter knows files and layers, and not the names of results.
        if let Comparison::Different(difference) = &mut comparison {
            difference.output = name.into();
            difference.message = format!("({}) {}", title(&place.layer), difference.message);
        }
        Self {
            name: name.into(),
            place: place.clone(),
            position,
            comparison,
            suspects: Vec::new(),
            may_follow: false,
            is_weight: false,
            errors: None,
        }
    }

    pub fn misfit(name: &str, place: &Place, position: usize, cause: &str) -> Self {
        let message = format!("cannot stand for {}: {cause}", title(&place.layer));
        let comparison = Comparison::Different(Box::new(Difference::new(name, message)));
        Self { comparison, ..Self::new(name, place, position, Comparison::Exact) }
    }

    pub fn is_wrong(&self) -> bool {
        matches!(self.comparison, Comparison::Different(_))
    }

    fn title(&self) -> String {
        let Self { name, place: Place { layer, result, is_output, .. }, .. } = self;
        match (self.is_weight, is_output) {
            (true, _) => format!("{} (the weight {name})", title(layer)),
            (_, true) => format!("{} ({name})", title(layer)),
            _ => format!("{} ({name}, at its step {result})", title(layer)),
        }
    }
}

/// The first few of `names`.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    let first: Vec<_> = names.iter().take(NAMED).map(AsRef::as_ref).collect();
    let more = names.len() - first.len();
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    clipped(&first.join(", "), 600) + &more
}

pub fn percent(share: Option<f64>) -> String {
    match share {
        None => "NaN or an infinity".into(),
        Some(share) if share < 1e-4 => format!("{} ppm", rough(1e6 * share)),
        Some(share) => format!("{}%", rough(100.0 * share)),
    }
}

/// A run of layers, by its ends if it is long.
pub fn layers(paths: &[String]) -> String {
    let name = |path: &String| if path.is_empty() { title(path) } else { format!("`{path}`") };
    match paths {
        [first, .., last] if paths.len() > NAMED => format!("{} to {}", name(first), name(last)),
        _ => paths.iter().map(name).collect::<Vec<_>>().join(", "),
    }
}

impl Account {
    /// Warns of `names`, if there are any.
    pub fn warn_of(&mut self, names: &[impl AsRef<str>], noun: &str, what: &str) {
        let warning = format!("{} {what}: {}", counted(names.len(), noun), listed(names));
        self.outcome.warnings.extend((!names.is_empty()).then_some(warning));
    }

    /// `noun` is what the dumps are called. `declared` is the case's reason for being inconclusive.
    pub fn conclude(mut self, noun: &str, declared: Option<&str>) -> (Outcome, Detail) {
        // Of layers that hand on the same tensor, the inner one finishes first.
        self.findings.sort_by_key(|one| {
            (one.position, !one.is_weight, std::cmp::Reverse(one.place.layer.len()))
        });
        let mut lines = self.placing();
        let Self { mut outcome, mut detail, findings, uncovered, notes, .. } = self;
        let is_loose = |one: &Finding| {
            outcome.unchecked.iter().any(|own| own.is_most && own.output == one.name)
        };
        let dumps = || findings.iter().filter(|one| !one.is_weight);
        let right = dumps().filter(|one| !one.is_wrong() && !is_loose(one)).count();
        let total = format!("{right} of {} identical", counted(dumps().count(), noun));
        for one in findings {
            let fails = one.is_wrong();
            detail.layers.extend(one.errors.map(|errors| LayerErrors { fails, ..errors }));
            outcome.add(one.comparison);
        }
        outcome.conclude(declared);
        lines.extend(outcome.message.lines().map(String::from));
        if !uncovered.is_empty() && outcome.verdict == Verdict::Different {
            lines.push(format!("no dump shows {}", layers(&uncovered)));
        } else if !uncovered.is_empty() {
            lines.push(format!(
                "the last output is not covered: no dump shows {}",
                layers(&uncovered)
            ));
            lines.push("hint: dump it too, or say how far the port goes with --up-to LAYER".into());
            (outcome.verdict, outcome.failed) = (Verdict::Inconclusive, declared.is_none());
            outcome.listed = declared.map(String::from);
        }
        outcome.message = [lines, vec![total], notes].concat().join("\n");
        outcome.used = outcome.used.filter(|_| outcome.verdict == Verdict::Close);
        (outcome, detail)
    }

    fn placing(&self) -> Vec<String> {
        let Some(at) = self.findings.iter().position(Finding::is_wrong) else { return Vec::new() };
        let first = &self.findings[at];
        let mut lines = match self.findings[..at].last() {
            Some(right) => vec![
                format!("first differs in {}", first.title()),
                format!("right up to {}", right.title()),
            ],
            None if first.is_weight => vec![format!("first differs in {}", first.title())],
            None => vec![format!("first differs in {}, the earliest dump", first.title())],
        };
        if !first.suspects.is_empty() {
            lines.push(format!("no dump tells these apart: {}", layers(&first.suspects)));
        }
        let mut named = vec![&first.place.layer];
        let later = self.findings[at..].iter().filter(|one| one.is_wrong() && self.is_local);
        let (following, own): (Vec<_>, Vec<_>) = later.partition(|one| one.may_follow);
        let mut others = Vec::new();
        for one in own {
            if !named.contains(&&one.place.layer) {
                named.push(&one.place.layer);
                others.push(one.title());
            }
        }
        lines.extend(others.iter().take(NAMED).map(|own| format!("also differs in {own}")));
        if others.len() > NAMED {
            lines.push(format!("and in {}", counted(others.len() - NAMED, "more layer")));
        }
        if !following.is_empty() {
            let amount = counted(following.len(), "later dump");
            lines.push(format!("{amount} may differ only through what a slice leaves out"));
        }
        lines
    }
}
