//! The oracle, which makes goldens, and the cache in front of it.

mod cache;
mod driver;
mod imports;
mod pieces;

pub use cache::{Found, FoundResult, GoldenCache};
pub use driver::{GoldenResult, Oracle};
pub use imports::{changed, sources, stored_imports};
pub use pieces::LargeModel;
pub(crate) use pieces::on_disk;
