//! What is stored of a run: `summary.json` and `details.json`.

pub mod anonymiser;
pub mod baseline;
pub mod details;
pub mod layers;
pub mod listing;
pub mod merge;
pub mod preview;
pub mod run;
pub mod summary;
pub mod totals;
