//! From a runner's name to the command that starts it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use twinsor_protocol::wire::DEVICE_VARIABLE;

use crate::doc::Diagnostic;
use crate::install;
use crate::project::{Torch, install_folder, is_program, on_path};

const PACKAGE: &str = "twinsor_oracle";

/// glibc's settings for serving large blocks from the heap, and for holding up to 1 GiB that is free.
const KEEP_MEMORY: [(&str, &str); 2] =
    [("MALLOC_MMAP_MAX_", "0"), ("MALLOC_TRIM_THRESHOLD_", "1073741824")];

#[derive(Clone, Debug)]
pub struct Launch {
    /// The program, then its arguments.
    pub words: Vec<OsString>,
    pub folder: Option<PathBuf>,
    pub env: Vec<(OsString, OsString)>,
    /// The limit for one request.
    pub timeout: Duration,
}

impl Launch {
    pub fn new(words: impl IntoIterator<Item: Into<OsString>>) -> Self {
        let words = words.into_iter().map(Into::into).collect();
        Self { words, folder: None, env: Vec::new(), timeout: Duration::from_secs(60) }
    }

    /// A command from `twinsor.toml`, whose paths start from the project's root.
    pub fn configured(words: &[String], root: &Path) -> Self {
        let mut launch = Self { folder: Some(root.into()), ..Self::new(words) };
        if words[0].contains('/') {
            launch.words[0] = root.join(&words[0]).into();
        }
        launch
    }

    /// `twinsor-NAME` beside the harness, or else on PATH.
    pub fn installed(name: &str) -> Option<Self> {
        let file = format!("twinsor-{name}");
        let beside =
            install_folder().map(|folder| folder.join(&file)).filter(|path| is_program(path));
        Some(Self::new([beside.or_else(|| on_path(&file))?]))
    }

    /// The oracle for `torch`, and a digest of its sources. It is the embedded one if that has the
    /// same sources and can load this PyTorch, and else the package in PyTorch's own Python.
    pub fn oracle(torch: &Torch) -> Result<(Self, String), String> {
        let explained = |error: Diagnostic| {
            let shown = console::strip_ansi_codes(&error.to_string()).into_owned();
            shown.trim_start_matches("error: ").to_string()
        };
        let sources = install::oracle().map_err(explained)?;
        let mut digest = blake3::Hasher::new();
        for (path, text) in &sources.0 {
            if path.extension().is_some_and(|extension| extension == "py") {
                digest.update(text);
            }
        }
        let digest = digest.finalize().to_string();
        let embedded = Self::installed("pytorch").filter(|launch| {
            let output = launch.command().arg("--describe").stdin(Stdio::null()).output();
            let text = output.ok().and_then(|output| String::from_utf8(output.stdout).ok());
            let described = text.as_ref().and_then(|text| text.trim().split_once(' '));
            described.is_some_and(|(own, tag)| own == digest && torch.is_built_for(tag))
        });
        let launch = match embedded {
            Some(launch) => launch,
            None => Self {
                // `-m` looks in the working directory first.
                folder: Some(install::unpack("oracle", &sources).map_err(explained)?),
                ..Self::new([torch.python.as_os_str(), "-m".as_ref(), PACKAGE.as_ref()])
            },
        };
        Ok((launch, digest))
    }

    /// Tells the runner where PyTorch is: the oracle imports it, and `cuda` takes NVRTC from it.
    pub fn with_torch(self, torch: Option<&Torch>) -> Self {
        torch.into_iter().fold(self, |launch, torch| launch.with("TWINSOR_TORCH", &torch.folder))
    }

    pub fn with_device(self, device: Option<usize>) -> Self {
        device
            .into_iter()
            .fold(self, |launch, index| launch.with(DEVICE_VARIABLE, index.to_string()))
    }

    /// Has `malloc` reuse freed tensors' pages. By default that depends on the heap's history, and
    /// faulting them in anew can take five times as long as the op. The user's own settings win.
    pub fn keeping_memory(mut self) -> Self {
        let unset = KEEP_MEMORY.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
        self.env.splice(..0, unset.map(|(name, value)| (name.into(), value.into())));
        self
    }

    pub fn with(mut self, variable: &str, value: impl Into<OsString>) -> Self {
        self.env.push((variable.into(), value.into()));
        self
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).envs(self.env.iter().cloned());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command
    }
}
