//! Reads a `Difference` back from a summary.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::judge::tensor::{Difference, Elements, StepName, Worst};
use crate::judge::training::Moment;
use crate::run::Part;

#[derive(Deserialize)]
struct Stored {
    output: String,
    step: Option<StoredStep>,
    training: Option<StoredMoment>,
    message: String,
    #[serde(default)]
    hints: Vec<String>,
    #[serde(flatten)]
    elements: Map<String, Value>,
}

#[derive(Deserialize)]
struct StoredStep {
    number: usize,
    op: String,
}

#[derive(Deserialize)]
struct StoredMoment {
    step: usize,
    #[serde(with = "StoredPart")]
    part: Part,
    free_run: bool,
}

#[derive(Deserialize)]
#[serde(remote = "Part", rename_all = "lowercase")]
enum StoredPart {
    Loss,
    Gradient,
    State,
    Parameter,
}

#[derive(Deserialize)]
#[serde(remote = "Elements")]
struct StoredElements {
    count: usize,
    bad: usize,
    first_bad: Vec<Vec<usize>>,
    #[serde(with = "StoredWorst")]
    worst: Worst,
    #[serde(deserialize_with = "size")]
    max_error: f64,
    #[serde(deserialize_with = "size")]
    passing_rtol: f64,
    #[serde(deserialize_with = "size")]
    passing_atol: f64,
    tolerance: String,
}

#[derive(Deserialize)]
#[serde(remote = "Worst")]
struct StoredWorst {
    index: Vec<usize>,
    golden: String,
    current: String,
    truth: Option<String>,
    #[serde(deserialize_with = "size")]
    error: f64,
    ulps: Option<f64>,
    budgets: Option<f64>,
}

/// JSON has `null` for an infinite one.
fn size<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(f64::INFINITY))
}

impl<'de> Deserialize<'de> for Difference {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Stored { output, step, training, message, hints, elements } =
            Stored::deserialize(from)?;
        let elements = (elements.contains_key("worst"))
            .then(|| StoredElements::deserialize(Value::Object(elements)));
        Ok(Self {
            output,
            step: step.map(|StoredStep { number, op }| StepName { number, op }),
            training: training.map(|StoredMoment { step, part, free_run }| Moment {
                step,
                part,
                free_run,
            }),
            message,
            elements: elements.transpose().map_err(D::Error::custom)?,
            hints,
        })
    }
}
