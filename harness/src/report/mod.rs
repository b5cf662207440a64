//! Reports: each is a consumer of the same stream of outcomes.

mod coverage;
mod failure;
mod summary;
mod terminal;
pub mod timings;
mod totals;

pub use coverage::{Column, Coverage};
pub use failure::explain;
pub use summary::{RunnerInfo, Summary};
pub use terminal::{Terminal, progress_bar, warn};
pub use totals::Totals;
