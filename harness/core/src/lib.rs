//! What every layer of Twinsor's harness shares: diagnostics, dtypes, ATen's schemas, and the nouns.
//! A `case` travels as a `program`; a runner's `answer` and the `golden` make an `outcome`.

pub mod answer;
pub mod arrays;
pub mod aten;
pub mod case;
pub mod convention;
pub mod diagnostic;
pub mod document;
pub mod element;
pub mod files;
pub mod golden;
pub mod installation;
pub mod outcome;
pub mod program;
pub mod text;
pub mod tolerance;

/// The settings of property tests that try the same inputs every time.
#[macro_export]
macro_rules! seeded {
    () => {
        proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        }
    };
}
