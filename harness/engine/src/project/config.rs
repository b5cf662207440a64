//! `twinsor.toml`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use twinsor_cases::Sweeps;
use twinsor_core::case::is_safe_name;
use twinsor_core::diagnostic::{Diagnostics, Result, Span};
use twinsor_core::document::{self, Entry, Node, Table, Value};
use twinsor_core::tolerance::{CONFIG, Overrides};
use twinsor_dumps::{Adapter, Choices, Dump};

use super::Pattern;
use super::libraries::{LIBRARIES, Library};
use super::torch_backend::TorchBackend;
use crate::install;

const KEYS: [&str; 8] = [
    "shipped_suite",
    "default_runners",
    "timeout",
    "runners",
    "tolerance",
    "sweeps",
    "compare",
    "pairs",
];
const PATH_KEYS: [&str; 3] = ["ignore", "soft", "adapters"];

pub struct Config {
    /// Whether the cases that Twinsor ships are the project's too.
    pub shipped_suite: bool,
    /// The runners to use when the command line names none.
    pub default_runners: Option<Vec<(String, Span)>>,
    pub timeout: Option<Duration>,
    pub runners: IndexMap<String, RunnerConfig>,
    pub tolerance: Overrides,
    pub sweeps: Sweeps,
    pub compare: Paths,
    pub pairs: IndexMap<String, Pair>,
}

#[derive(Clone, Debug, Default)]
pub struct RunnerConfig {
    pub command: Option<Vec<String>>,
    pub device: Option<usize>,
    pub env: Vec<(String, String)>,
    pub timeout: Option<Duration>,
    /// The Python, or its environment, for the shipped runner of an outside library.
    pub python: Option<String>,
    /// What makes it PyTorch itself, if anything does.
    pub torch: TorchBackend,
}

/// Two trees for `twinsor compare`, with the commands that make them.
#[derive(Clone, Debug, Default)]
pub struct Pair {
    pub golden: PathBuf,
    pub current: PathBuf,
    pub golden_command: Option<Vec<String>>,
    pub current_command: Option<Vec<String>>,
    pub paths: Paths,
    pub tolerance: Overrides,
}

/// How `twinsor compare` treats the paths that match each pattern.
#[derive(Clone, Debug, Default)]
pub struct Paths {
    pub ignore: Vec<Pattern>,
    pub soft: Vec<Pattern>,
    /// The last that matches wins.
    pub adapters: Vec<(Pattern, Adapter)>,
}

impl Choices for Paths {
    fn adapter(&self, file: &Path) -> Option<&Adapter> {
        self.adapters.iter().rfind(|(pattern, _)| pattern.takes(file)).map(|(_, adapter)| adapter)
    }

    fn is_ignored(&self, file: &Path) -> bool {
        Pattern::taking(&self.ignore, file).is_some()
    }
}

impl Paths {
    /// The tensors of a file, a set of shards or a folder.
    pub fn open(&self, path: &Path) -> std::result::Result<Dump, String> {
        twinsor_dumps::open(path, self)
    }

    pub fn and(&self, later: &Self) -> Self {
        Self {
            ignore: [&self.ignore[..], &later.ignore].concat(),
            soft: [&self.soft[..], &later.soft].concat(),
            adapters: [&self.adapters[..], &later.adapters].concat(),
        }
    }

    fn parse(table: &Table, to: &mut Diagnostics) -> Self {
        let pattern = |text: &str, span: &Span| {
            Pattern::new(text, span.to_string()).map_err(|cause| span.error(cause))
        };
        let patterns =
            |node: &Node| node.items().iter().map(|one| pattern(one.str()?, &one.span)).collect();
        let [ignore, soft] = ["ignore", "soft"]
            .map(|key| to.keep(table.read(key, patterns)).flatten().unwrap_or_default());
        let adapter = |entry: &Entry| {
            Ok((
                pattern(&entry.key, &entry.key_span)?,
                Adapter::parse(entry.node.str()?).map_err(|cause| entry.node.span.error(cause))?,
            ))
        };
        let adapters =
            table.read("adapters", |node| node.table()?.entries().iter().map(adapter).collect());
        Self { ignore, soft, adapters: to.keep(adapters).flatten().unwrap_or_default() }
    }
}

