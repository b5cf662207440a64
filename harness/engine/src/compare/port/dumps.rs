//! A port's dumps: all that there are, or those that a map names.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Result, closest};
use twinsor_core::text::shown;
use twinsor_dumps::{Choices, Entry, stem};
use twinsor_protocol::Tensor;
use walkdir::WalkDir;

use super::arrange::Arrangement;
use super::map::MappedDump;
use super::outline::Outline;
use crate::project::Paths;

pub struct PortDump {
    /// Its file, or its name in a file of many.
    pub name: String,
    pub entry: Entry,
    /// Where a map puts it.
    pub place: Option<Place>,
}

#[derive(Clone)]
pub struct Place {
    pub layer: String,
    pub result: String,
    /// Whether the result is one that the layer hands on.
    pub is_output: bool,
    pub arrangement: Arrangement,
}

#[derive(Default)]
pub struct PortDumps {
    pub dumps: Vec<PortDump>,
    /// What is there besides, and is not compared.
    pub others: Vec<String>,
}

impl PortDump {
    pub fn load(&self) -> Result<Tensor> {
        let mut tensor = self.entry.load().map_err(Diagnostic::new)?;
        // Only the order of such a file's elements is known, so it takes any shape.
        if !self.entry.has_shape {
            tensor.shape = vec![self.entry.shape.iter().product()];
        }
        Ok(tensor)
    }
}

fn opened(path: &Path, paths: &Paths) -> Result<(IndexMap<String, Entry>, Vec<PathBuf>)> {
    let dump = paths.open(path).map_err(Diagnostic::new)?;
    let named = |(name, entry): (String, Entry)| {
        let file = entry.file().strip_prefix(path).ok().filter(|own| stem(own) == Path::new(&name));
        let file = file.filter(|_| !name.is_empty()).map(shown);
        let own = || path.file_name().unwrap_or_default().to_string_lossy().into();
        (file.unwrap_or_else(|| if name.is_empty() { own() } else { name }), entry)
    };
    Ok((dump.tensors.into_iter().map(named).collect(), dump.skipped))
}

fn numeric(name: String, entry: Entry, place: Option<Place>) -> Result<PortDump> {
    if !entry.is_numeric() {
        let cause = format!("`{name}` holds {}, and not numbers of a known dtype", entry.stored);
        let help = "declare a raw file with --adapter 'PATTERN=f32', or leave it out with --ignore";
        return Err(Diagnostic::io("read", entry.file(), cause).help(help));
    }
    Ok(PortDump { name, entry, place })
}

impl PortDumps {
    pub fn all(path: &Path, paths: &Paths) -> Result<Self> {
        let (tensors, skipped) = opened(path, paths)?;
        if tensors.is_empty() {
            let help = "declare raw files with --adapter '*.bin=f32'";
            return Err(Diagnostic::new(format!("{} holds no tensors", shown(path))).help(help));
        }
        let dumps = tensors.into_iter().map(|(name, entry)| numeric(name, entry, None));
        Ok(Self {
            dumps: dumps.collect::<Result<_>>()?,
            others: skipped.iter().map(|own| shown(own)).collect(),
        })
    }

    /// Only the files that `entries` name are read, unless one names a tensor within a file.
    pub fn mapped(
        path: &Path,
        paths: &Paths,
        entries: &[MappedDump],
        model: &Outline,
    ) -> std::result::Result<Self, Diagnostics> {
        if let Err(cause) = path.metadata() {
            let help = "twinsor compare MODEL DUMPS takes a folder of dumps, or one file of them";
            return Err(Diagnostic::io("read", path, cause).help(help).into());
        }
        let (mut folder, mut errors) = (Folder::new(path, paths), Diagnostics::default());
        let (mut dumps, mut used) = (Vec::new(), HashSet::new());
        for pattern in entries {
            // An entry of its own goes before a pattern.
            let is_named = |name: &str| {
                entries.iter().any(|own| !own.is_pattern() && fitted(own, name).is_some())
            };
            if !pattern.is_pattern() && errors.keep(pattern.target(model)).is_none() {
                continue;
            }
            for (name, mapped, entry) in errors.keep(folder.find(pattern)).unwrap_or_default() {
                if pattern.is_pattern() && is_named(&name) {
                    continue;
                }
                let Some(result) = errors.keep(mapped.target(model)) else { break };
                let (result, is_output) = (result.into(), mapped.step.is_none());
                let MappedDump { layer, arrangement, .. } = mapped;
                used.insert(name.clone());
                let place = Place { layer, result, is_output, arrangement };
                dumps.extend(errors.keep(numeric(name, entry, Some(place))));
            }
        }
        if errors.has_errors() {
            return Err(errors);
        }
        let others = folder.names().into_iter().filter(|name| !used.contains(name)).collect();
        Ok(Self { dumps, others })
    }
}

