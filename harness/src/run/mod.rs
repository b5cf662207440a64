//! Runners: finding, starting, supervising and talking to them.

mod alone;
pub mod conformance;
mod fingerprint;
mod group;
mod launch;
mod layers;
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
pub use reply::{Answer, Cause, Fault, Reply, Tensors};
pub use roster::{Choice, Member, Race, Roster, parse_seconds};
pub use runner::Runner;
pub use training::{Course, Part};
