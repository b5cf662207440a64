//! The way in which a result fails, less all that depends on its sizes and names.
//!
//! This is the one classification of failures. `shrink` keeps all of a symptom, `fuzz` tells bugs
//! apart by it, and the reports group results by its coarser parts.

use twinsor_core::outcome::{Difference, Elements, Outcome, Property, Verdict};
use twinsor_core::program::{Role, TrainingPart};

#[derive(Clone, Debug, PartialEq)]
pub struct Symptom {
    pub verdict: Verdict,
    pub place: Place,
    pub defect: Defect,
    /// That of the first step whose result differs.
    pub op: Option<String>,
    /// The gist of each clause of the message, where there is no tensor to go by.
    pub clauses: Vec<String>,
    /// The gist of the last line on the stderr of a runner that crashed.
    pub last_words: String,
}

/// What the first wrong tensor is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Result,
    Gradient,
    Loss,
    /// A parameter, or the optimizer's state, after a step of training.
    Update,
    /// One that should have stayed as it was.
    Input,
    /// There are no tensors to compare.
    Whole,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Defect {
    Value,
    /// Where a number or an infinity is right.
    NaN,
    LostNaN,
    Infinity,
    SignOfZero,
    Shape,
    /// An outcome has this as `Shape`. It takes the tensors to tell the two apart.
    DType,
    NotRandom,
    Overrun,
    Rejected,
    Accepted,
    /// The verdict says it all.
    Other,
}

impl Symptom {
    pub fn of(outcome: &Outcome) -> Self {
        let Outcome { verdict, message, stderr, .. } = outcome;
        let first = outcome.telling();
        let mut symptom = Self {
            verdict: *verdict,
            place: first.map_or(Place::Whole, |first| Place::of(first, outcome)),
            defect: first.map_or(Defect::Other, Defect::of),
            op: first.and_then(|first| first.step.as_ref()).map(|step| step.op.clone()),
            clauses: Vec::new(),
            last_words: String::new(),
        };
        if first.is_some() || outcome.runner.is_empty() {
            return symptom;
        }
        match verdict {
            Verdict::Different => {
                let is_accepted = message.starts_with("the runner accepts");
                symptom.defect = if is_accepted { Defect::Accepted } else { Defect::Rejected };
                symptom.clauses = gist(message);
            }
            Verdict::Error => symptom.clauses = gist(message),
            Verdict::Crash => {
                // Where it stopped reading or writing depends on the sizes.
                let how = message.split(" before ").next().unwrap_or(message);
                symptom.clauses = gist(&how.replace(" without answering", ""));
                symptom.last_words = gist(stderr.lines().last().unwrap_or_default()).join(" ");
            }
            _ => {}
        }
        symptom
    }

    /// Whether the two are the same, wherever in the program they show.
    pub fn is_like(&self, other: &Self) -> bool {
        *self == Self { op: self.op.clone(), ..other.clone() }
    }

    /// A few words, such as "a NaN in a gradient".
    pub fn describe(&self) -> String {
        let noun = match self.place {
            Place::Input => return "a changed input".into(),
            Place::Gradient => "gradient",
            Place::Result | Place::Loss | Place::Update | Place::Whole => "result",
        };
        match self.defect {
            Defect::Value => format!("a wrong {noun}"),
            Defect::NaN => format!("a NaN in a {noun}"),
            Defect::LostNaN => format!("a {noun} that should be NaN"),
            Defect::Infinity => format!("a wrong or missing infinity in a {noun}"),
            Defect::SignOfZero => format!("a zero of the wrong sign in a {noun}"),
            Defect::Shape => format!("a {noun} of the wrong shape"),
            Defect::DType => format!("a {noun} of the wrong dtype"),
            Defect::NotRandom => format!("a {noun} that is not random as it should be"),
            Defect::Overrun => "a write outside a view".into(),
            Defect::Rejected => "a valid program rejected".into(),
            Defect::Accepted => "an invalid program accepted".into(),
            Defect::Other if self.verdict == Verdict::Error => "an error".into(),
            Defect::Other => format!("a {}", self.verdict.name()),
        }
    }
}

impl Place {
    fn of(difference: &Difference, outcome: &Outcome) -> Self {
        let Difference { output, training, hints, .. } = difference;
        match training.as_ref().map(|moment| moment.part) {
            Some(TrainingPart::Loss) => Self::Loss,
            Some(TrainingPart::Gradient) => Self::Gradient,
            Some(_) => Self::Update,
            // A name in a compared file has no meaning of ours.
            None if Role::Gradient.is(output) && !outcome.runner.is_empty() => Self::Gradient,
            None if hints.iter().any(|hint| hint.contains("is an input")) => Self::Input,
            None => Self::Result,
        }
    }
}

impl Defect {
    fn of(difference: &Difference) -> Self {
        let worst = match (difference.property, &difference.elements) {
            (_, Some(Elements { worst, .. })) => worst,
            (Some(Property::NotRandom), _) => return Self::NotRandom,
            (Some(Property::Overruns), _) => return Self::Overrun,
            (None, None) => return Self::Shape,
        };
        // `true` and `false` are as finite as zero.
        let [golden, current] =
            [&worst.golden, &worst.current].map(|text| text.parse::<f64>().unwrap_or(0.0));
        match () {
            _ if current.is_nan() => Self::NaN,
            _ if golden.is_nan() => Self::LostNaN,
            _ if current.is_infinite() || golden.is_infinite() => Self::Infinity,
            _ if worst.error == 0.0 => Self::SignOfZero,
            _ => Self::Value,
        }
    }
}

/// The clauses of the first line, less the words with digits and all that is in brackets or backticks.
pub fn gist(text: &str) -> Vec<String> {
    let (mut depth, mut is_quoted, mut kept) = (0usize, false, String::new());
    for c in text.lines().next().unwrap_or_default().chars() {
        match c {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            '`' => is_quoted = !is_quoted,
            _ if depth == 0 && !is_quoted => kept.push(c),
            _ => {}
        }
    }
    let is_plain = |word: &&str| !word.contains(char::is_numeric);
    let clause = |clause| words(clause).filter(is_plain).collect::<Vec<_>>().join(" ");
    kept.split(';').map(clause).collect()
}

pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_names_are_no_part_of_the_gist() {
        let large = gist("mm(self: f32[3, 257]): index 771 is past `x`\nat line 3");
        assert_eq!(large, gist("mm(self: f16[1]): index 1 is past `a`"));
        assert_ne!(large, gist("mm(self: f32[3, 257]): out of memory"));
        assert_eq!(gist("no kernel [f32; 4]; too wide"), ["no kernel", "too wide"]);
    }
}
