//! Twinsor's harness. Data flows from `case` through `run`, `tree` and `judge` to `report`;
//! `verify`, `bench` and `compare` drive that, and `cli` drives them.
//!
//! This library has no API: it exists so that the binary and the fuzzer can share it.

mod arrays;
mod aten;
mod bench;
mod case;
mod cli;
mod compare;
mod doc;
mod element;
mod files;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod install;
mod judge;
mod project;
mod report;
mod run;
mod search;
mod text;
mod tolerance;
mod tree;
mod verify;

#[doc(hidden)]
pub use cli::main;

/// For property tests that try the same inputs every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
