//! The golden and current trees: one safetensors file for each case, at the path of its id.

mod golden;
mod imports;
mod oracle;

use std::collections::HashSet;
use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub use golden::{Golden, Order};
pub use oracle::{Goldens, Oracle, Prepared};
use serde_json::json;
use walkdir::WalkDir;

use crate::arrays::safetensors;
use crate::doc::{Diagnostic, Result};
use crate::run::{Cause, Program, Reply, Tensors};

/// The key of our record in a file's metadata.
pub const RECORD_KEY: &str = "twinsor";

/// The version of the files of both trees.
const FORMAT: u32 = 1;

pub fn path(tree: &Path, id: &str) -> PathBuf {
    tree.join(format!("{id}.safetensors"))
}

/// Writes what a runner answered, or removes an earlier answer if there is none now.
pub fn write_current(tree: &Path, id: &str, answered: Option<(&Program, &Reply)>) -> Result<()> {
    let path = path(tree, id);
    let bytes = match answered {
        Some((program, Ok(answer))) => {
            let asked = answer
                .outputs
                .iter()
                .filter(|(name, _)| program.compared().any(|own| own == *name));
            safetensors::write(
                asked,
                (RECORD_KEY, json!({ "format": FORMAT, "case": id }).to_string()),
            )
        }
        Some((_, Err(fault))) if fault.cause == Cause::Rejected => safetensors::write(
            [],
            (
                RECORD_KEY,
                json!({ "format": FORMAT, "case": id, "rejected": fault.message }).to_string(),
            ),
        ),
        _ => {
            return match fs::remove_file(&path) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                    Err(Diagnostic::io("remove", &path, cause))
                }
                _ => Ok(()),
            };
        }
    };
    write_atomically(&path, &bytes.map_err(|cause| Diagnostic::io("write", &path, cause))?)
}

/// What each runner answered when it last ran the case `id`, unless the golden is newer.
pub fn stored_answers(current: &Path, golden: &Path, id: &str) -> Vec<(String, Tensors)> {
    let written = |tree: &Path| fs::metadata(path(tree, id)).and_then(|file| file.modified()).ok();
    let read = |tree: fs::DirEntry| {
        let bytes = fs::read(path(&tree.path(), id))
            .ok()
            .filter(|_| written(&tree.path()) >= written(golden))?;
        let arrays = safetensors::read(&bytes).ok()?.arrays.into_iter();
        Some((
            tree.file_name().to_string_lossy().into_owned(),
            arrays.map(|(name, array)| (name, array.tensor)).collect(),
        ))
    };
    let mut answers: Vec<(String, _)> =
        fs::read_dir(current).into_iter().flatten().flatten().filter_map(read).collect();
    answers.sort_by(|a, b| a.0.cmp(&b.0));
    answers
}

/// A reader sees the old file or the new one, never a part.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        // A file keeps its mode. A link is replaced, not written through.
        let old = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file);
        let folder = path.parent().unwrap_or(Path::new("."));
        if old.is_none() {
            fs::create_dir_all(folder)?;
        }
        let mode = old.map_or(fs::Permissions::from_mode(0o666), |old| old.permissions());
        let mut file =
            tempfile::Builder::new().prefix(".twinsor-").permissions(mode).tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|cause| Diagnostic::io("write", path, cause))
}

/// Removes the files of cases that no longer exist. Files that we did not write stay, and so do
/// the folders `spared`.
pub fn prune<'a>(tree: &Path, ids: impl Iterator<Item = &'a str>, spared: &[String]) {
    let live: HashSet<_> = ids.map(|id| path(tree, id)).collect();
    let spared: Vec<_> = spared.iter().map(|folder| tree.join(folder)).collect();
    let tops = fs::read_dir(tree).into_iter().flatten().flatten().map(|top| top.path());
    let walk = |top| WalkDir::new(top).follow_root_links(false).contents_first(true);
    for entry in tops.filter(|top| !spared.contains(top)).flat_map(walk).flatten() {
        // What cannot be removed only takes up room.
        if entry.file_type().is_dir() {
            let _ = fs::remove_dir(entry.path());
        } else if !live.contains(entry.path())
            && entry.file_type().is_file()
            && is_ours(entry.path())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn is_ours(path: &Path) -> bool {
    let mark = format!("{{\"__metadata__\":{{\"{RECORD_KEY}\":");
    let mut start = vec![0; size_of::<u64>() + mark.len()];
    path.extension().is_some_and(|extension| extension == "safetensors")
        && fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start.ends_with(mark.as_bytes())
}
