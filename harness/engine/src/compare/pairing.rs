//! Which file of one tree goes with which of the other.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use twinsor_dumps::{Adapter, Choices, known_stem, shards, stem};

use crate::project::Paths;

/// A golden and a current file, of which one may not exist.
pub struct FilePair {
    /// What results and patterns call each. The golden's is the pair's own.
    pub names: [PathBuf; 2],
    pub paths: [PathBuf; 2],
}

impl FilePair {
    /// Two files, or a file and a folder, that the user has named.
    pub fn of(paths: [&Path; 2]) -> Self {
        let names = paths.map(|path| path.file_name().unwrap_or(path.as_os_str()).into());
        Self { names, paths: paths.map(Path::to_path_buf) }
    }

    pub fn name(&self) -> &Path {
        &self.names[0]
    }

    /// What the user has chosen for each side.
    pub fn chosen<'a>(&self, choices: &'a Paths) -> [Option<&'a Adapter>; 2] {
        let [golden, current] = &self.paths;
        let own = |side: usize| {
            let name = &self.names[side];
            choices.adapter(&name.with_file_name(self.paths[side].file_name().unwrap_or_default()))
        };
        [own(0), own(1).or(own(0).filter(|_| golden.extension() == current.extension()))]
    }

    pub fn adapters(&self, choices: &Paths) -> [Option<Adapter>; 2] {
        let chosen = self.chosen(choices);
        [0, 1].map(|side| match shards::is_set(&self.paths[side], chosen[side]) {
            true => Some(Adapter::Named("safetensors")),
            false => Adapter::of(&self.paths[side], chosen[side]),
        })
    }

    pub fn has_tensors(&self, choices: &Paths) -> bool {
        self.adapters(choices).iter().flatten().any(Adapter::has_tensors)
    }

    /// Every file that it stands for, beside one of the other side's.
    pub fn members(&self, choices: &Paths) -> Vec<[PathBuf; 2]> {
        let chosen = self.chosen(choices);
        let all = [0, 1].map(|side| shards::members(&self.paths[side], chosen[side]));
        let pair = |at: usize| all.each_ref().map(|own| own[at % own.len()].clone());
        (0..all[0].len().max(all[1].len())).map(pair).collect()
    }
}

/// Pairs `files` by their names, and then tensors by their names less the endings. A set of shards
/// counts as one file.
pub fn pair(roots: [&Path; 2], files: &[PathBuf], choices: &Paths) -> Vec<FilePair> {
    let mut left = roots.map(|root| {
        let own = files.iter().filter(|file| root.join(file).symlink_metadata().is_ok());
        let units = shards::units(root, &Vec::from_iter(own.cloned()), choices).into_iter();
        Vec::from_iter(units.map(|unit| (unit.name, root.join(unit.file))))
    });
    let mut pairs = Vec::new();
    for key in [Path::to_path_buf, known_stem, stem] {
        let mut alike = BTreeMap::<_, [Vec<_>; 2]>::new();
        for (side, units) in std::mem::take(&mut left).into_iter().enumerate() {
            units
                .into_iter()
                .for_each(|unit| alike.entry(key(&unit.0)).or_default()[side].push(unit));
        }
        for sides in alike.into_values() {
            if let [[golden], [current]] = sides.each_ref().map(Vec::as_slice) {
                let (names, paths) = ([&golden.0, &current.0], [&golden.1, &current.1]);
                let pair =
                    FilePair { names: names.map(Clone::clone), paths: paths.map(Clone::clone) };
                if names[0] == names[1] || pair.has_tensors(choices) {
                    pairs.push(pair);
                    continue;
                }
            }
            left.iter_mut().zip(sides).for_each(|(left, own)| left.extend(own));
        }
    }
    for (side, units) in left.into_iter().enumerate() {
        pairs.extend(units.into_iter().map(|(name, path)| {
            let mut paths = roots.map(|root| root.join(&name));
            paths[side] = path;
            FilePair { names: [name.clone(), name], paths }
        }));
    }
    pairs.sort_by(|a, b| a.name().cmp(b.name()));
    pairs
}
