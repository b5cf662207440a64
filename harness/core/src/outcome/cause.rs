//! How serious a failure is, and what explains it.

use serde::{Deserialize, Serialize};

use crate::convention::Convention;

/// From the most serious.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Broken,
    Wrong,
    Imprecise,
    Convention,
}

impl Severity {
    pub const ALL: [Self; 4] = [Self::Broken, Self::Wrong, Self::Imprecise, Self::Convention];

    pub fn name(self) -> &'static str {
        ["broken", "wrong", "imprecise", "convention"][self as usize]
    }

    /// Whether no setting should make it pass.
    pub fn is_bug(self) -> bool {
        self <= Self::Wrong
    }
}

/// A setting that a failure needs in order to pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declaration {
    /// As TOML, such as `compute = "f16"`.
    pub setting: String,
    /// The scopes that it needs. Without any, it is a trait of the whole library.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub op: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dtype: Option<String>,
}

pub const POISON: &str = "poison";
pub const FLUSH: &str = "flush_denormals";

/// The causes that are no [`Convention`], each with what it says of a library.
const CAUSES: [(&str, &str); 9] = [
    (POISON, "reads outside a view"),
    (FLUSH, "subnormals are flushed to zero"),
    ("compute_tf32", "operands are rounded to TF32"),
    ("compute_f16", "steps are rounded to f16"),
    ("compute_bf16", "steps are rounded to bf16"),
    ("compute_q8", "activations are rounded to 8 bits"),
    ("accumulate_f16", "sums or functions are computed in f16"),
    ("accumulate_bf16", "sums or functions are computed in bf16"),
    ("accumulate_hopper-fp8", "sums keep 13 bits"),
];

/// The name of every cause, with what it says of a library.
pub fn causes() -> impl Iterator<Item = (&'static str, &'static str)> {
    Convention::ALL.into_iter().map(|(_, name, text)| (name, text)).chain(CAUSES)
}

/// A name from a later version stands for itself.
pub fn describe_cause(name: &str) -> &str {
    causes().find(|(own, _)| *own == name).map_or(name, |(_, text)| text)
}
