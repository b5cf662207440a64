//! From the options of `compare` to the record of its run.

use std::path::{Path, PathBuf};

use twinsor_core::case::escape;
use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Notify, suggest};
use twinsor_core::outcome::Outcome;
use twinsor_core::text::{quoted, shown};
use twinsor_core::tolerance::{Overrides, Settings};
use twinsor_report::{Anonymiser, Collector, Matched, RunRecord};

use super::commands::TreeStamps;
use super::pairing::FilePair;
use super::{FileResult, Trees};
use crate::parallel::{default_jobs, in_order};
use crate::project::{Pair, Paths, Pattern, Project};
use crate::publish::{Publisher, ReportOptions};
use crate::session::tolerance_flags;

pub struct CompareOptions {
    /// Without `current`, the name of a pair in twinsor.toml; without both, every pair is meant.
    pub golden: Option<PathBuf>,
    pub current: Option<PathBuf>,
    pub paths: Paths,
    pub tolerance: Settings,
    /// Whether the goldens must do as they are.
    pub frozen: bool,
    pub reports: ReportOptions,
}

/// `each` sees the outcome of one file after another.
pub fn compare_pairs(
    options: &CompareOptions,
    notify: Notify,
    mut each: impl FnMut(&Outcome) + Send,
) -> Result<(Publisher, RunRecord), Diagnostics> {
    let mut errors = Diagnostics::default();
    let project = Project::nearest(&mut errors);
    errors.finish(notify)?;
    let command_line = Overrides::command_line(options.tolerance.clone());
    let (pairs, flags) = (chosen(options, &project)?, flags(options));
    let anonymiser = Anonymiser::new(&project.root);
    let mut publisher = Publisher::open(&options.reports, &project, notify)?;
    for (_, pair) in &pairs {
        publisher.avoid(&pair.golden);
        publisher.avoid(&pair.current);
    }
    publisher.check_diffs()?;
    publisher.discard()?;
    let (mut collector, mut ignored, mut soft) = (Collector::default(), Vec::new(), Vec::new());
    for (name, pair) in &pairs {
        let which = match name.as_str() {
            "" => {
                [&pair.golden, &pair.current].map(|path| argument(anonymiser.path(path))).join(" ")
            }
            name => quoted(name),
        };
        let id = |file: &str| [name.as_str(), file].join("/").trim_matches('/').to_string();
        let mut has_result = false;
        let mut emit = |FileResult { outcome, detail, is_empty }: FileResult| {
            has_result |= outcome.failed || (outcome.verdict.is_identical() && !is_empty);
            let case = id(&outcome.case);
            let rerun =
                if outcome.failed { format!("compare {which}{flags}") } else { String::new() };
            let outcome = Outcome { case, rerun, ..outcome };
            each(&outcome);
            collector.add(outcome, detail);
        };
        let made = match TreeStamps::by_commands(pair, options.frozen, &project.root) {
            Ok(made) => made,
            Err(failure) => {
                emit((*failure).into());
                continue;
            }
        };
        let trees = Trees {
            golden: pair.golden.clone(),
            current: pair.current.clone(),
            paths: project.config.compare.and(&pair.paths).and(&options.paths),
            overrides: vec![&project.config.tolerance, &pair.tolerance, &command_line],
            images: publisher
                .diffs()
                .map(|folder| (publisher.folder.0.clone(), folder.join(escape(name)))),
        };
        let mut files = trees.files()?;
        let Paths { ignore, soft: lenient, .. } = &trees.paths;
        note(ignore, files.iter().map(PathBuf::as_path), id, &mut ignored);
        files.retain(|file| Pattern::taking(ignore, file).is_none());
        let files = trees.pairs(&files);
        note(lenient, files.iter().map(FilePair::name), id, &mut soft);
        let compare = |_: &mut (), pair: &FilePair| {
            let members = pair.members(&trees.paths).into_iter();
            let vouch = |found, sides| made.vouch(sides, found);
            Ok::<_, Diagnostic>(members.fold(trees.compare(pair), vouch))
        };
        in_order(vec![(); default_jobs()], &files, compare, &mut emit)?;
        if !has_result {
            let why = if files.is_empty() {
                "no files are left"
            } else {
                "each file is empty, or soft and wrong,"
            };
            let [golden, current] = [&trees.golden, &trees.current].map(|root| shown(root));
            let message = format!("nothing was compared: {why} in {golden} and {current}");
            return Err(Diagnostic::new(message).into());
        }
    }
    let mut record = collector.finish();
    let name = options.golden.as_deref().filter(|_| options.current.is_none());
    record.summary.selection = name.map(shown).unwrap_or_default();
    (record.summary.ignored, record.summary.soft) = (ignored, soft);
    anonymiser.apply(&mut record.summary);
    Ok((publisher, record))
}

