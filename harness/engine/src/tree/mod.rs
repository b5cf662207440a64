//! The golden and current trees: one safetensors file for each case, at the path of its id.

mod ownership;

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::path::Path;

use serde_json::json;
use twinsor_core::answer::{Cause, Reply, Tensors};
use twinsor_core::arrays::{TensorFile, safetensors};
use twinsor_core::diagnostic::{Diagnostic, Result};
use twinsor_core::files::{Staged, check_below, remove, write_atomically};
use twinsor_core::golden::{CURRENT_FORMAT, RECORD_KEY};
use twinsor_core::program::Program;
use walkdir::WalkDir;

use self::ownership::is_removable;
pub(crate) use self::ownership::{check_replaceable, path};

pub(crate) enum Answered<'a> {
    Reply(&'a Program, &'a Reply),
    OnDisk(&'a TensorFile),
}

/// Writes what a runner answered, or removes an earlier answer if there is none now.
pub(crate) fn write_current(tree: &Path, id: &str, answered: Option<Answered>) -> Result<()> {
    let path = path(tree, id);
    check_below(tree.parent().unwrap_or(tree), &path)?;
    let mut record = json!({ "format": CURRENT_FORMAT, "case": id });
    let tensors = match answered {
        Some(Answered::OnDisk(tensors)) => {
            check_replaceable(&path)?;
            let write = |file: &mut _| tensors.write(file, (RECORD_KEY, record.to_string()));
            return Staged::filled_by(&path, write)?.replace();
        }
        Some(Answered::Reply(program, Ok(answer))) => {
            let is_asked = |name: &String| program.compared().any(|own| own == name);
            answer.outputs.iter().filter(|(name, _)| is_asked(name)).collect()
        }
        Some(Answered::Reply(_, Err(fault))) if fault.cause == Cause::Rejected => {
            record["rejected"] = json!(fault.message);
            Vec::new()
        }
        _ => return check_replaceable(&path).and_then(|()| remove(&path)),
    };
    let bytes = safetensors::write(tensors, (RECORD_KEY, record.to_string()));
    let bytes = bytes.map_err(|cause| Diagnostic::io("write", &path, cause))?;
    if renew(&path, &bytes) == Some(true) {
        return Ok(());
    }
    check_replaceable(&path)?;
    write_atomically(&path, &bytes)
}

/// Gives the file the present time if it holds `bytes` already, which costs a tenth of replacing it.
fn renew(path: &Path, bytes: &[u8]) -> Option<bool> {
    use rustix::fs::{Mode, OFlags, Timespec, Timestamps, UTIME_NOW};
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut file = fs::File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let mut old = vec![0; bytes.len() + 1];
    let length = file.read(&mut old).ok()?;
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    let times = Timestamps { last_access: now, last_modification: now };
    Some(old[..length] == *bytes && rustix::fs::futimens(&file, &times).is_ok())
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

/// Removes the files of cases that no longer exist. Files that we did not write stay, and so do
/// the folders `spared`.
pub(crate) fn prune<'a>(tree: &Path, ids: impl Iterator<Item = &'a str>, spared: &[String]) {
    let live: HashSet<_> = ids.map(|id| path(tree, id).into_os_string()).collect();
    let spared: Vec<_> = spared.iter().map(|folder| tree.join(folder)).collect();
    let tops = fs::read_dir(tree).into_iter().flatten().flatten().map(|top| top.path());
    let walk = |top| WalkDir::new(top).follow_root_links(false).contents_first(true);
    for entry in tops.filter(|top| !spared.contains(top)).flat_map(walk).flatten() {
        let file = entry.path();
        // What cannot be removed only takes up room.
        if entry.file_type().is_file()
            && !live.contains(file.as_os_str())
            && is_removable(file)
            && fs::remove_file(file).is_ok()
        {
            let mut folders = file.ancestors().skip(1).take_while(|folder| *folder != tree);
            let _ = folders.try_for_each(fs::remove_dir);
        }
    }
}