/// `entry` for the file or tensor `name`, whose ending a map may leave out.
fn fitted(entry: &MappedDump, name: &str) -> Option<MappedDump> {
    let short = stem(name.as_ref());
    entry.for_file(name).or_else(|| entry.for_file(short.to_str()?))
}

struct Folder<'a> {
    path: &'a Path,
    paths: &'a Paths,
    /// Those in a format of tensors.
    files: Vec<String>,
    /// All of its tensors, once a map has named one that is no file.
    tensors: Option<IndexMap<String, Entry>>,
}

impl<'a> Folder<'a> {
    fn new(path: &'a Path, paths: &'a Paths) -> Self {
        let files = WalkDir::new(path).min_depth(1).follow_links(true).sort_by_file_name();
        let files = files.into_iter().flatten().filter(|file| !file.file_type().is_dir());
        let files = files.filter_map(|file| Some(file.path().strip_prefix(path).ok()?.to_owned()));
        let is_dump = |file: &PathBuf| {
            let adapter = twinsor_dumps::Adapter::of(&path.join(file), paths.adapter(file));
            !paths.is_ignored(file) && adapter.is_some_and(|own| own.has_tensors() || own.is_text())
        };
        let files = files.filter(is_dump).map(|file| file.to_string_lossy().into()).collect();
        Self { path, paths, files, tensors: None }
    }

    fn names(&self) -> Vec<String> {
        match &self.tensors {
            Some(tensors) => tensors.keys().cloned().collect(),
            None => self.files.clone(),
        }
    }

    fn find(&mut self, entry: &MappedDump) -> Result<Vec<(String, MappedDump, Entry)>> {
        let literal = [entry.file.clone(), format!("{}.npy", entry.file)];
        let literal = literal.into_iter().find(|file| self.path.join(file).is_file());
        let files: Vec<_> = match literal {
            Some(file) => vec![(file, entry.clone())],
            None => (self.files.iter())
                .filter_map(|file| Some((file.clone(), fitted(entry, file)?)))
                .collect(),
        };
        let mut found = Vec::new();
        for (name, mapped) in files {
            let (file, adapter) = (self.path.join(&name), self.paths.adapter(name.as_ref()));
            let dump = twinsor_dumps::open_file(&file, adapter).map_err(Diagnostic::new)?;
            let only = dump.only().cloned().ok_or_else(|| {
                let error = entry.error(format!("{name} holds {} tensors", dump.tensors.len()));
                error.help("name one, as `twinsor compare CASE DUMPS --write-map FILE` does")
            })?;
            found.push((name, mapped, only));
        }
        if found.is_empty() {
            let tensors = match &self.tensors {
                Some(tensors) => tensors,
                None => self.tensors.insert(opened(self.path, self.paths)?.0),
            };
            let fit = |(name, own): (&String, &Entry)| {
                Some((name.clone(), entry.for_file(name)?, own.clone()))
            };
            found.extend(tensors.iter().filter_map(fit));
        }
        if found.is_empty() {
            let names = self.names();
            let near = closest(&entry.file, names.iter().map(String::as_str));
            let has_ending = stem(entry.file.as_ref()) != Path::new(&entry.file);
            let ending = if has_ending || !self.path.is_dir() { "" } else { ".npy" };
            let file = shown(&self.path.join(format!("{}{ending}", entry.file)));
            let error = entry.error(format!("cannot read {file}: there is no such dump"));
            return Err(near
                .into_iter()
                .fold(error, |own, near| own.help(format!("did you mean `{near}`?"))));
        }
        Ok(found)
    }
}
