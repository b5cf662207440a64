//! Finds the case files, and the cases that the command line asks for.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use twinsor_core::case::Case;
use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Span};
use twinsor_core::document::{self};
use twinsor_core::text::{matches, quoted, shown};
use walkdir::WalkDir;

use super::Sweeps;
use super::file::File;

/// Endings that suggest a case file, but that are not read.
const NEAR_MISSES: [&str; 7] =
    [".yaml", ".yml", ".tml", ".jsonc", ".json5", ".toml.txt", ".json.txt"];

/// The folder of cases that run only when they are asked for, and the start of their ids.
pub const BENCHES: &str = "benches";

/// Where a project keeps its case files.
pub struct Folders {
    cases: PathBuf,
    benches: PathBuf,
    /// The shipped suite, whose ids are those that it would have in `cases`.
    suite: Option<PathBuf>,
}

impl Folders {
    pub fn new(cases: &Path, benches: &Path) -> Self {
        let [cases, benches] =
            [cases, benches].map(|folder| folder.canonicalize().unwrap_or(folder.into()));
        Self { cases, benches, suite: None }
    }

    pub fn with_suite(self, suite: Option<PathBuf>) -> Self {
        Self { suite, ..self }
    }

    /// The folders of a run of everything.
    fn whole(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.cases].into_iter().chain(&self.suite)
    }

    /// Whether the folder `target` holds all of the project's cases.
    fn is_all(&self, target: &str) -> bool {
        Path::new(target).canonicalize().is_ok_and(|folder| self.cases.starts_with(folder))
    }

    /// The path that the ids in `file` start with. It was found at or below `start`.
    fn id_path(&self, file: &Path, start: &Path) -> PathBuf {
        let below = |folder: &Path, prefix: &str| {
            file.strip_prefix(folder).ok().map(|rest| Path::new(prefix).join(rest))
        };
        (self.whole().find_map(|folder| below(folder, "")))
            .or_else(|| below(&self.benches, BENCHES))
            .or_else(|| below(start.parent().unwrap_or(start), "external"))
            .unwrap_or(file.into())
    }
}

/// Which cases to load. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Case files, folders, or parts of ids.
    pub targets: Vec<String>,
    pub ops: Vec<String>,
    pub tags: Vec<String>,
    /// Parts of the ids to leave out.
    pub excluded: Vec<String>,
}

