//! What can go wrong.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The call makes no sense, such as a product of shapes that do not fit.
    #[error("{op}: {message}")]
    Invalid { op: &'static str, message: String },
    /// The call is valid, but past what this backend or device can do.
    #[error("{0}")]
    Unsupported(String),
    /// The device or a kernel failed.
    #[error("{0}")]
    Device(String),
}

impl Error {
    pub(crate) fn invalid(op: &'static str, message: impl Into<String>) -> Self {
        Self::Invalid { op, message: message.into() }
    }
}
