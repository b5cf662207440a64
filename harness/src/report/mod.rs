//! Reports: each is a consumer of the same stream of outcomes.

mod failure;
mod summary;
mod terminal;
mod totals;

pub use failure::explain;
pub use summary::{RunnerInfo, Summary};
pub use terminal::{Terminal, progress_bar};
pub use totals::Totals;