enum Target<'a> {
    /// The cases in these files; with `FILE#ID`, only one.
    Files(Vec<PathBuf>, Option<&'a str>),
    Part(&'a str),
}

impl Selection {
    pub fn of(target: &str) -> Self {
        Self { targets: vec![target.into()], ..Self::default() }
    }

    pub fn is_everything(&self) -> bool {
        [&self.targets, &self.ops, &self.tags, &self.excluded].iter().all(|list| list.is_empty())
    }

    /// As they were typed.
    pub fn arguments(&self) -> String {
        let Self { targets, ops, tags, excluded } = self;
        let lists = [("", targets), ("--op ", ops), ("--tag ", tags), ("--exclude ", excluded)];
        let words = lists.into_iter().flat_map(|(flag, values)| {
            values.iter().map(move |value| format!("{flag}{}", quoted(value)))
        });
        words.collect::<Vec<_>>().join(" ")
    }

    /// Names each `--op` and `--tag` that none of `cases`, which it chose, stands for.
    pub fn check_reach(&self, cases: &[Case], to: &mut Diagnostics) {
        let calls = |typed: &&String| {
            let op = twinsor_core::aten::op_name(typed).unwrap_or(typed);
            cases.iter().flat_map(|case| &case.steps).any(|step| step.op == op)
        };
        for op in self.ops.iter().filter(|op| !calls(op)) {
            let error = Diagnostic::new(format!("no selected case calls `{op}`"));
            to.push(
                error.help(format!("leave out that --op, or write a case: `twinsor new {op}`")),
            );
        }
        for tag in self.tags.iter().filter(|tag| cases.iter().all(|one| !one.tags.contains(tag))) {
            to.push(Diagnostic::new(format!("no selected case has the tag `{tag}`")));
        }
    }

    /// Names each `--exclude` that would leave out none of `cases`. More is then run, and not less.
    pub fn check_exclusions(&self, cases: &[Case], to: &mut Diagnostics) {
        let is_idle = |part: &&String| {
            !Path::new(part).exists() && cases.iter().all(|case| !has_part(&case.id, part))
        };
        for part in self.excluded.iter().filter(is_idle) {
            to.push(Diagnostic::new(format!("--exclude `{part}` matches no case")).warning());
        }
    }
}

/// The selected cases, in the order of their files.
pub fn load(
    folders: &Folders,
    sweeps: &Sweeps,
    selection: &Selection,
    to: &mut Diagnostics,
) -> Vec<Case> {
    let mut files = IndexMap::new();
    let targets: Vec<_> =
        selection.targets.iter().map(|text| target(text, folders, &mut files, to)).collect();
    if targets.is_empty() || targets.iter().any(|target| matches!(target, Target::Part(_))) {
        files.extend(folders.whole().flat_map(|folder| case_files(folder, folders, to)));
    }
    let is_of_a_bench = |part: &str| part.split_once('/').is_some_and(|(top, _)| top == BENCHES);
    if targets.iter().any(|target| matches!(target, Target::Part(part) if is_of_a_bench(part))) {
        files.extend(case_files(&folders.benches, folders, to));
    }
    let expand = |is_read: &dyn Fn(&String) -> bool, to: &mut Diagnostics| {
        expand(
            files.iter().filter(|(_, stem)| is_read(stem)),
            &targets,
            folders,
            sweeps,
            selection,
            to,
        )
    };
    // Whole ids, as a failure's rerun has them, need only their own files.
    let whole = || {
        let ids = &selection.targets;
        let is_own = |stem: &String| ids.iter().any(|id| Path::new(id).starts_with(stem));
        let mut own = Diagnostics::default();
        let (cases, hits) = expand(&is_own, &mut own);
        let is_each = ids.iter().zip(&hits).all(|(id, hits)| hits.contains(id));
        (is_each && !own.has_errors()).then_some((cases, hits))
    };
    let is_by_id = !targets.is_empty() && targets.iter().all(|one| matches!(one, Target::Part(_)));
    let (mut cases, hits) = is_by_id.then(whole).flatten().unwrap_or_else(|| expand(&|_| true, to));
    let mut chosen = std::collections::HashSet::new();
    for ((text, target), hits) in selection.targets.iter().zip(&targets).zip(&hits) {
        match target {
            // A whole id means that case alone, even if it is the start of other ids.
            Target::Part(part) if hits.iter().any(|id| id == part) => drop(chosen.insert(*part)),
            _ if hits.is_empty() && !to.has_errors() => {
                let stems = files
                    .values()
                    .flat_map(|stem| [stem.as_str(), stem.rsplit('/').next().unwrap_or(stem)]);
                let near = twinsor_core::diagnostic::closest(text, stems)
                    .map(|stem| format!("did you mean `{stem}`?"));
                let error = Diagnostic::new(format!(
                    "no case matches `{text}`, as a path or as part of an id"
                ));
                to.push(error.help(near.unwrap_or("`twinsor list` shows the ids".into())));
            }
            _ => chosen.extend(hits.iter().map(String::as_str)),
        }
    }
    cases.retain(|case| targets.is_empty() || chosen.contains(case.id.as_str()));
    filter(&mut cases, selection, to);
    for case in cases.iter_mut().filter(|case| case.is_dormant) {
        let mut asked = selection.targets.iter().zip(&targets).zip(&hits);
        let is_named = asked.any(|((text, target), hits)| match target {
            Target::Part(part) => case.id.starts_with(part),
            Target::Files(..) => hits.contains(&case.id) && !folders.is_all(text),
        });
        case.is_dormant = !is_named && selection.tags.is_empty();
    }
    cases
}

/// The cases of `files` that some target hits, and the ids that each target hits.
fn expand<'a>(
    files: impl Iterator<Item = (&'a PathBuf, &'a String)>,
    targets: &[Target],
    folders: &Folders,
    sweeps: &Sweeps,
    selection: &Selection,
    to: &mut Diagnostics,
) -> (Vec<Case>, Vec<Vec<String>>) {
    let mut places = HashMap::new();
    let mut cases = Vec::new();
    let mut hits: Vec<Vec<String>> = vec![Vec::new(); targets.len()];
    let excluded: Vec<_> =
        selection.excluded.iter().filter_map(|part| Path::new(part).canonicalize().ok()).collect();
    for (path, stem) in files {
        let is_excluded = excluded.iter().any(|at| path.starts_with(at));
        let has_file =
            |target: &Target| matches!(target, Target::Files(paths, _) if paths.contains(path));
        let has_file: Vec<_> = targets.iter().map(has_file).collect();
        let Some(root) = document::read(path, to) else { continue };
        let visit = |id: &str, span: &Span, to: &mut Diagnostics| {
            check_unique(id, span, &mut places, to);
            let mut is_wanted = targets.is_empty();
            for ((target, hits), has_file) in targets.iter().zip(&mut hits).zip(&has_file) {
                let is_hit = match target {
                    Target::Files(_, only) => *has_file && only.is_none_or(|only| only == id),
                    Target::Part(part) => has_part(id, part),
                };
                hits.extend(is_hit.then(|| id.to_string()));
                is_wanted |= is_hit;
            }
            is_wanted && !is_excluded && !selection.excluded.iter().any(|part| has_part(id, part))
        };
        for mut case in (File { root: &root, path, stem, sweeps }).cases(visit, to) {
            if !path.starts_with(&folders.cases) && !path.starts_with(&folders.benches) {
                // The id depends on the file or folder that was named, so that is named again.
                let depth = stem.matches('/').count().saturating_sub(1);
                let named = path.ancestors().nth(depth).unwrap_or(path);
                case.selector = format!("{}#{}", shown(named), case.id);
            }
            cases.push(case);
        }
    }
    (cases, hits)
}

