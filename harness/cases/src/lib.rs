//! From case files to cases.

mod batches;
mod bind;
mod case;
mod csv;
mod custom;
mod file;
mod files;
pub mod fill;
mod id;
mod inherit;
mod input;
mod keys;
mod layers;
mod matrix;
mod ops;
mod optimizer;
mod reference;
pub mod script;
mod select;
mod shortcut;
mod spelling;
mod steps;
mod syntax;
mod template;
mod train;

pub use matrix::Sweeps;
pub use select::{BENCHES, Folders, Selection, custom_ops, load, parse};
