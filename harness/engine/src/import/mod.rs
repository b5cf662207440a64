//! Case files from PyTorch's own samples of its ops, and from models.

mod model;
mod opinfo;
mod python;
mod source;

pub use model::{ImportedModel, import_model};
pub use opinfo::{ImportedSamples, import_opinfo};
pub use source::Example;
