//! `reports/details.json`: what the reports show that the summary does not hold.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use twinsor_core::case::{Case, Layout};
use twinsor_core::outcome::Outcome;

use super::layers::LayerErrors;
use super::listing::Listing;
use super::preview::TensorPreview;
use super::summary::Summary;
use crate::grouping::GroupKey;

pub const FILE: &str = "details.json";

/// How many failures keep their details, besides the smallest of each kind.
pub const DETAILED: usize = 1000;

/// The elements of a case that is read as easily as any smaller one.
const SMALL: usize = 300;

#[derive(Default, Serialize, Deserialize)]
pub struct Details {
    pub(super) format: u32,
    /// A digest of the summary that these belong to.
    pub(super) summary: String,
    /// By id. A comparison of trees has none.
    pub cases: IndexMap<String, Facts>,
    /// By the place of the result in the summary.
    pub failures: BTreeMap<usize, Detail>,
}

/// What failures are told apart by.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Facts {
    /// The case's place in the whole run, of which this may be a shard.
    pub position: usize,
    /// The size of its largest input.
    pub elements: usize,
    /// Those of its inputs: of the floats if it has any, since the others are mostly indices.
    pub dtypes: Vec<String>,
    /// Those that are not contiguous.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub layouts: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub grad: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub raises: bool,
    /// Its name, if the case trains.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub optimizer: Option<String>,
}

/// What there is to see of one failure.
#[derive(Default, Serialize, Deserialize)]
pub struct Detail {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listing: Option<Listing>,
    /// Of the first wrong tensor that has wrong elements.
    #[serde(rename = "portrait", skip_serializing_if = "Option::is_none")]
    pub preview: Option<TensorPreview>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub images: Option<Images>,
    /// Of a port, which has them even if it passes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<LayerErrors>,
}

/// PNG files in base64.
#[derive(Serialize, Deserialize)]
pub struct Images {
    pub golden: String,
    pub current: String,
    /// Images of different sizes have none.
    pub diff: Option<String>,
    /// The box around the pixels that differ, in shares of the size: left, top, right, bottom.
    pub bounds: Option<[f64; 4]>,
    /// Whether any was scaled down to fit.
    pub reduced: bool,
}

impl Facts {
    pub fn of(case: &Case, position: usize) -> Self {
        let inputs = || case.inputs.iter();
        let has_floats = inputs().any(|input| input.dtype.is_float());
        let dtypes = inputs().map(|input| input.dtype).filter(|one| one.is_float() == has_floats);
        let layouts = inputs().map(|input| input.layout).filter(|one| *one != Layout::Contiguous);
        let distinct = |names: IndexSet<&str>| names.into_iter().map(String::from).collect();
        Self {
            position,
            elements: inputs().map(|input| input.shape.iter().product()).max().unwrap_or(0),
            dtypes: distinct(dtypes.map(|dtype| dtype.name()).collect()),
            layouts: distinct(layouts.map(|layout| layout.name()).collect()),
            grad: !case.grad.is_empty(),
            raises: case.raises,
            optimizer: case.train().and_then(|train| {
                Some(serde_json::json!(train.optimizer)["name"].as_str()?.into())
            }),
        }
    }
}

impl Details {
    /// Orders failures by how much they tell at a glance: few ops and elements, and among the small
    /// ones the largest error.
    pub(crate) fn rank(&self, outcome: &Outcome) -> (usize, usize, u32, usize) {
        let elements = self.cases.get(&outcome.case).map_or(0, |facts| facts.elements);
        let worst = outcome.telling().and_then(|one| one.elements.as_ref()).map(|own| &own.worst);
        let share = worst.and_then(|own| Some(own.error / own.golden.parse::<f64>().ok()?.abs()));
        // Casts saturate, so every error of a tenth or more has no digit right.
        let right_digits = share.map_or(0, |share| -share.log10() as u32);
        (outcome.ops.len(), elements.max(SMALL), right_digits, elements)
    }

    /// The failures whose details are kept. What a whole run keeps, the shard that has it keeps too:
    /// so a merge lacks nothing.
    pub fn wanted(&self, summary: &Summary) -> BTreeSet<usize> {
        let failures = || summary.outcomes().enumerate().filter(|(_, outcome)| outcome.failed);
        let mut smallest = HashMap::new();
        for (at, outcome) in failures() {
            let own = (self.rank(outcome), at);
            let best = smallest.entry(GroupKey::of(outcome)).or_insert(own);
            *best = own.min(*best);
        }
        let first = failures().take(DETAILED).map(|(at, _)| at);
        first.chain(smallest.into_values().map(|(_, at)| at)).collect()
    }
}
