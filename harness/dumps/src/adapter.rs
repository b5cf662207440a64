//! Which format a file is in: by the user's word, by its first bytes, or by its ending.

use std::fmt;
use std::path::Path;

use twinsor_core::diagnostic::suggest;
use twinsor_core::element::dtype_names;
use twinsor_core::tolerance::ADAPTERS;
use twinsor_protocol::{DType, element_count};

use crate::{Source, polygraphy, torch};

const ENDINGS: [(&str, &[&str]); 11] = [
    ("safetensors", &["safetensors"]),
    ("npy", &["npy"]),
    ("npz", &["npz"]),
    ("torch", &["pt", "pth", "ckpt"]),
    ("gguf", &["gguf"]),
    ("onnx", &["pb", "onnx"]),
    ("text", &["txt", "text", "log", "out", "md", "stdout", "stderr"]),
    ("csv", &["csv", "tsv"]),
    ("json", &["json", "jsonl", "ndjson"]),
    ("png", &["png"]),
    ("bytes", &["bin", "raw", "dat", "bytes"]),
];

/// Enough of a file's start to tell its format.
pub(crate) const HEAD: usize = 4096;

pub(crate) const NPY: &[u8] = b"\x93NUMPY";
pub(crate) const ZIP: &[u8] = b"PK\x03\x04";

#[derive(Clone, Debug, PartialEq)]
pub enum Adapter {
    /// One of [`ADAPTERS`].
    Named(&'static str),
    Raw(Declared),
}

/// What the user says that a raw file holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    pub dtype: DType,
    /// One size may be open.
    pub shape: Option<Vec<Option<usize>>>,
}

impl Adapter {
    /// A name, a dtype, or a dtype with a shape such as `f32[-1, 576]`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, shape) = text.split_at(text.find(['[', '(']).unwrap_or(text.len()));
        let name = name.trim();
        if let Some(dtype) = DType::parse(name) {
            let shape = (!shape.is_empty()).then(|| sizes(shape.trim_end())).transpose()?;
            return Ok(Self::Raw(Declared { dtype, shape }));
        }
        match ADAPTERS.into_iter().find(|own| own.eq_ignore_ascii_case(name)) {
            Some("raw") => {
                Err("a raw file's adapter is its dtype and shape, as in f32[2,3]".into())
            }
            Some(name) if shape.is_empty() => Ok(Self::Named(name)),
            _ if shape.is_empty() => {
                let near = suggest(name, ADAPTERS);
                Err(format!(
                    "unknown adapter `{name}`; {near}\na raw file takes a dtype, as in f32[2,3]"
                ))
            }
            _ => Err(format!("unknown dtype `{name}`; {}", suggest(name, dtype_names()))),
        }
    }

    /// That of the file at `path`. A pattern that declares raw files may well match the other side
    /// too, so a file that describes itself is believed first.
    pub fn of(path: &Path, chosen: Option<&Self>) -> Option<Self> {
        if let Some(Self::Named(_)) = chosen {
            return chosen.cloned();
        }
        let known = Source::open(path).ok().and_then(|source| by_contents(&source));
        match (known, chosen) {
            (None | Some("npy"), Some(raw)) => Some(raw.clone()),
            (Some(name), _) => Some(Self::Named(name)),
            (None, None) => Self::by_ending(path),
        }
    }

    pub(crate) fn by_ending(path: &Path) -> Option<Self> {
        let ending = path.extension()?.to_str()?.to_lowercase();
        let named = ENDINGS.iter().find(|(_, own)| own.contains(&ending.as_str()));
        named.map(|(name, _)| Self::Named(name)).or_else(|| {
            let dtype = DType::parse(&ending).filter(|_| ending.contains(char::is_numeric))?;
            Some(Self::Raw(Declared { dtype, shape: None }))
        })
    }

    pub fn name(&self) -> &'static str {
        if let Self::Named(name) = self { name } else { "raw" }
    }

    pub fn is_text(&self) -> bool {
        ["text", "csv", "json"].contains(&self.name())
    }

    /// Whether its files are tensors and nothing else.
    pub fn has_tensors(&self) -> bool {
        !self.is_text() && !["png", "bytes"].contains(&self.name())
    }
}

fn by_contents(source: &Source) -> Option<&'static str> {
    let head = source.head(HEAD).ok()?;
    if head.starts_with(ZIP) {
        // The name of the first entry, which is there even if the archive is cut short.
        let length = u16::from_le_bytes(*head.get(26..)?.first_chunk()?);
        let first = head.get(30..30 + usize::from(length))?;
        let is_torch = first.ends_with(b"/data.pkl") || torch::is_archive(source);
        return first.ends_with(b".npy").then_some("npz").or(is_torch.then_some("torch"));
    }
    Some(match head[..] {
        _ if head.starts_with(NPY) => "npy",
        [b'G', b'G', b'U', b'F', _, 0, 0, _, ..] => "gguf",
        [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..] => "safetensors",
        _ if torch::is_legacy(&head) => "torch",
        _ if polygraphy::is_its(source, &head) => "polygraphy",
        _ => return None,
    })
}

fn sizes(text: &str) -> Result<Vec<Option<usize>>, String> {
    let wrong = || format!("`{text}` is no shape; write [2,3], with -1 for at most one size");
    let inner = text[1..].strip_suffix([']', ')']).ok_or_else(wrong)?;
    let size = |text: &str| if text == "-1" { Ok(None) } else { text.parse().map(Some) };
    let words = inner.split([',', ' ', 'x']).filter(|word| !word.is_empty());
    let sizes = words.map(size).collect::<Result<Vec<_>, _>>().map_err(|_| wrong())?;
    let has_one_open = sizes.iter().filter(|size| size.is_none()).count() <= 1;
    has_one_open.then_some(sizes).ok_or_else(wrong)
}

impl Declared {
    /// The shape of `count` elements, if they fill the declared one.
    pub(crate) fn shape_of(&self, count: usize) -> Option<Vec<usize>> {
        let sizes = self.shape.as_deref().unwrap_or(&[None]);
        let known = element_count(&Vec::from_iter(sizes.iter().flatten().copied()))?;
        let open = count.checked_div(known).unwrap_or(0);
        let shape: Vec<_> = sizes.iter().map(|size| size.unwrap_or(open)).collect();
        (element_count(&shape) == Some(count)).then_some(shape)
    }
}

impl fmt::Display for Declared {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.dtype)?;
        let Some(shape) = &self.shape else { return Ok(()) };
        let sizes = shape.iter().map(|size| size.map_or("-1".into(), |size| size.to_string()));
        write!(f, "[{}]", Vec::from_iter(sizes).join(","))
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Named(name) => f.write_str(name),
            Self::Raw(declared) => declared.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_are_read_as_people_type_them() {
        for (typed, meant) in [
            ("NPY", "npy"),
            ("bfloat16", "bf16"),
            ("f32[2,3]", "f32[2,3]"),
            (" float32 (-1, 576,) ", "f32[-1,576]"),
            ("i8[2x3]", "i8[2,3]"),
            ("f16[]", "f16[]"),
        ] {
            assert_eq!(Adapter::parse(typed).unwrap().to_string(), meant);
        }
        for typed in ["", "raw", "f33[2]", "npy[2]", "f32[2", "f32[", "f32[-1,-1]", "f32[1.5]"] {
            assert!(Adapter::parse(typed).is_err(), "{typed}");
        }
    }
}
