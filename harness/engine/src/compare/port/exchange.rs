//! One request to `twinsor_port` and its answer, through files: weights may be larger than memory.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use twinsor_core::diagnostic::{Diagnostic, Result};
use twinsor_core::text::shown;
use twinsor_protocol::{DType, Tensor};

use crate::install;
use crate::project::{Torch, package_launch};

/// PyTorch views bytes as elements only at a multiple of their size.
const ALIGNMENT: u64 = 64;

/// Where a tensor lies among the bytes of a request or an answer.
#[derive(Serialize, Deserialize)]
pub struct Stored {
    dtype: DType,
    shape: Vec<usize>,
    offset: u64,
}

pub struct Request {
    folder: tempfile::TempDir,
    data: BufWriter<File>,
    length: u64,
}

/// The tensors of an answer.
pub struct Tensors(File);

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Reply<T> {
    Answer(T),
    Rejected(String),
}

fn scratch_error(cause: io::Error) -> Diagnostic {
    let error = Diagnostic::io("use", &std::env::temp_dir(), cause);
    error.help("it must hold the weights and the dumps for a while; TMPDIR names another folder")
}

impl Request {
    pub fn new() -> Result<Self> {
        let folder = tempfile::tempdir().map_err(scratch_error)?;
        let data = File::create(folder.path().join("request.bin")).map_err(scratch_error)?;
        Ok(Self { folder, data: BufWriter::new(data), length: 0 })
    }

    pub fn add(&mut self, Tensor { dtype, shape, data }: Tensor) -> Result<Stored> {
        let offset = self.length;
        self.length = (offset + data.len() as u64 + 1).next_multiple_of(ALIGNMENT);
        let padding = vec![0; (self.length - offset) as usize - data.len()];
        [data, padding]
            .iter()
            .try_for_each(|own| self.data.write_all(own))
            .map_err(scratch_error)?;
        Ok(Stored { dtype, shape, offset })
    }

    pub fn send<T: DeserializeOwned>(
        mut self,
        torch: &Torch,
        request: &serde_json::Value,
    ) -> Result<(T, Tensors)> {
        let file = |name| self.folder.path().join(name);
        self.data.flush().map_err(scratch_error)?;
        fs::write(file("request.json"), request.to_string()).map_err(scratch_error)?;
        let package = install::unpack("port", &install::port()?)?;
        let end = package_launch(torch, "twinsor_port", package)
            .command()
            .arg(self.folder.path())
            .env("CUDA_VISIBLE_DEVICES", "")
            .env("PYTHONHASHSEED", "0")
            .stdin(Stdio::null())
            .status()
            .map_err(|cause| Diagnostic::io("start", &torch.python, cause))?;
        if !end.success() {
            let message =
                format!("PyTorch's side ended early in {}, with {end}", shown(&torch.python));
            let help = "any cause is printed above; `twinsor doctor` shows which PyTorch is used";
            return Err(Diagnostic::new(message).help(help));
        }
        match serde_json::from_slice(&fs::read(file("answer.json")).map_err(scratch_error)?) {
            Ok(Reply::Answer(answer)) => {
                Ok((answer, Tensors(File::open(file("answer.bin")).map_err(scratch_error)?)))
            }
            Ok(Reply::Rejected(cause)) => {
                Err(Diagnostic::new(format!("PyTorch cannot run the model: {cause}")))
            }
            Err(cause) => Err(Diagnostic::new(format!("PyTorch's answer is unusable: {cause}"))),
        }
    }
}

impl Tensors {
    pub fn get(&self, Stored { dtype, shape, offset }: &Stored) -> Result<Tensor> {
        let mut data = vec![0; shape.iter().product::<usize>() * dtype.size()];
        self.0.read_exact_at(&mut data, *offset).map_err(scratch_error)?;
        Ok(Tensor { dtype: *dtype, shape: shape.clone(), data })
    }
}
