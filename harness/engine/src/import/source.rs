//! What `twinsor import model` is told to import.

use std::fs;
use std::num::NonZero;
use std::path::Path;

use serde::Serialize;
use twinsor_core::diagnostic::{Diagnostic, Result};

/// A name with one of these endings is a mistyped file, and is not looked for on the hub.
const FILE_ENDINGS: [&str; 9] =
    ["pt2", "pt", "pth", "bin", "safetensors", "gguf", "onnx", "toml", "json"];

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(super) enum ModelSource<'a> {
    Archive {
        file: &'a str,
    },
    Function {
        file: &'a str,
        function: &'a str,
    },
    /// A name on Hugging Face, or a folder in its layout.
    Hub {
        file: &'a str,
    },
}

/// How a Hugging Face model is loaded and called.
#[derive(Default, Serialize)]
pub struct Example {
    pub dtype: Option<String>,
    pub prompt: Option<String>,
    pub tokens: Option<NonZero<u32>>,
    pub decode: bool,
}

impl Example {
    /// What tells the cases of one model apart.
    pub(super) fn suffix(&self) -> String {
        let dtype = self.dtype.as_deref().filter(|dtype| *dtype != "f32");
        let parts = dtype.into_iter().chain(self.decode.then_some("decode"));
        parts.map(|part| format!("-{part}")).collect()
    }
}

impl<'a> ModelSource<'a> {
    pub fn parse(source: &'a str) -> Result<Self> {
        let (file, function) = match source.rsplit_once(':') {
            Some((file, function)) if file.ends_with(".py") => (file, Some(function)),
            _ => (source, None),
        };
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        if file.ends_with(".py") && !function.is_some_and(is_name) {
            let help =
                format!("write {file}:FUNCTION, for one that returns a module and its inputs");
            return Err(Diagnostic::new(format!("`{source}` names no function")).help(help));
        }
        let cause = match (fs::metadata(file), function) {
            (Ok(facts), Some(function)) if facts.is_file() => {
                return Ok(Self::Function { file, function });
            }
            (Ok(facts), None) if facts.is_file() => return Ok(Self::Archive { file }),
            (Ok(_), None) if Path::new(file).join("config.json").is_file() => {
                return Ok(Self::Hub { file });
            }
            (Err(_), None) if is_hub_name(file) => return Ok(Self::Hub { file }),
            (Ok(_), _) => "it is not a file, nor a folder with a config.json".into(),
            (Err(cause), _) => cause.to_string(),
        };
        let help = "name a FILE.pt2, a FILE.py:FUNCTION, or a Hugging Face model or its folder";
        Err(Diagnostic::io("read", Path::new(file), cause).help(help))
    }

    /// That of its case.
    pub fn name(&self) -> String {
        let name = match self {
            Self::Archive { file } => Path::new(file).file_stem().map(Into::into),
            Self::Function { function, .. } => Some(function.into()),
            Self::Hub { file } => {
                let whole = fs::canonicalize(file).unwrap_or_else(|_| file.into());
                Path::new(file).file_name().or(whole.file_name()).map(std::ffi::OsString::from)
            }
        };
        name.unwrap_or_default().to_string_lossy().into()
    }

    /// For the case's description, with no path of this machine.
    pub fn origin(&self) -> String {
        let short = |file| Path::new(file).file_name().unwrap_or_default().to_string_lossy();
        match *self {
            Self::Archive { file } => short(file).into(),
            Self::Function { file, function } => format!("{}:{function}", short(file)),
            Self::Hub { file } if Path::new(file).exists() => self.name(),
            Self::Hub { file } => file.into(),
        }
    }
}

/// `NAME` or `OWNER/NAME`.
fn is_hub_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let is_file = name.rsplit_once('.').is_some_and(|(_, ending)| FILE_ENDINGS.contains(&ending));
    !is_file && name.splitn(2, '/').all(is_part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistyped_file_is_not_looked_for_on_the_hub() {
        for file in ["gpt2", "Qwen/Qwen2.5-0.5B", "timm/resnet18.a1_in1k"] {
            assert_eq!(ModelSource::parse(file).ok(), Some(ModelSource::Hub { file }));
        }
        for file in ["", "no.pt2", "out/no.safetensors", "./no", "/no", "a/b/c", "a/", "no.py:f"] {
            assert!(ModelSource::parse(file).is_err(), "{file}");
        }
        assert_eq!(ModelSource::Hub { file: "Qwen/Qwen2.5-0.5B" }.name(), "Qwen2.5-0.5B");
    }
}