/// Adds `patterns` to those of earlier pairs, each with the `files` that it takes.
fn note<'a>(
    patterns: &[Pattern],
    files: impl Iterator<Item = &'a Path>,
    id: impl Fn(&str) -> String,
    to: &mut Vec<Matched>,
) {
    let place = |Pattern { text, source, .. }: &Pattern| {
        let known = to.iter().position(|old| (&old.pattern, &old.source) == (text, source));
        known.unwrap_or_else(|| {
            to.push(Matched { pattern: text.clone(), source: source.clone(), files: Vec::new() });
            to.len() - 1
        })
    };
    let places: Vec<_> = patterns.iter().map(place).collect();
    for file in files {
        if let Some(at) = Pattern::taking(patterns, file) {
            to[places[at]].files.push(id(&file.to_string_lossy()));
        }
    }
}

/// The flags that bear on the verdicts.
pub(super) fn flags(CompareOptions { paths, tolerance, frozen, .. }: &CompareOptions) -> String {
    let adapters: Vec<_> =
        paths.adapters.iter().map(|(pattern, name)| format!("{}={name}", pattern.text)).collect();
    let pixels = Vec::from_iter(tolerance.pixels.map(|share| share.to_string()));
    let [ignore, soft] =
        [&paths.ignore, &paths.soft].map(|all| all.iter().map(|one| one.text.clone()).collect());
    let lists = [("ignore", &ignore), ("soft", &soft), ("adapter", &adapters), ("pixels", &pixels)];
    let flags = lists.into_iter().flat_map(|(flag, values)| {
        values.iter().map(move |value| format!(" --{flag}={}", quoted(value)))
    });
    flags.collect::<String>() + &tolerance_flags(tolerance) + if *frozen { " --frozen" } else { "" }
}

/// `path` as a word that is not taken for a flag.
fn argument(path: String) -> String {
    quoted(&if path.starts_with('-') { format!("./{path}") } else { path })
}

/// The pairs that the options mean, with paths from here. One given by its paths has no name.
fn chosen(options: &CompareOptions, project: &Project) -> Result<Vec<(String, Pair)>, Diagnostic> {
    if let (Some(golden), Some(current)) = (options.golden.clone(), options.current.clone()) {
        return Ok(vec![(String::new(), Pair { golden, current, ..Pair::default() })]);
    }
    let (all, wanted) =
        (&project.config.pairs, options.golden.as_ref().map(|name| name.to_string_lossy()));
    let placed = |(name, pair): (&String, &Pair)| {
        (
            name.clone(),
            Pair {
                golden: project.root.join(&pair.golden),
                current: project.root.join(&pair.current),
                ..pair.clone()
            },
        )
    };
    let pairs: Vec<_> = all
        .iter()
        .filter(|(name, _)| wanted.as_ref().is_none_or(|wanted| wanted == *name))
        .map(placed)
        .collect();
    match wanted {
        Some(name) if pairs.is_empty() && !all.is_empty() => {
            Err(Diagnostic::new(format!("twinsor.toml has no pair `{name}`"))
                .help(suggest(&name, all.keys().map(String::as_str))))
        }
        _ if pairs.is_empty() => Err(Diagnostic::new("two paths are needed")
            .help("twinsor compare GOLDEN CURRENT, or name [pairs.NAME] in twinsor.toml")),
        _ => Ok(pairs),
    }
}
