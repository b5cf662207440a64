//! The keys of a case.

pub const KEYS: [&str; 11] = [
    "name",
    "description",
    "run",
    "inputs",
    "outputs",
    "grad",
    "matrix",
    "raises",
    "seed",
    "tags",
    "tolerance",
];

/// Keys of a case too. They are not among `KEYS`, since matrices and inputs may use the names freely.
pub const MORE_KEYS: [&str; 9] =
    [TRAIN, SCRIPT, LAYERS, ALONE, OPS, PREPARE, INCONCLUSIVE, SHORTCUT, OPT_IN];
pub const TRAIN: &str = "train";
pub const SCRIPT: &str = "script";
pub const LAYERS: &str = "layers";
pub const ALONE: &str = "alone";
pub const OPS: &str = "ops";
pub const PREPARE: &str = "prepare";
pub const INCONCLUSIVE: &str = "inconclusive";
pub const SHORTCUT: &str = "shortcut";
pub const OPT_IN: &str = "opt_in";

pub fn all() -> Vec<&'static str> {
    [&KEYS[..], &MORE_KEYS].concat()
}
