//! From ATen overloads to the library's ops. Whatever is not matched here is declined.
//!
//! Each file takes the ops that it knows, and answers `None` to the others.

mod elementwise;
mod exported;
mod found;
mod images;
mod indexing;
mod layers;
mod norms;
mod random;
mod recurrent;
mod reductions;
mod shapes;
mod storage;

use twinsor_protocol::Failure;
use twinsor_tensor::Tensor;

use self::found::{Found, one, reject, two};
use crate::args::{Args, Read};

const FAMILIES: &[fn(&str, &Args) -> Found] = &[
    elementwise::call,
    reductions::call,
    shapes::call,
    indexing::call,
    layers::call,
    norms::call,
    images::call,
    recurrent::call,
    storage::call,
    random::call,
    exported::call,
];

/// The results of `op`, which is the step's own or the pure twin of an in-place one.
pub(super) fn call(op: &str, args: &Args) -> Read<Vec<Tensor>> {
    // These compute in another dtype.
    let is_plain = !args.has("out_dtype");
    for family in FAMILIES {
        if is_plain && let Some(results) = family(op, args)? {
            return Ok(results);
        }
    }
    Err(Failure::Unsupported(format!("no {}.{}", args.op, args.overload)))
}