/// The cases of a file that is given as text.
pub fn parse(name: &str, text: String, sweeps: &Sweeps, to: &mut Diagnostics) -> Vec<Case> {
    let Some(root) = document::parse_toml(name, text, to) else { return Vec::new() };
    File { root: &root, path: Path::new(name), stem: name.trim_end_matches(".toml"), sweeps }
        .cases(|_, _, _| true, to)
}

fn has_part(id: &str, part: &str) -> bool {
    if part.contains('*') { matches(&format!("*{part}*"), id) } else { id.contains(part) }
}

pub fn custom_ops(cases: &[Case]) -> indexmap::IndexSet<&str> {
    let steps = cases.iter().flat_map(|case| &case.steps);
    steps.map(|step| step.op.as_str()).filter(|op| op.contains("::")).collect()
}

fn filter(cases: &mut Vec<Case>, selection: &Selection, to: &mut Diagnostics) {
    let custom = custom_ops(cases);
    // A file with an error gives no cases.
    let has_errors = to.has_errors();
    let op = |typed: &String| {
        let whole = custom.iter().find(|op| op.ends_with(&format!("::{typed}")));
        to.keep(twinsor_core::aten::op_name(typed).map_err(|help| {
            let help = whole.map_or(help, |op| format!("did you mean `{op}`?"));
            Diagnostic::new(format!("unknown op `{typed}`")).help(help)
        }))
    };
    let ops: Vec<_> = selection.ops.iter().filter_map(op).collect();
    for op in ops.iter().filter(|op| !custom.contains(*op) && op.contains("::") && !has_errors) {
        let error = Diagnostic::new(format!("no case runs the custom op `{op}`"));
        to.push(error.help(twinsor_core::diagnostic::suggest(op, custom.iter().copied())));
    }
    let known: indexmap::IndexSet<_> =
        cases.iter().flat_map(|case| &case.tags).map(String::as_str).collect();
    for tag in selection.tags.iter().filter(|tag| !known.contains(tag.as_str())) {
        to.push(
            Diagnostic::new(format!("no case has the tag `{tag}`"))
                .help(twinsor_core::diagnostic::suggest(tag, known.iter().copied())),
        );
    }
    cases.retain(|case| {
        (ops.is_empty() || case.steps.iter().any(|step| ops.contains(&step.op.as_str())))
            && (selection.tags.is_empty()
                || case.tags.iter().any(|tag| selection.tags.contains(tag)))
    });
}

fn target<'a>(
    text: &'a str,
    folders: &Folders,
    files: &mut IndexMap<PathBuf, String>,
    to: &mut Diagnostics,
) -> Target<'a> {
    let (path, only) = match text.rsplit_once('#') {
        Some((path, id)) if !Path::new(text).exists() => (path, Some(id)),
        _ => (text, None),
    };
    let is_file_name = has_ending(Path::new(path), &[".toml", ".json"]);
    let inside = || folders.cases.join(path).canonicalize().ok().filter(|_| is_file_name);
    let found = Path::new(path)
        .canonicalize()
        .ok()
        .or_else(inside)
        .map(|path| case_files(&path, folders, to));
    match found.filter(|found| !found.is_empty()) {
        Some(found) => {
            files.extend(found.iter().cloned());
            Target::Files(found.into_iter().map(|(path, _)| path).collect(), only)
        }
        None => Target::Part(text),
    }
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}

/// The case files at or below `start`, each with the start of its ids.
fn case_files(start: &Path, folders: &Folders, to: &mut Diagnostics) -> Vec<(PathBuf, String)> {
    let mut files = Vec::new();
    if !start.exists() {
        return files;
    }
    let is_visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    for entry in WalkDir::new(start)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_visible)
    {
        match entry {
            // Editors leave dangling links as locks.
            Err(error)
                if error
                    .path()
                    .and_then(Path::file_name)
                    .is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) => {}
            Err(error) => to.push(Diagnostic::io("read", error.path().unwrap_or(start), &error)),
            Ok(entry) if !entry.file_type().is_file() => {}
            Ok(entry) if has_ending(entry.path(), &[".toml", ".json"]) => {
                let segments: Vec<_> = folders
                    .id_path(entry.path(), start)
                    .with_extension("")
                    .iter()
                    .map(|part| twinsor_core::case::escape(&part.to_string_lossy()))
                    .collect();
                files.push((entry.into_path(), segments.join("/")));
            }
            Ok(entry) if has_ending(entry.path(), &NEAR_MISSES) => {
                let warning = Diagnostic::new(format!("{} is not read", shown(entry.path())));
                to.push(warning.help("case files end in .toml or .json").warning());
            }
            Ok(_) => {}
        }
    }
    files
}

/// Ids name files, so they must differ by more than letter case.
fn check_unique(id: &str, span: &Span, places: &mut HashMap<String, Span>, to: &mut Diagnostics) {
    if let Some(earlier) = places.insert(id.to_lowercase(), span.clone()) {
        let error = if earlier.to_string() == span.to_string() {
            span.error("two points of this case's matrix have the same id")
                .help(format!("remove the repeated value in `{id}`"))
        } else {
            span.error(format!(
                "this case has the same id as the one at {earlier}, letter case aside"
            ))
            .help("rename one of them")
        };
        to.push(error);
    }
}
