//! A port's dumps, held against a model: from the options of `compare` to the record of its run.
//!
//! With the case and PyTorch, each dump is judged from the port's own earlier ones (`local`). A
//! golden has only the model's whole run (`whole`).

mod account;
mod arrange;
mod by_values;
mod dumps;
mod exchange;
mod local;
pub(crate) mod map;
mod model;
mod outline;
mod pattern;
mod precision;
mod slice;
mod weights;
mod whole;

use std::path::{Path, PathBuf};

use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Notify, Result, suggest};
use twinsor_core::files::create;
use twinsor_core::outcome::Outcome;
use twinsor_core::text::{quoted, shown};
use twinsor_core::tolerance::{Overrides, Rule, Tolerance};
use twinsor_protocol::DType;
use twinsor_report::{Anonymiser, Collector, RunRecord};

use self::account::Account;
use self::dumps::{PortDump, PortDumps};
use self::local::Local;
use self::model::{Model, Source};
pub use self::model::{is_model, starter_map};
use self::outline::Outline;
pub use self::precision::parse as parse_precision;
use self::whole::Whole;
use super::{AdapterSettings, CompareOptions};
use crate::project::{Paths, Project};
use crate::publish::Publisher;

#[derive(Default, PartialEq)]
pub struct PortOptions {
    pub map: Option<PathBuf>,
    /// Where to write the map that was found.
    pub write_map: Option<PathBuf>,
    /// The port's own.
    pub weights: Option<PathBuf>,
    /// As [`parse_precision`] gives them.
    pub precision: Vec<String>,
    /// The last layer that the port has.
    pub up_to: Option<String>,
}

struct Port<'a> {
    model: &'a Outline,
    dumps: &'a [PortDump],
    options: &'a PortOptions,
    paths: &'a Paths,
    /// The results that the dumps must reach, if not all of the model's.
    wanted: Option<&'a Vec<String>>,
    /// From the weakest to the strongest.
    overrides: &'a [&'a Overrides],
}

impl Port<'_> {
    fn tolerance(&self, dtype: DType) -> Tolerance {
        let settings = AdapterSettings { overrides: self.overrides, adapter: "safetensors" };
        settings.tolerance(Rule::Budget(1.0), Some(dtype))
    }
}

/// The paths are those of the model and of the dumps. `each` sees the one outcome.
pub fn compare_model(
    places @ [model, folder]: [&Path; 2],
    general: &CompareOptions,
    options: &PortOptions,
    notify: Notify,
    each: impl FnOnce(&Outcome),
) -> std::result::Result<(Publisher, RunRecord), Diagnostics> {
    let mut errors = Diagnostics::default();
    let project = Project::nearest(&mut errors);
    let mut publisher = Publisher::open(&general.reports, &project, notify)?;
    publisher.avoid(folder);
    publisher.discard()?;
    let entries = options.map.as_ref().map(|file| map::read(file, &mut errors));
    if let Some(file) = options.write_map.as_ref().filter(|file| file.symlink_metadata().is_ok()) {
        let error = Diagnostic::new(format!("{} exists already", shown(file)));
        errors.push(error.help("it may have been edited: remove it, or name another file"));
    }
    errors.finish(notify)?;
    let model = Model::open(model, &project, general.frozen, notify)?;
    model.check(options)?;
    let paths = project.config.compare.and(&general.paths);
    let PortDumps { dumps, others } = match &entries {
        Some(entries) => PortDumps::mapped(folder, &paths, entries, &model.outline)?,
        None => PortDumps::all(folder, &paths)?,
    };
    let command_line = Overrides::command_line(general.tolerance.clone());
    let port = Port {
        model: &model.outline,
        dumps: &dumps,
        options,
        paths: &paths,
        wanted: wanted(&model.outline, options)?,
        overrides: &[&project.config.tolerance, &model.tolerance, &command_line],
    };
    let mut account = match &model.source {
        Source::Case(case, torch) => Local { port: &port, case, torch }.compare()?,
        Source::Golden(golden, reason) => Whole { port: &port, golden, reason }.compare()?,
    };
    let (noun, what) = match entries {
        Some(_) => ("mapped file", "not in the map, and not compared"),
        None => ("dump", "in no format of tensors, and not compared"),
    };
    account.warn_of(&others, "file", what);
    if let Some(file) = &options.write_map {
        create(file, written_map(&port, &account).as_bytes())?;
        account.notes.push(format!("wrote {}; pass it to --map", shown(file)));
    }
    account.notes.extend(options.up_to.iter().map(|own| format!("only up to `{own}` is required")));
    let (mut outcome, detail) = account.conclude(noun, model.inconclusive.as_deref());

    let anonymiser = Anonymiser::new(&project.root);
    outcome.case = model.id;
    if outcome.failed {
        let [model, folder] = places.map(|path| quoted(&anonymiser.path(path)));
        let flags = options.flags(&anonymiser) + &super::pairs::flags(general);
        outcome.rerun = format!("compare {model} {folder}{flags}");
    }
    each(&outcome);
    let mut collector = Collector::default();
    collector.add(outcome, detail);
    let mut record = collector.finish();
    anonymiser.apply(&mut record.summary);
    Ok((publisher, record))
}

fn wanted<'a>(model: &'a Outline, options: &PortOptions) -> Result<Option<&'a Vec<String>>> {
    let outputs = |layer: &String| {
        model.layers.get(layer).ok_or_else(|| {
            let error = Diagnostic::new(format!("the model has no layer `{layer}` that computes"));
            error.help(suggest(layer, model.layers.keys().map(String::as_str)))
        })
    };
    options.up_to.as_ref().map(outputs).transpose()
}

fn written_map(port: &Port, account: &Account) -> String {
    let mut findings: Vec<_> = account.findings.iter().filter(|one| !one.is_weight).collect();
    findings.sort_by_key(|one| one.position);
    let found: Vec<_> = findings.iter().map(|one| (one.name.as_str(), &one.place)).collect();
    let names = port.dumps.iter().map(|dump| dump.name.as_str());
    let unpaired: Vec<_> = names.filter(|name| found.iter().all(|own| own.0 != *name)).collect();
    map::written(port.model, &found, &unpaired)
}

impl PortOptions {
    /// Those that bear on the result, each with a space in front.
    fn flags(&self, anonymiser: &Anonymiser) -> String {
        let files = [("map", &self.map), ("weights", &self.weights)];
        let files = files.map(|(flag, file)| (flag, file.as_ref().map(|own| anonymiser.path(own))));
        let precision = Some(self.precision.join(",")).filter(|own| !own.is_empty());
        let all =
            files.into_iter().chain([("precision", precision), ("up-to", self.up_to.clone())]);
        all.filter_map(|(flag, value)| Some(format!(" --{flag}={}", quoted(&value?)))).collect()
    }
}
