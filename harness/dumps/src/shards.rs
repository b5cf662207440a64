//! Files that are one dump together: those that an index lists, or that are numbered as in
//! `model-00001-of-00003.safetensors`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};

use twinsor_core::text::shown;

use crate::{Adapter, Choices, Dump, Source, open_file, unreadable};

const INDEX: &str = ".index.json";
const INDEXED: [&str; 4] = [".safetensors", ".bin", ".pt", ".pth"];

/// A file, or a set of shards.
pub struct Unit {
    /// That of a set is the one that it would have as one file.
    pub name: PathBuf,
    /// That of a set is its index, or else its first shard.
    pub file: PathBuf,
}

/// The name of a shard, in pieces.
struct Numbered<'a> {
    stem: &'a str,
    total: &'a str,
    ending: &'a str,
}

impl<'a> Numbered<'a> {
    fn of(path: &'a Path, chosen: Option<&Adapter>) -> Option<Self> {
        let (rest, ending) = path.file_name()?.to_str()?.rsplit_once('.')?;
        let (rest, total) = rest.rsplit_once("-of-")?;
        let (stem, own) = rest.rsplit_once('-')?;
        let [number, count] = [own, total].map(|digits| digits.parse::<u32>().ok());
        let is_numbered = (1..=count?).contains(&number?) && own.len() == 5;
        let has_names = |own: Adapter| ["safetensors", "torch", "gguf"].contains(&own.name());
        (is_numbered && has_names(Adapter::of(path, chosen)?)).then_some(Self {
            stem,
            total,
            ending,
        })
    }

    fn files(&self, beside: &Path) -> impl Iterator<Item = PathBuf> {
        let Self { stem, total, ending } = *self;
        let name = move |at: u32| format!("{stem}-{at:05}-of-{total}.{ending}");
        (1..=total.parse().unwrap_or(0)).map(move |at| beside.with_file_name(name(at)))
    }
}

/// The name of the whole that `path` is the index of.
fn indexed<'a>(path: &'a Path, chosen: Option<&Adapter>) -> Option<&'a str> {
    let whole = path.file_name()?.to_str()?.strip_suffix(INDEX)?;
    let is_index = INDEXED.iter().any(|ending| whole.ends_with(ending));
    (is_index && !matches!(chosen, Some(Adapter::Named(_)))).then_some(whole)
}

/// The file of each tensor.
fn read_index(path: &Path) -> Result<BTreeMap<String, PathBuf>, String> {
    let source = Source::open(path)?;
    let read = || {
        let root: serde_json::Value = serde_json::from_str(&twinsor_table::decode(&source.all()?)?)
            .map_err(|cause| format!("it is cut short, or not JSON: {cause}"))?;
        let map = root["weight_map"].as_object().ok_or("it has no `weight_map`")?;
        let place = |(name, file): (&String, &serde_json::Value)| {
            let is_below = |file: &&Path| {
                file.components()
                    .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
            };
            let file = file.as_str().map(Path::new).filter(is_below);
            let file = file.ok_or_else(|| format!("the shard of `{name}` is no file beside it"))?;
            Ok((name.clone(), path.with_file_name(file).components().collect()))
        };
        map.iter().map(place).collect::<Result<_, String>>()
    };
    read().map_err(|cause| source.unreadable(cause))
}

/// Whether `path` stands for a set of shards.
pub fn is_set(path: &Path, chosen: Option<&Adapter>) -> bool {
    indexed(path, chosen).is_some() || Numbered::of(path, chosen).is_some()
}

/// Whether both are the shard of that number, out of as many.
pub fn are_twins(a: &Path, b: &Path) -> bool {
    a.file_name() == b.file_name() && Numbered::of(a, None).is_some()
}

/// The files that `path` stands for, as far as they exist.
pub fn members(path: &Path, chosen: Option<&Adapter>) -> Vec<PathBuf> {
    let mut files = BTreeSet::from([path.to_path_buf()]);
    if indexed(path, chosen).is_some() {
        files.extend(read_index(path).unwrap_or_default().into_values());
    } else if let Some(numbered) = Numbered::of(path, chosen) {
        files.extend(numbered.files(path).take_while(|file| file.exists()));
    }
    files.into_iter().collect()
}

/// Puts together the shards among `files`, which are paths from `root`.
pub fn units(root: &Path, files: &[PathBuf], choices: &impl Choices) -> Vec<Unit> {
    let mut names: HashSet<_> = files.iter().cloned().collect();
    let (mut taken, mut units) = (HashSet::new(), Vec::new());
    let (indices, others): (Vec<_>, Vec<_>) =
        files.iter().partition(|file| indexed(file, choices.adapter(file)).is_some());
    for file in indices.into_iter().chain(others) {
        let (path, chosen) = (root.join(file), choices.adapter(file));
        if taken.contains(&path) {
            continue;
        }
        let numbered =
            || Numbered::of(&path, chosen).map(|own| format!("{}.{}", own.stem, own.ending));
        let whole = indexed(file, chosen).map(String::from).or_else(numbered);
        let Some(name) = whole.map(|whole| file.with_file_name(whole)) else {
            units.push(Unit { name: file.clone(), file: file.clone() });
            continue;
        };
        let members = members(&path, chosen);
        let is_free = members.contains(&root.join(&name)) || names.insert(name.clone());
        units.push(Unit { name: if is_free { name } else { file.clone() }, file: file.clone() });
        taken.extend(members);
    }
    units.sort_by(|a, b| a.name.cmp(&b.name));
    units
}

/// All of the set that `path` stands for, or else that file.
pub fn open(path: &Path, chosen: Option<&Adapter>) -> Result<Dump, String> {
    if indexed(path, chosen).is_some() {
        let index = read_index(path)?;
        let dump = merged(path, BTreeSet::from_iter(index.values().cloned()), None)?;
        let lost = index.iter().find(|(name, _)| !dump.tensors.contains_key(*name));
        return match lost {
            Some((name, file)) => {
                Err(unreadable(path, format!("it lists `{name}`, which {} lacks", shown(file))))
            }
            None => Ok(dump),
        };
    }
    match Numbered::of(path, chosen) {
        Some(numbered) => merged(path, numbered.files(path), chosen),
        None => open_file(path, chosen),
    }
}

fn merged(
    path: &Path,
    files: impl IntoIterator<Item = PathBuf>,
    chosen: Option<&Adapter>,
) -> Result<Dump, String> {
    let mut all = Dump { adapter: "safetensors", ..Dump::default() };
    for file in files {
        if !file.exists() {
            return Err(unreadable(path, format!("its shard {} is missing", shown(&file))));
        }
        let shard = open_file(&file, chosen)?;
        if shard.tensors.contains_key("") {
            return Err(unreadable(&file, "it is a shard, but not a file of named tensors"));
        }
        for (name, entry) in shard.tensors {
            if let Some(old) = all.tensors.insert(name.clone(), entry) {
                return Err(unreadable(
                    &file,
                    format!("`{name}` is also in {}", shown(old.file())),
                ));
            }
        }
        all.values.extend(shard.values);
        all.adapter = shard.adapter;
    }
    Ok(all)
}
