//! Messages as they are on the pipe: one line of JSON, then `payload` bytes.
//!
//! This is what the harness and [`serve`](crate::serve) share. Its headers gain fields as the
//! protocol does, so read them by field, and do not build them.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};

use serde::{Deserialize, Serialize};

use crate::{Arg, Backward, DType, Input, Step, Tensor, Timing, Training};

/// The version of the protocol that this crate speaks.
pub const VERSION: u32 = 1;

/// The environment variable that selects a runner's device.
pub const DEVICE_VARIABLE: &str = "TWINSOR_DEVICE";

/// The longest line of JSON that either side reads.
pub const MAX_LINE_BYTES: u64 = 64 << 20;

/// A runner's first message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hello {
    pub protocol: u32,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The device in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// The driver of the device in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    /// Every device that the runner could use, in index order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<DeviceInfo>,
    /// The ops that it has at all, by name and without overloads. Empty if it does not say.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ops: Vec<String>,
    /// The names of the dtypes that it has at all. Empty if it does not say.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dtypes: Vec<String>,
    /// Why the runner cannot work on this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
}

/// One device. On the wire it may also be a bare name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "DeviceForm")]
pub struct DeviceInfo {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    /// Total memory in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<u64>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum DeviceForm {
    Name(String),
    Full { name: String, driver: Option<String>, memory: Option<u64> },
}

impl From<DeviceForm> for DeviceInfo {
    fn from(form: DeviceForm) -> Self {
        match form {
            DeviceForm::Name(name) => Self { name, ..Self::default() },
            DeviceForm::Full { name, driver, memory } => Self { name, driver, memory },
        }
    }
}

/// The line that starts a request of kind `ops`, `bench` or `train`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestHeader {
    pub id: u64,
    pub kind: String,
    #[serde(default)]
    pub case: String,
    #[serde(default)]
    pub payload: u64,
    pub inputs: Vec<InputHeader>,
    pub steps: Vec<StepHeader>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backward: Option<Backward>,
    pub outputs: Vec<String>,
    /// The inputs whose whole storage may be sent back too, as `NAME.storage`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub storages: Vec<String>,
    /// Only in a request of kind `bench`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timing: Option<Timing>,
    /// Only in a request of kind `train`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub training: Option<Training>,
}

/// A [`Step`], with what its schema says about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepHeader {
    pub op: String,
    pub overload: String,
    pub results: Vec<String>,
    pub args: BTreeMap<String, Arg>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mutates: Vec<String>,
    /// The arguments that the call leaves as they are by default.
    #[serde(default)]
    pub defaults: Vec<String>,
    /// The arguments that take the results, in an overload with `out`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outs: Vec<String>,
}

impl StepHeader {
    pub fn new(Step { op, overload, results, args, mutates }: Step, defaults: Vec<String>) -> Self {
        Self { op, overload, results, args, mutates, defaults, outs: Vec::new() }
    }

    pub(crate) fn split(self) -> (Step, Vec<String>) {
        let Self { op, overload, results, args, mutates, defaults, .. } = self;
        (Step { op, overload, results, args, mutates }, defaults)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputHeader {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    pub offset: usize,
    pub bytes: u64,
}

impl From<&Input> for InputHeader {
    fn from(input: &Input) -> Self {
        Self {
            name: input.name.clone(),
            dtype: input.dtype,
            shape: input.shape.clone(),
            strides: input.strides.clone(),
            offset: input.offset,
            bytes: input.storage.len() as u64,
        }
    }
}

/// The line that starts a reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReplyHeader {
    pub id: u64,
    pub status: Status,
    #[serde(default)]
    pub payload: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<OutputHeader>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted: Vec<Omitted>,
    /// The time of each run, in answer to a request of kind `bench`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seconds: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Unsupported,
    Rejected,
    Error,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputHeader {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: u64,
}

impl OutputHeader {
    pub fn new(name: &str, tensor: &Tensor) -> Self {
        let bytes = tensor.data.len() as u64;
        Self { name: name.into(), dtype: tensor.dtype, shape: tensor.shape.clone(), bytes }
    }
}

/// An output that the runner left out on purpose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Omitted {
    pub name: String,
    #[serde(default)]
    pub reason: String,
}

/// Reads one line, or `None` if the stream ended between messages.
pub fn read_line(from: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    from.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
    match line.last() {
        None => Ok(None),
        Some(b'\n') => Ok(Some(line)),
        Some(_) if line.len() as u64 == MAX_LINE_BYTES => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            format!("a line is longer than {MAX_LINE_BYTES} bytes"),
        )),
        Some(_) => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

/// Reads exactly `bytes` bytes. Memory grows with what arrives, not with what was claimed.
pub fn read_bytes(from: &mut impl Read, bytes: u64) -> io::Result<Vec<u8>> {
    let mut data = Vec::with_capacity(bytes.min(1 << 24) as usize);
    from.take(bytes).read_to_end(&mut data)?;
    if (data.len() as u64) < bytes {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(data)
}

/// Writes one message and flushes it.
pub fn write_message<'a>(
    to: &mut impl Write,
    header: &impl Serialize,
    payload: impl IntoIterator<Item = &'a [u8]>,
) -> io::Result<()> {
    let mut line = serde_json::to_vec(header)?;
    line.push(b'\n');
    to.write_all(&line)?;
    for part in payload {
        to.write_all(part)?;
    }
    to.flush()
}