impl Config {
    /// What is wrong goes to `to`, and has its default here.
    pub fn read(path: Option<&Path>, to: &mut Diagnostics) -> Self {
        let root = path.and_then(|path| document::read(path, to));
        let top = root.as_ref().and_then(|root| root.table().ok()).cloned().unwrap_or_default();
        top.check_keys("twinsor.toml", &KEYS, &[], to);
        let names = |node: &Node| match node.items() {
            [] => Err(node
                .span
                .error("this list is empty, so nothing would run")
                .help("name a runner")),
            items => items.iter().map(|item| Ok((item.str()?.into(), item.span.clone()))).collect(),
        };
        let compare =
            to.keep(top.read("compare", Node::table)).flatten().cloned().unwrap_or_default();
        compare.check_keys("[compare]", &PATH_KEYS, &KEYS, to);
        let shipped_suite = to.keep(top.read("shipped_suite", Node::bool)).flatten() == Some(true);
        let sweeps = to.keep(top.read("sweeps", Node::table)).flatten();
        Self {
            shipped_suite,
            compare: Paths::parse(&compare, to),
            default_runners: to.keep(top.read("default_runners", names)).flatten(),
            timeout: to.keep(top.read("timeout", timeout)).flatten(),
            runners: named(&top, "runners", runner, to),
            tolerance: tolerance(&top, to),
            sweeps: if shipped_suite {
                with_shipped_sweeps(sweeps, to)
            } else {
                Sweeps::new(sweeps, to)
            },
            pairs: named(&top, "pairs", pair, to),
        }
    }
}

/// The suite's sweeps, and then the project's `own`. None may be redefined, since shipped cases
/// would silently change or vanish.
fn with_shipped_sweeps(own: Option<&Table>, to: &mut Diagnostics) -> Sweeps {
    let text = to.keep(install::text(CONFIG));
    let root = text.and_then(|text| document::parse_toml("the shipped twinsor.toml", text, to));
    let shipped = root.as_ref().and_then(|root| root.table().ok()?.get("sweeps")?.table().ok());
    let (taken, own) = (Sweeps::new(shipped, to), own.map_or(&[][..], Table::entries));
    let (refused, added): (Vec<_>, Vec<_>) =
        own.iter().partition(|entry| taken.0.contains_key(&entry.key));
    for entry in refused {
        let error = entry.key_span.error(format!("the shipped suite has a `@{}`", entry.key));
        to.push(error.help("give yours another name; to leave out shipped cases, use --exclude"));
    }
    let all = shipped.into_iter().flat_map(Table::entries).chain(added);
    Sweeps::new(Some(&all.cloned().collect()), to)
}

/// The tables `[key.NAME]`.
fn named<T>(
    top: &Table,
    key: &str,
    read: fn(&Entry, &Table, &mut Diagnostics) -> T,
    to: &mut Diagnostics,
) -> IndexMap<String, T> {
    let entries = to.keep(top.read(key, Node::table)).flatten().map_or(&[][..], Table::entries);
    let one = |entry: &Entry| {
        if KEYS.contains(&entry.key.as_str()) && entry.node.table().is_err() {
            to.push(entry.misplaced(&format!("[{key}]")));
            return None;
        }
        if !is_safe_name(&entry.key) {
            let error = entry.key_span.error(format!("`{}` cannot be a folder's name", entry.key));
            to.push(error.help("use letters, digits, `-` and `_`"));
        }
        let table = to.keep(
            entry.node.table().map_err(|error| error.help(format!("start each with [{key}.NAME]"))),
        )?;
        Some((entry.key.clone(), read(entry, table, to)))
    };
    entries.iter().filter_map(one).collect()
}

