//! Tells candle's "I cannot" from its "you may not", which share one type of error.

use candle_core::Error;
use twinsor_protocol::Failure;

/// A [`Failure`] that `?` can also make of candle's errors.
#[derive(Debug)]
pub struct Stop(Failure);

pub type Result<T> = std::result::Result<T, Stop>;

/// Declines for want of `what`.
pub fn lacks(what: &str) -> Stop {
    Stop(Failure::Unsupported(format!("candle lacks {what}")))
}

/// Declines for want of `what`, unless `holds`.
pub fn needs(holds: bool, what: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(lacks(what)) }
}

/// Declines with candle's own words.
pub fn refused(what: &str, error: Error) -> Stop {
    Stop(Failure::Unsupported(format!("candle refuses {what}: {}", cause(error))))
}

/// Rejects an argument that has no translation because it has no meaning.
pub fn invalid(why: &str) -> Stop {
    Stop(Failure::Rejected(why.into()))
}

/// The error itself, without the backtrace that `RUST_BACKTRACE` adds.
fn cause(error: Error) -> Error {
    match error {
        Error::WithBacktrace { inner, .. } => cause(*inner),
        other => other,
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        let error = cause(error);
        let is_limit = match &error {
            Error::UnsupportedDTypeForOp(..)
            | Error::DTypeMismatchBinaryOp { .. }
            | Error::RequiresContiguous { .. }
            | Error::MatMulUnexpectedStriding(_)
            | Error::EmptyTensor { .. } => true,
            // Only PyTorch lets the index be smaller than the tensors beside it.
            Error::ShapeMismatchBinaryOp { op, .. } => op.starts_with("scatter"),
            Error::Msg(text) => [
                "has to be contiguous",
                "unsupported dtype",
                "on an empty tensor",
                "of 0 elements",
                "causal requires",
            ]
            .iter()
            .any(|words| text.contains(words)),
            _ => false,
        };
        if is_limit { refused("the call", error) } else { invalid(&error.to_string()) }
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Stop(failure)
    }
}

impl From<Stop> for Failure {
    fn from(Stop(failure): Stop) -> Self {
        failure
    }
}
