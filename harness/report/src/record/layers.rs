//! How far off a port is at each of its dumps.

use serde::{Deserialize, Serialize};

/// Errors are relative. One that is not known, or not finite, is `None`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LayerErrors {
    pub dump: String,
    pub layer: String,
    /// Beside what the model makes of the port's own earlier dumps.
    pub local: Option<f64>,
    /// Beside the model's own run.
    pub accumulated: Option<f64>,
    /// The local error that the port's rounding explains.
    pub usual: Option<f64>,
    /// The most that it uses of any of its default limits.
    pub share: Option<f64>,
    pub fails: bool,
}
