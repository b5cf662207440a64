//! What comes of one request, and the checks on a reply's header.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};
use twinsor_protocol::wire::{Omitted, ReplyHeader};
use twinsor_protocol::{Tensor, element_count};

use crate::text::clipped;

/// 8 GiB.
pub const MAX_PAYLOAD_BYTES: u64 = 1 << 33;

pub type Tensors = IndexMap<String, Tensor>;

#[derive(Debug, Default)]
pub struct Answer {
    pub outputs: Tensors,
    pub omitted: Vec<Omitted>,
    /// Whether it was asked to be timed. No step is then taken on its own.
    pub is_timed: bool,
    /// The time of each run, if it was timed.
    pub seconds: Vec<f64>,
    /// The header's fields beyond the protocol's, which the oracle uses.
    pub extra: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Unsupported,
    Rejected,
    Error,
    Crash,
    Timeout,
}

/// Why there is no answer.
#[derive(Clone, Debug)]
pub struct Fault {
    pub cause: Cause,
    pub message: String,
    /// The end of the runner's stderr.
    pub log: String,
}

impl Fault {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), log: String::new() }
    }
}

pub type Reply = Result<Answer, Fault>;

/// Reads the line that answers request `id`. Once this passes, its lengths agree with each other.
pub fn parse_header(line: &[u8], id: u64) -> Result<(ReplyHeader, Map<String, Value>), String> {
    let fields = match serde_json::from_slice(line) {
        Ok(Value::Object(fields)) if fields.contains_key("status") || fields.contains_key("id") => {
            fields
        }
        _ => return Err(stray(line, "where a reply was due")),
    };
    let header = ReplyHeader::deserialize(&fields)
        .map_err(|error| format!("the reply is malformed: {error}"))?;
    if header.id != id {
        return Err(format!("the reply is to request {}, but this is request {id}", header.id));
    }
    let (mut total, mut names) = (0u64, std::collections::HashSet::new());
    for output in &header.outputs {
        let (name, dtype, shape) = (&output.name, output.dtype, &output.shape);
        let bytes = element_count(shape).and_then(|count| count.checked_mul(dtype.size()));
        if bytes.is_none_or(|bytes| bytes as u64 != output.bytes) {
            let needed = bytes.map_or("more".into(), |bytes| bytes.to_string());
            return Err(format!(
                "the reply gives `{name}` {} bytes, but {dtype}{shape:?} has {needed}",
                output.bytes
            ));
        }
        if !names.insert(name) {
            return Err(format!("the reply has `{name}` twice"));
        }
        total = total.saturating_add(output.bytes);
    }
    if total != header.payload {
        return Err(format!(
            "the reply's payload is {} bytes, but its outputs add up to {total}",
            header.payload
        ));
    }
    if total > MAX_PAYLOAD_BYTES {
        return Err(format!(
            "the reply's payload is {total} bytes, and a message holds at most {MAX_PAYLOAD_BYTES}"
        ));
    }
    Ok((header, fields))
}

/// The complaint about bytes on stdout that are no part of the protocol.
pub fn stray(bytes: &[u8], place: &str) -> String {
    let text = clipped(String::from_utf8_lossy(&bytes[..bytes.len().min(1000)]).trim_end(), 120);
    format!("the runner printed {text:?} on stdout {place}; logs belong on stderr")
}
