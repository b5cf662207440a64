//! How one tensor is wrong.

use serde::{Deserialize, Deserializer, Serialize};

use crate::program::TrainingPart;

/// How many bad elements are named.
pub const NAMED: usize = 8;

pub enum Comparison {
    Exact,
    /// With the largest share of its budget that an element uses.
    Close(f64),
    Different(Box<Difference>),
}

/// How one tensor is wrong.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Difference {
    pub output: String,
    /// The step that makes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<StepName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub training: Option<Moment>,
    pub message: String,
    #[serde(flatten)]
    pub elements: Option<Elements>,
    /// The test that fails though each element passes. `elements` then has those that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statistic: Option<Statistic>,
    /// What is wrong, where that is not a matter of the golden's elements or form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub property: Option<Property>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Property {
    /// It does not follow its law. How many elements show that changes from run to run.
    NotRandom,
    /// Its storage is written outside its view.
    Overruns,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statistic {
    pub test: StatisticKind,
    /// The index of the worst row, unless the whole tensor fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<Vec<usize>>,
    /// A typical error is in budgets, and a drift is a share of the truth.
    pub value: f64,
    pub limit: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StatisticKind {
    TypicalError,
    Drift,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepName {
    /// Counted from 1.
    pub number: usize,
    pub op: String,
    /// The path of the module that makes the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layer: Option<String>,
}

/// The place of a wrong tensor in a training run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Moment {
    /// Counted from 1.
    pub step: usize,
    pub part: TrainingPart,
    /// False for a step that was taken on its own, from the golden's state.
    pub free_run: bool,
}

/// Numbers that are not finite are `null` in JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Elements {
    pub count: usize,
    pub bad: usize,
    pub first_bad: Vec<Vec<usize>>,
    pub worst: Worst,
    /// The largest error among the bad elements.
    #[serde(deserialize_with = "size")]
    pub max_error: f64,
    /// The bad elements apart by kind, so that a NaN hides no other error. Release 0.1.0 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub errors: Option<Errors>,
    /// The smallest `rtol`, and the smallest `atol`, that would pass on its own.
    #[serde(deserialize_with = "size")]
    pub passing_rtol: f64,
    #[serde(deserialize_with = "size")]
    pub passing_atol: f64,
    pub tolerance: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Errors {
    /// How many errors are not finite: one side has a NaN or an infinity that the other has not.
    pub not_finite: usize,
    /// The largest of the others.
    pub max_finite: f64,
}

impl Errors {
    pub fn add(&mut self, error: f64) {
        if error.is_finite() {
            self.max_finite = self.max_finite.max(error);
        } else {
            self.not_finite += 1;
        }
    }

    pub fn max(self) -> f64 {
        if self.not_finite > 0 { f64::INFINITY } else { self.max_finite }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worst {
    pub index: Vec<usize>,
    pub golden: String,
    pub current: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truth: Option<String>,
    #[serde(deserialize_with = "size")]
    pub error: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ulps: Option<f64>,
    /// The error in units of what is allowed, where anything is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budgets: Option<f64>,
}

/// JSON has `null` for an infinite one.
fn size<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(f64::INFINITY))
}

impl Difference {
    pub fn new(output: &str, message: impl Into<String>) -> Self {
        Self { output: output.into(), message: message.into(), ..Self::default() }
    }

    pub fn in_property(output: &str, property: Property, message: String) -> Self {
        Self { property: Some(property), ..Self::new(output, message) }
    }

    /// In the elements of a tensor that `kind` describes.
    pub fn of(output: &str, kind: &str, elements: Elements) -> Self {
        let Elements { bad, count, .. } = elements;
        let message = format!("differs in {bad} of the {count} elements of {kind}");
        Self { elements: Some(elements), ..Self::new(output, message) }
    }
}
