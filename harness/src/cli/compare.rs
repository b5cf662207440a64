//! `twinsor compare`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::Exit;
use super::report::Reporting;
use super::session::{Fixed, parse_amount};
use crate::case::escape;
use crate::compare::Trees;
use crate::doc::{Diagnostic, Diagnostics, suggest};
use crate::files::Stamp;
use crate::judge::{Outcome, Verdict};
use crate::project::{Pair, Paths, Project};
use crate::report::{Anonymiser, Detail, Details, Record, Room, Summary, Terminal};
use crate::run::Launch;
use crate::text::{quoted, shown};
use crate::tolerance::{ADAPTERS, Overrides, Settings};
use crate::verify::{default_jobs, in_order};

#[derive(clap::Args)]
pub struct Args {
    /// A folder or file of right results; or alone, the name of a pair in twinsor.toml [default: every pair]
    golden: Option<PathBuf>,
    /// The folder or file to check against it
    current: Option<PathBuf>,
    /// Hold a folder of a port's npy files against a model; GOLDEN is then its case or its golden
    #[arg(long, value_name = "FILE", requires_all = ["golden", "current"])]
    #[arg(conflicts_with_all = ["ignore", "soft", "adapter", "pixels"])]
    map: Option<PathBuf>,
    /// Leave out the paths that match this, as in .gitignore
    #[arg(long, value_name = "PATTERN")]
    ignore: Vec<String>,
    /// Only warn about the paths that match this
    #[arg(long, value_name = "PATTERN")]
    soft: Vec<String>,
    /// Read the paths that match with this adapter: safetensors, npy, npz, text, csv, json, png or bytes
    #[arg(long, value_name = "PATTERN=NAME", value_parser = parse_adapter)]
    adapter: Vec<(String, &'static str)>,
    /// Do not run a pair's golden_command; with --map, never start the oracle
    #[arg(long)]
    frozen: bool,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    fixed: Fixed,
    /// The share of an image's pixels that may differ, from 0 to 1
    #[arg(long, value_name = "X", value_parser = parse_share, help_heading = "Tolerance")]
    pixels: Option<f64>,
}

fn parse_adapter(text: &str) -> Result<(String, &'static str), String> {
    let (pattern, name) =
        text.rsplit_once('=').ok_or("expected PATTERN=NAME, as in '*.dump=text'")?;
    let adapter = ADAPTERS.into_iter().find(|adapter| adapter.eq_ignore_ascii_case(name));
    Ok((
        pattern.into(),
        adapter.ok_or_else(|| format!("unknown adapter; {}", suggest(name, ADAPTERS)))?,
    ))
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    parse_amount(text).ok().filter(|share| *share <= 1.0).ok_or("expected a share from 0 to 1")
}

pub fn run(args: Args) -> Exit {
    if let (Some(map), Some(model), Some(folder)) = (&args.map, &args.golden, &args.current) {
        return super::port::compare(
            [map, model, folder],
            args.frozen,
            &args.fixed,
            args.reporting,
        );
    }
    let mut errors = Diagnostics::default();
    let project = Project::nearest(&mut errors);
    errors.finish()?;
    let command_line =
        Overrides::command_line(Settings { pixels: args.pixels, ..args.fixed.settings() });
    let own = Paths {
        ignore: args.ignore.clone(),
        soft: args.soft.clone(),
        adapters: args.adapter.clone(),
    };
    let pairs = chosen(&args, &project)?;
    let anonymiser = Anonymiser::new(&project.root);
    let (json, flags) = (args.reporting.json, flags(&args));
    let selection = args.golden.filter(|_| args.current.is_none()).map(|name| shown(&name));
    let mut publisher = args.reporting.open(&project)?;
    for (_, pair) in &pairs {
        publisher.avoid(&pair.golden);
        publisher.avoid(&pair.current);
    }
    publisher.check_diffs()?;
    publisher.discard()?;
    let (mut terminal, mut outcomes) = (Terminal::new(0, json), Vec::new());
    let (mut details, mut room) = (Details::default(), Room::default());
    for (name, pair) in &pairs {
        let which = match name.as_str() {
            "" => {
                [&pair.golden, &pair.current].map(|path| argument(anonymiser.path(path))).join(" ")
            }
            name => quoted(name),
        };
        let mut emit = |(outcome, detail): (Outcome, Detail)| {
            let case = [name.as_str(), &outcome.case].join("/").trim_matches('/').into();
            let rerun =
                if outcome.failed { format!("compare {which}{flags}") } else { String::new() };
            let outcome = Outcome { case, rerun, ..outcome };
            if detail.portrait.is_some() || detail.images.is_some() {
                details.offer(outcomes.len(), &outcome, detail, &mut room);
            }
            terminal.case([&outcome]);
            outcomes.push(outcome);
        };
        let earlier = pair.current_command.as_ref().map(|_| stamps(&pair.current));
        if let Err(failure) = generate(pair, args.frozen, &project.root) {
            emit((*failure, Detail::default()));
            continue;
        }
        let trees = Trees {
            golden: pair.golden.clone(),
            current: pair.current.clone(),
            paths: project.config.compare.and(&pair.paths).and(&own),
            overrides: vec![&project.config.tolerance, &pair.tolerance, &command_line],
            images: publisher
                .diffs()
                .map(|folder| (publisher.folder.0.clone(), folder.join(escape(name)))),
        };
        let files = trees.files()?;
        if files.is_empty() {
            let message = format!(
                "nothing was compared: no files are left in {} and {}",
                shown(&trees.golden),
                shown(&trees.current)
            );
            return Err(Diagnostic::new(message).into());
        }
        let compare = |_: &mut (), file: &PathBuf| {
            let (mut outcome, detail) = trees.compare(file);
            let path = trees.current.join(file).components().collect::<PathBuf>();
            let before = earlier.as_ref().and_then(|stamps| stamps.get(&path));
            if !outcome.failed && before.is_some() && before == Stamp::of(&path).as_ref() {
                let message =
                    "current_command did not write this file, so it is from an earlier run";
                outcome = Outcome { case: outcome.case, ..Outcome::new(Verdict::Error, message) };
            }
            Ok::<_, Diagnostic>((outcome, detail))
        };
        in_order(vec![(); default_jobs()], &files, compare, &mut emit)?;
    }
    let mut summary = Summary::new(outcomes);
    summary.selection = selection.unwrap_or_default();
    anonymiser.apply(&mut summary);
    publisher.publish(Record { summary, details }, terminal)
}

/// Those that bear on the verdicts.
fn flags(args: &Args) -> String {
    let adapters: Vec<_> =
        args.adapter.iter().map(|(pattern, name)| format!("{pattern}={name}")).collect();
    let pixels = Vec::from_iter(args.pixels.map(|share| share.to_string()));
    let lists = [
        ("ignore", &args.ignore),
        ("soft", &args.soft),
        ("adapter", &adapters),
        ("pixels", &pixels),
    ];
    let flags = lists.into_iter().flat_map(|(flag, values)| {
        values.iter().map(move |value| format!(" --{flag}={}", quoted(value)))
    });
    flags.collect::<String>() + &args.fixed.flags() + if args.frozen { " --frozen" } else { "" }
}

/// `path` as a word that is not taken for a flag.
fn argument(path: String) -> String {
    quoted(&if path.starts_with('-') { format!("./{path}") } else { path })
}

/// The pairs that the arguments mean, with paths from here. One given by its paths has no name.
fn chosen(args: &Args, project: &Project) -> Result<Vec<(String, Pair)>, Diagnostic> {
    if let (Some(golden), Some(current)) = (args.golden.clone(), args.current.clone()) {
        return Ok(vec![(String::new(), Pair { golden, current, ..Pair::default() })]);
    }
    let (all, wanted) =
        (&project.config.pairs, args.golden.as_ref().map(|name| name.to_string_lossy()));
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

/// After a command that fails, the files that lie there prove nothing.
fn generate(pair: &Pair, frozen: bool, root: &Path) -> Result<(), Box<Outcome>> {
    let golden = pair
        .golden_command
        .as_ref()
        .filter(|_| !frozen)
        .map(|words| (words, "golden_command", Verdict::OracleError));
    let current =
        pair.current_command.as_ref().map(|words| (words, "current_command", Verdict::Crash));
    for (words, key, verdict) in golden.into_iter().chain(current) {
        let message = match Launch::configured(words, root)
            .command()
            .stdin(Stdio::null())
            .stdout(std::io::stderr())
            .status()
        {
            Ok(status) if status.success() => continue,
            Ok(status) => format!("{key} failed ({status}), so nothing was compared"),
            Err(cause) => format!("cannot run `{}`, the {key}: {cause}", words[0]),
        };
        return Err(Box::new(Outcome::new(verdict, message)));
    }
    Ok(())
}

/// Of the files at or below `root`.
fn stamps(root: &Path) -> HashMap<PathBuf, Stamp> {
    let entries = walkdir::WalkDir::new(root).follow_links(true).into_iter().flatten();
    entries.filter_map(|entry| Some((entry.path().into(), Stamp::of(entry.path())?))).collect()
}
