//! Runners: finding, starting, supervising and talking to them.

mod alone;
pub mod conformance;
mod fingerprint;
mod group;
mod launch;
mod layers;
mod loaded;
mod prepared;
mod process;
mod program;
mod reply;
mod request;
mod roster;
mod runner;
mod training;

pub use alone::Alone;
pub use fingerprint::{Fingerprint, digest};
pub use launch::Launch;
pub use prepared::strided;
pub use program::{Program, Traced};
#[cfg(any(test, fuzzing))]
pub use reply::parse_header;
pub use reply::{Answer, Cause, Fault, Reply, Tensors};
pub use roster::{Choice, Member, Race, Roster, parse_seconds};
pub use runner::{Runner, stop_all};
pub use training::{Course, Part};
