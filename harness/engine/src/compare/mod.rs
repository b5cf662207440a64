//! Two trees of files that any program made.

mod adapter;
mod commands;
mod csv;
mod diff;
mod ellipsis;
mod image;
mod json;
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
mod tensors;
mod text;
mod tokens;
mod trees;

use adapter::{AdapterSettings, Compared, FileResult, Side};
pub use model::{compare_model, starter_map};
pub use pairs::{CompareOptions, compare_pairs};
pub(crate) use trees::Trees;
