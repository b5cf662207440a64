//! The cases of a project: its own, the shipped suite, whose ids are the same everywhere, and those
//! in `imported/`. That has a folder for each importer, whose name starts the ids of its cases, and
//! they run only when they are asked for.

use std::fs;
use std::path::{Path, PathBuf};

use twinsor_cases as cases;
use twinsor_cases::{BENCHES, Folders, Selection};
use twinsor_core::case::Case;
use twinsor_core::diagnostic::{Diagnostic, Diagnostics, suggest};
use twinsor_core::text::shown;
use twinsor_core::tolerance::Overrides;

use super::Project;
use crate::install;

/// The folders in `imported/` that `twinsor import` writes to.
pub const OPINFO: &str = "opinfo";
pub const MODELS: &str = "models";

impl Project {
    pub fn imported(&self) -> PathBuf {
        self.root.join("imported")
    }

    /// The settings that bear on `case` and `runner`, as text, which is equal for equal settings.
    pub(crate) fn tolerances(&self, case: &Case, runner: &str, command_line: &Overrides) -> String {
        let (ops, overrides) =
            (case.ops(), [&self.config.tolerance, &case.tolerance, command_line]);
        format!("{:?}", Vec::from_iter(overrides.iter().flat_map(|one| one.reaching(runner, &ops))))
    }

    /// The first parts of the ids that a run of all of cases/ does not have.
    pub fn on_request(&self) -> Vec<String> {
        let imports = fs::read_dir(self.imported()).into_iter().flatten().flatten();
        let folders = imports.map(|entry| entry.path()).chain([self.root.join(BENCHES)]);
        let name =
            |folder: PathBuf| Some(twinsor_core::case::escape(folder.file_name()?.to_str()?));
        folders.filter(|folder| folder.is_dir()).filter_map(name).collect()
    }

    /// The selected cases. That there are none is an error.
    pub fn require_cases(&self, selection: &Selection, to: &mut Diagnostics) -> Vec<Case> {
        self.choose_cases(selection, to).0
    }

    /// The same, and the ids of the opt-in cases that the selection fits but does not ask for.
    pub fn choose_cases(
        &self,
        selection: &Selection,
        to: &mut Diagnostics,
    ) -> (Vec<Case>, Vec<String>) {
        let mut cases = self.load_cases(selection, to);
        let dormant = cases.extract_if(.., |case| case.is_dormant).map(|case| case.id);
        let dormant: Vec<_> = dormant.collect();
        match dormant.first().filter(|_| cases.is_empty()) {
            Some(id) => {
                to.push(Diagnostic::new("only opt-in cases are selected").help(format!(
                    "ask for them by --tag, or by the start of an id such as `{id}`"
                )))
            }
            None => self.check_selection(selection, &cases, to),
        }
        (cases, dormant)
    }

    fn check_selection(&self, selection: &Selection, cases: &[Case], to: &mut Diagnostics) {
        if !selection.excluded.is_empty() {
            let (all, mut own) =
                (Selection { excluded: Vec::new(), ..selection.clone() }, Diagnostics::default());
            let all = self.load_cases(&all, &mut own);
            // A file may be excluded for having mistakes, and then gives no cases.
            if !own.has_errors() {
                selection.check_exclusions(&all, to);
            }
        }
        if to.has_errors() {
            return;
        }
        selection.check_reach(cases, to);
        if cases.is_empty() {
            to.push(match selection.is_everything() {
                true => Diagnostic::new(format!("there are no cases in {}", shown(&self.cases())))
                    .help("`twinsor new OP` writes one"),
                false => {
                    Diagnostic::new("no case is selected").help("`twinsor list` shows them all")
                }
            });
        }
    }

    /// Those of cases/, benches/ and the shipped suite, then the imported ones.
    pub fn load_cases(&self, selection: &Selection, to: &mut Diagnostics) -> Vec<Case> {
        let (imported, own): (Vec<_>, Vec<_>) =
            selection.targets.iter().cloned().partition(|target| self.is_imported(target));
        if imported.is_empty() {
            return self.load_with_suite(selection, to);
        }
        let mut cases = Vec::new();
        // A tag need not be in both.
        let part = |targets| Selection { targets, tags: Vec::new(), ..selection.clone() };
        if !own.is_empty() {
            cases.extend(self.load_with_suite(&part(own), to));
        }
        let folders = Folders::new(&self.imported(), &self.root.join(BENCHES));
        cases.extend(cases::load(&folders, &self.config.sweeps, &part(imported), to));
        let known = || cases.iter().flat_map(|case| &case.tags).map(String::as_str);
        for tag in selection.tags.iter().filter(|tag| known().all(|own| own != *tag)) {
            let known: indexmap::IndexSet<_> = known().collect();
            to.push(
                Diagnostic::new(format!("no case has the tag `{tag}`")).help(suggest(tag, known)),
            );
        }
        let tags = &selection.tags;
        cases.retain(|case| tags.is_empty() || case.tags.iter().any(|tag| tags.contains(tag)));
        cases.iter_mut().for_each(|case| case.is_dormant &= tags.is_empty());
        cases
    }

    /// The selected cases of cases/, benches/ and, if the project has it, the shipped suite.
    fn load_with_suite(&self, selection: &Selection, to: &mut Diagnostics) -> Vec<Case> {
        let unpack = || {
            let folder = install::unpack("suite", &install::suite()?)?;
            Ok(folder.canonicalize().unwrap_or(folder))
        };
        let Some(suite) = to.keep(self.config.shipped_suite.then(unpack).transpose()) else {
            return Vec::new();
        };
        let start = suite.as_deref().map(|folder| shown(folder) + "/");
        let folders = Folders::new(&self.cases(), &self.root.join(BENCHES)).with_suite(suite);
        let mut cases = cases::load(&folders, &self.config.sweeps, selection, to);
        // An id finds a shipped case again, also after an upgrade has moved its file.
        for case in &mut cases {
            if start.as_ref().is_some_and(|start| case.file.starts_with(start)) {
                case.selector = case.id.clone();
            }
        }
        cases
    }

    /// Whether `target` is a path in imported/, or starts as the ids there do.
    fn is_imported(&self, target: &str) -> bool {
        let Ok(imported) = self.imported().canonicalize() else { return false };
        let path = target.rsplit_once('#').map_or(target, |(path, _)| path);
        let mut parts = target.split('/');
        let top = parts.next().unwrap_or_default();
        // The suite has ids under `models/` too.
        let start = parts.next().and_then(|part| part.split('*').next()).unwrap_or_default();
        let has_file = |entry: fs::DirEntry| {
            twinsor_core::case::escape(&entry.file_name().to_string_lossy()).starts_with(start)
        };
        let is_there =
            || fs::read_dir(imported.join(top)).is_ok_and(|all| all.flatten().any(has_file));
        match Path::new(path).canonicalize() {
            Ok(path) => path.starts_with(&imported),
            Err(_) => {
                top != BENCHES && self.on_request().iter().any(|name| name == top) && is_there()
            }
        }
    }
}
