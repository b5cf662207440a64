//! What Twinsor provides for a project: its first files, its PyTorch, and a case to start from.

mod case;
mod init;
mod setup;
mod starter;

pub use case::{NewCase, new_case, starter_names};
pub use init::NewProject;
pub use setup::setup;
