//! The search for failures, and for the smallest case that shows one.

mod campaign;
mod editable;
mod fuzz;
mod generate;
mod save;
mod scratch;
mod script;
mod shrink;
mod shrink_case;
#[cfg(test)]
mod soundness;
mod text;
mod tolerance;
mod triage;

pub use campaign::ProgramCounts;
use editable::EditableCase;
pub use fuzz::{FuzzEvent, FuzzOptions, FuzzResults, fuzz};
use save::Saved;
use scratch::{Grade, ScratchSession, Trial};
use shrink::{ShrinkLimit, Shrinker};
pub use shrink_case::{ShrinkOptions, shrink_case};
pub use triage::Triaged;