fn runner(entry: &Entry, table: &Table, to: &mut Diagnostics) -> RunnerConfig {
    table.check_keys(
        &format!("[runners.{}]", entry.key),
        &["command", "device", "env", "timeout", "compile", "import", "python"],
        &KEYS,
        to,
    );
    let variable = |entry: &Entry| {
        let value = match &entry.node.value {
            Value::Int(value) => value.to_string(),
            _ => entry.node.str()?.into(),
        };
        Ok((entry.key.clone(), value))
    };
    let env = table.read("env", |node| node.table()?.entries().iter().map(variable).collect());
    let torch = TorchBackend::parse(table, to);
    let index =
        |node: &Node| if node.as_str().is_some() { Ok(None) } else { node.size().map(Some) };
    let is_shipped =
        Library::named(&entry.key).is_some() && table.get("command").is_none() && !torch.is_set();
    let python = |node: &Node| match node.str()? {
        _ if !is_shipped => {
            let names: Vec<_> = LIBRARIES.iter().map(|library| library.name).collect();
            let error = format!("`python` is for the shipped runners: {}", names.join(", "));
            Err(node.span.error(error).help("a runner of your own names its Python in `command`"))
        }
        "" => Err(node.expected("the path of a Python or of its environment")),
        path => Ok(path.to_owned()),
    };
    RunnerConfig {
        torch,
        python: to.keep(table.read("python", python)).flatten(),
        command: to.keep(table.read("command", command)).flatten(),
        device: to.keep(table.read("device", index)).flatten().flatten(),
        env: to.keep(env).flatten().unwrap_or_default(),
        timeout: to.keep(table.read("timeout", timeout)).flatten(),
    }
}

fn pair(entry: &Entry, table: &Table, to: &mut Diagnostics) -> Pair {
    let known = ["golden", "current", "golden_command", "current_command", "tolerance"];
    let known = [&known[..], &PATH_KEYS].concat();
    table.check_keys(&format!("[pairs.{}]", entry.key), &known, &KEYS, to);
    let [golden, current] = ["golden", "current"].map(|key| {
        let missing = || {
            entry
                .key_span
                .error(format!("this pair has no `{key}`"))
                .help(format!("add `{key} = \"FOLDER\"`"))
        };
        to.keep(table.get(key).ok_or_else(missing).and_then(Node::str)).unwrap_or_default().into()
    });
    let [golden_command, current_command] = ["golden_command", "current_command"]
        .map(|key| to.keep(table.read(key, command)).flatten());
    Pair {
        golden,
        current,
        golden_command,
        current_command,
        paths: Paths::parse(table, to),
        tolerance: tolerance(table, to),
    }
}

fn tolerance(table: &Table, to: &mut Diagnostics) -> Overrides {
    table.get("tolerance").map(|node| Overrides::parse(node, &KEYS, to)).unwrap_or_default()
}

/// A list of words, or one text for the shell.
fn command(node: &Node) -> Result<Vec<String>> {
    let words = node.strings()?;
    if words.first().is_none_or(|program| program.trim().is_empty()) {
        return Err(node
            .span
            .error("this command is empty")
            .help("write it as [\"python3\", \"runner.py\"]"));
    }
    Ok(match node.as_str() {
        Some(line) => vec!["sh".into(), "-c".into(), line.into()],
        None => words,
    })
}

fn timeout(node: &Node) -> Result<Duration> {
    seconds(node.amount()?).ok_or_else(|| node.expected("a number of seconds above zero"))
}

/// A time limit. Any that is longer than a year is a year, which a clock can still add.
pub fn seconds(count: f64) -> Option<Duration> {
    (count > 0.0).then(|| Duration::from_secs_f64(count.min(365.0 * 86_400.0)))
}
