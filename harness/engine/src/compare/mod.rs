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
mod number;
mod pairing;
mod pairs;
pub(crate) mod port;
mod precision;
mod series;
mod tensors;
mod text;
mod tokens;
mod trees;

use adapter::{AdapterSettings, Compared, FileResult, Side};
pub use pairs::{CompareOptions, compare_pairs};
pub use port::{PortOptions, compare_model, is_model, parse_precision, starter_map};
pub(crate) use trees::Trees;
