//! Runners: starting, supervising and talking to them.

pub mod conformance;
mod fingerprint;
mod group;
mod launch;
mod loaded;
mod poison;
mod process;
mod reply;
mod runner;
mod set;

pub use fingerprint::Fingerprint;
pub use launch::Launch;
#[cfg(any(test, fuzzing))]
pub use reply::parse_header;
pub use runner::{Runner, stop_all};
pub use set::{AvailableRunner, Candidate, RunnerSet, UnavailableRunner, not_installed};
