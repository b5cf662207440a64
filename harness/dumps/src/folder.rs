//! All the tensors in a folder, as one dump.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use twinsor_core::files::is_unfinished;
use twinsor_core::text::shown;
use walkdir::WalkDir;

use crate::adapter::HEAD;
use crate::shards::{self, Unit};
use crate::{Adapter, Choices, Dump, Source, printed, unreadable};

/// Text with these endings is taken for tensors only at the user's word.
const PROSE: [&str; 4] = ["log", "md", "stdout", "stderr"];

/// A tensor is named by its file's path less the ending, and then by its name in the file. Where one
/// file holds them all, they keep their own names.
pub fn open(root: &Path, choices: &impl Choices) -> Result<Dump, String> {
    let (mut all, mut dumps) = (Dump::default(), Vec::new());
    for Unit { name, file } in shards::units(root, &files(root, choices)?, choices) {
        let (path, chosen) = (root.join(&file), choices.adapter(&file));
        if has_tensors(&path, chosen)? {
            dumps.push((name, shards::open(&path, chosen)?));
        } else {
            all.skipped.push(file);
        }
    }
    all.adapter = dumps.first().map_or("", |(_, dump)| dump.adapter);
    let is_alone = dumps.len() == 1;
    // `.tensor` is an ending if all have it, and `.attn` beside `.mlp` is part of a name.
    let odd = dumps.iter().map(|(file, _)| file).filter(|file| Adapter::by_ending(file).is_none());
    let is_one_ending = HashSet::<_>::from_iter(odd.map(|file| file.extension())).len() == 1;
    for (file, dump) in dumps {
        let stem = if is_one_ending { stem(&file) } else { known_stem(&file) };
        let full = |key: &str| match key {
            "" => stem.to_string_lossy().into_owned(),
            key if is_alone => key.into(),
            key => format!("{}/{key}", stem.display()),
        };
        all.values.extend(dump.values.into_iter().map(|(key, value)| (full(&key), value)));
        for (key, entry) in dump.tensors {
            let (name, file) = (full(&key), entry.file().to_path_buf());
            if let Some(old) = all.tensors.insert(name.clone(), entry) {
                let other = shown(old.file());
                let cause = format!("{other} also holds `{name}`; leave one out with --ignore");
                return Err(unreadable(&file, cause));
            }
        }
    }
    Ok(all)
}

/// `file` without its ending, if that is a format's.
pub fn known_stem(file: &Path) -> PathBuf {
    if Adapter::by_ending(file).is_some() { file.with_extension("") } else { file.into() }
}

/// `file` without any ending. In `blocks.0`, the number is none.
pub fn stem(file: &Path) -> PathBuf {
    let is_word = |ending: &str| ending.starts_with(char::is_alphabetic);
    let has_ending = file.extension().and_then(|own| own.to_str()).is_some_and(is_word);
    if has_ending { file.with_extension("") } else { file.into() }
}

fn files(root: &Path, choices: &impl Choices) -> Result<Vec<PathBuf>, String> {
    let mut files = Vec::new();
    for entry in WalkDir::new(root).follow_links(true).sort_by_file_name() {
        let path =
            entry.as_ref().map_or_else(|error| error.path().unwrap_or(root), |own| own.path());
        let file = path.strip_prefix(root).unwrap_or(path).to_path_buf();
        match &entry {
            _ if choices.is_ignored(&file) || is_unfinished(path) => {}
            Ok(entry) => files.extend((!entry.file_type().is_dir()).then_some(file)),
            Err(error) => return Err(unreadable(path, error)),
        }
    }
    Ok(files)
}

fn has_tensors(path: &Path, chosen: Option<&Adapter>) -> Result<bool, String> {
    let Some(adapter) = Adapter::of(path, chosen) else { return Ok(false) };
    let ends_in =
        |ending: &&str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending));
    if shards::is_set(path, chosen) || (chosen.is_some() && adapter.is_text()) {
        return Ok(true);
    }
    if !adapter.is_text() || PROSE.iter().any(ends_in) {
        // A model beside the dumps is not one of them.
        return Ok(adapter.has_tensors() && (chosen.is_some() || !ends_in(&"onnx")));
    }
    let source = Source::open(path)?;
    let head = source.head(HEAD).map_err(|cause| source.unreadable(cause))?;
    Ok(printed::starts_with_array(&head))
}
