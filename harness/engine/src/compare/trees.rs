//! Pairs the files of two trees, and gives each pair to its adapter.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use twinsor_core::diagnostic::Diagnostic;
use twinsor_core::files::{check_below, is_same, is_unfinished};
use twinsor_core::outcome::{Outcome, Verdict};
use twinsor_core::text::{quoted, shown};
use twinsor_core::tolerance::Overrides;
use twinsor_dumps::{Adapter, Dump, open_file, shards, unreadable};
use walkdir::WalkDir;

use super::pairing::{self, FilePair};
use super::{AdapterSettings, Compared, FileResult, Side, image, lines, tensors};
use crate::project::{Paths, Pattern};

/// Two folders or two files, or a file of named tensors and a folder that holds them.
pub struct Trees<'a> {
    pub golden: PathBuf,
    pub current: PathBuf,
    pub paths: Paths,
    /// From the weakest to the strongest.
    pub overrides: Vec<&'a Overrides>,
    /// The folder of reports, and the one in it where the diff images go.
    pub images: Option<(PathBuf, PathBuf)>,
}

impl Trees<'_> {
    /// The paths that either side has. Two files have one, which is empty.
    pub fn files(&self) -> Result<Vec<PathBuf>, Diagnostic> {
        let [golden, current] = [&self.golden, &self.current]
            .map(|path| fs::metadata(path).map_err(|cause| Diagnostic::io("read", path, cause)));
        if is_same(&self.golden, &self.current) {
            let [golden, current] = [&self.golden, &self.current].map(|path| shown(path));
            return Err(Diagnostic::new(format!(
                "nothing was compared: {current} is {golden} itself"
            )));
        }
        match (golden?.is_dir(), current?.is_dir()) {
            (true, true) => {}
            (false, false) => return Ok(vec![PathBuf::new()]),
            _ if self.whole().has_tensors(&self.paths) => return Ok(vec![PathBuf::new()]),
            _ => {
                let message = format!(
                    "one of {} and {} is a folder, and the other is not",
                    shown(&self.golden),
                    shown(&self.current)
                );
                return Err(Diagnostic::new(message).help("compare two folders, or two files"));
            }
        }
        let mut files = BTreeSet::new();
        for root in [&self.golden, &self.current] {
            for entry in WalkDir::new(root).follow_links(true) {
                // What cannot be walked is listed, and fails when it is read.
                let path = match &entry {
                    Ok(entry) if entry.file_type().is_dir() || is_unfinished(entry.path()) => {
                        continue;
                    }
                    Ok(entry) => entry.path(),
                    Err(error) => error.path().unwrap_or(root),
                };
                files.extend(path.strip_prefix(root).map(Path::to_path_buf));
            }
        }
        Ok(files.into_iter().collect())
    }

    /// The pairs that some of those paths make.
    pub fn pairs(&self, files: &[PathBuf]) -> Vec<FilePair> {
        match files {
            [only] if only == Path::new("") => vec![self.whole()],
            _ => pairing::pair([&self.golden, &self.current], files, &self.paths),
        }
    }

    pub fn whole(&self) -> FilePair {
        FilePair::of([&self.golden, &self.current])
    }

    pub fn compare(&self, pair: &FilePair) -> FileResult {
        let [golden, current] = &pair.paths;
        let differs = |message| Outcome::new(Verdict::Different, message).into();
        let mut found = match [golden, current].map(|path| path.symlink_metadata().is_ok()) {
            [true, false] => differs(format!("missing: {} does not exist", shown(current))),
            [false, true] => differs(format!("extra: {} has no golden", shown(current))),
            _ => self
                .contents(pair)
                .unwrap_or_else(|cause| Outcome::new(Verdict::Error, cause).into()),
        };
        let outcome = &mut found.outcome;
        if outcome.failed && Pattern::taking(&self.paths.soft, pair.name()).is_some() {
            (outcome.verdict, outcome.failed) = (Verdict::Known, false);
            outcome.listed = Some("this path is soft, so it only warns".into());
        }
        outcome.case = pair.name().to_string_lossy().into();
        found
    }

    fn contents(&self, pair: &FilePair) -> Compared {
        if pair.has_tensors(&self.paths) {
            let [golden, current] = [0, 1].map(|side| self.dump(pair, side));
            let (golden, current) = (golden?, current?);
            let settings = AdapterSettings { overrides: &self.overrides, adapter: golden.adapter };
            return tensors::compare(golden, current, &settings);
        }
        let (name, [golden, current]) = (&pair.name().to_string_lossy(), &pair.paths);
        let [adapter, _] = pair.adapters(&self.paths);
        let adapter = adapter.ok_or_else(|| {
            format!("no adapter reads {name}; choose one with --adapter 'PATTERN=NAME', or leave it out with --ignore")
        })?;
        let settings = AdapterSettings { overrides: &self.overrides, adapter: adapter.name() };
        if settings.adapter == "bytes" {
            let open = |path| open_file(path, Some(&adapter));
            return tensors::compare(open(golden)?, open(current)?, &settings);
        }
        let (golden, current) = (Side::read(golden)?, Side::read(current)?);
        let is_exact = golden.bytes == current.bytes;
        let mut found = match settings.adapter {
            "png" => image::compare(&golden, &current, &settings, self.picture(name)?)?,
            _ => lines::compare([golden, current], &settings)?,
        };
        if found.outcome.verdict == Verdict::Different
            && settings.adapter == "text"
            && let [Ok(golden), Ok(current)] =
                pair.paths.each_ref().map(|path| open_file(path, Some(&adapter)))
            && is_printed_at_two_precisions(&golden, &current)
        {
            return tensors::compare(golden, current, &settings);
        }
        if !found.outcome.failed {
            found.outcome.verdict = if is_exact { Verdict::Exact } else { Verdict::Close };
        }
        Ok(found)
    }

    /// Where the diff of the image `name` goes.
    fn picture(&self, name: &str) -> Result<Option<PathBuf>, String> {
        let Some((reports, folder)) = &self.images else { return Ok(None) };
        let path = folder.join(format!("{name}.diff.png"));
        check_below(reports, &path).map(|()| Some(path)).map_err(|error| error.message)
    }

    /// One side of a pair of which at least one is known to hold tensors.
    fn dump(&self, pair: &FilePair, side: usize) -> Result<Dump, String> {
        let (path, other) = (&pair.paths[side], &pair.paths[1 - side]);
        if path.is_dir() {
            return self.paths.open(path);
        }
        let (chosen, adapters) = (pair.chosen(&self.paths), pair.adapters(&self.paths));
        let is_known = |own: &Adapter| own.name() != "bytes" || chosen[side].is_some();
        match (adapters[side].as_ref().filter(|own| is_known(own)), &adapters[1 - side]) {
            // Who names the same shard twice means only that.
            (Some(_), _) if pair.paths[0] == self.golden && shards::are_twins(path, other) => {
                open_file(path, chosen[side])
            }
            (Some(_), _) => shards::open(path, chosen[side]),
            (None, Some(raw @ Adapter::Raw(_))) if pair.paths[0] == self.golden => {
                open_file(path, Some(raw))
            }
            (None, _) => {
                let dump = shards::open(other, chosen[1 - side]).ok();
                let like = dump.as_ref().and_then(Dump::only).map_or("f32[2,3]".into(), |own| {
                    format!("{}{:?}", own.dtype, own.shape).replace(' ', "")
                });
                let name = path.file_name().unwrap_or_default().display();
                let flag = quoted(&format!("{name}={like}"));
                let cause = format!(
                    "it is in no known format of tensors; if it is raw, declare it, as in --adapter {flag}"
                );
                Err(unreadable(path, cause))
            }
        }
    }
}

/// Whether each array names a dtype of fewer than 32 bits on one side, and not the same on the other.
fn is_printed_at_two_precisions(golden: &Dump, current: &Dump) -> bool {
    let mut pairs = golden.tensors.values().zip(current.tensors.values());
    golden.tensors.keys().eq(current.tensors.keys())
        && pairs.all(|(a, b)| {
            a.dtype != b.dtype
                && [a, b].iter().any(|own| own.dtype.is_float() && own.dtype.size() < 4)
        })
}
