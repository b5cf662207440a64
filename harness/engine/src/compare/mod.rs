//! Two trees of files that any program made.

mod adapter;
mod commands;
mod ellipsis;
mod image;
mod large;
mod lines;
pub(crate) mod map;
mod model;
mod number;
mod pairing;
mod pairs;
mod port;
mod precision;
mod series;
mod structured;
mod tensors;
mod tokens;
mod trees;

use adapter::{AdapterSettings, Compared, FileResult, Side};
pub use model::{compare_model, starter_map};
pub use pairs::{CompareOptions, compare_pairs};
pub(crate) use trees::Trees;
