//! From the keys of one case, at one point of its matrix, to a `Case`.

use indexmap::IndexSet;
use twinsor_core::case::{ALL_ITEMS, Case, CaseKind, InputSpec, MAX_PAYLOAD_BYTES, reads};
use twinsor_core::diagnostic::{Diagnostics, Result, suggest};
use twinsor_core::document::{Entry, Node, Table};
use twinsor_core::program::Role;
use twinsor_core::tolerance::Overrides;

use super::files::Files;
use super::keys::{
    self, ALONE, INCONCLUSIVE, KEYS, LAYERS, OPS, OPT_IN, PREPARE, SCRIPT, SHORTCUT, TRAIN,
};
use super::matrix::Point;
use super::ops::Ops;
use super::steps::{StepBuilder, check_name};
use super::template::Template;
use super::{layers, script, shortcut};

/// The keys whose `$key`s are not replaced at the start. Those of an op count only if it is called.
const UNTOUCHED: [&str; 6] = ["matrix", "case", "tolerance", "name", "description", OPS];

pub fn build(
    template: &Template,
    point: &Point,
    id: String,
    files: &mut Files,
    to: &mut Diagnostics,
) -> Option<Case> {
    let (table, tolerances, ops) = to.clean(|to| {
        let live = template.table.entries().iter().filter(|e| !UNTOUCHED.contains(&e.key.as_str()));
        let table: Table = live
            .map(|entry| Entry { node: point.substitute(&entry.node, to), ..entry.clone() })
            .collect();
        let tolerances: Vec<_> =
            template.tolerances.iter().map(|node| point.substitute(node, to)).collect();
        Some((table, tolerances, Ops::parse(template.table.get(OPS), point, to)))
    })?;
    to.clean(|to| {
        let (mut inputs, names, mut is_complete) = declared(&table, files, to)?;
        let mut builder = StepBuilder::new(point, &ops, names.iter().cloned());
        let parameters =
            table.get(TRAIN).map(|train| train.table().ok().and_then(|own| own.get("parameters")));
        for input in &inputs {
            let is_it = |item: &Node| item.as_str() == Some(&input.name);
            let may_be_cut = parameters
                .is_some_and(|listed| !listed.is_some_and(|own| own.items().iter().any(is_it)));
            builder.describe(input, may_be_cut);
        }
        is_complete &= table.get(PREPARE).is_none_or(|lines| builder.add(lines, to));
        let prepared = builder.assigned();
        let prepare = builder.end_preparation();
        is_complete &= table.get("run").is_none_or(|run| builder.add(run, to));
        let (leaves, mut grad) = ([&names[..], &prepared].concat(), Vec::new());
        for item in table.get("grad").map_or(&[][..], Node::items) {
            let name = to.keep(gradient(item, &leaves, &inputs));
            grad.extend(name.filter(|name| !grad.contains(name)));
        }
        if !grad.is_empty() {
            to.keep(builder.end_with_whole_tensor());
        }
        let raises = table.optional("raises", Node::bool, to).unwrap_or(false);
        let mut outputs = match table.get("outputs").filter(|_| is_complete) {
            Some(listed) => listed_outputs(listed, &builder, &grad, to),
            None => builder.assigned().into_iter().collect(),
        };
        if let Some(entry) = table.entry(SCRIPT) {
            let why = "a module's whole result and its parameters are compared";
            let others = ["run", "outputs", TRAIN, LAYERS, ALONE, PREPARE];
            check_beside(&table, SCRIPT, &others, why, to);
            let (step, module) = script::parse(entry, files, &names, &KEYS, to)?;
            outputs.extend(step.results.clone());
            inputs.push(module);
            builder.steps.push(step);
        }
        let train = table.entry(TRAIN).filter(|_| is_complete && inputs.len() == names.len());
        let train = train.and_then(|entry| {
            let why = "a training case compares its loss, gradients, state and parameters";
            check_beside(&table, TRAIN, &["outputs", "grad", "raises", LAYERS, ALONE], why, to);
            super::train::parse(entry, &inputs, &builder.assigned(), &KEYS, to)
        });
        let top_level = [&KEYS[..], &[ALONE]].concat();
        let layers = table.entry(LAYERS).filter(|_| is_complete);
        let layers = layers.and_then(|entry| layers::parse(entry, &builder, &top_level, to));
        let mut tolerance = Overrides::default();
        let top_level = [&KEYS[..], &[PREPARE]].concat();
        tolerances.iter().for_each(|node| tolerance.extend(Overrides::parse(node, &top_level, to)));
        let tags = table.optional("tags", Node::strings, to);
        let seed = table.optional("seed", Node::size, to);
        let shortcut = table.entry(SHORTCUT).filter(|_| is_complete).and_then(|entry| {
            let why = "the oracle runs nothing but the shortcut";
            let others = ["grad", "raises", TRAIN, SCRIPT, LAYERS, ALONE, PREPARE];
            check_beside(&table, SHORTCUT, &others, why, to);
            let own = StepBuilder::new(point, &ops, names.iter().cloned());
            shortcut::parse(entry, own, &builder.steps, &outputs, to)
        });
        let steps = prepare.iter().chain(&builder.steps).chain(shortcut.iter().flatten());
        let custom = to.clean(|to| Some(ops.define(steps, files, to)));
        is_complete &= custom.is_some() && !builder.has_failed;
        let mut case = Case {
            selector: id.clone(),
            id,
            file: template.span.source.name.clone(),
            line: template.line,
            tags: tags.unwrap_or_default(),
            is_dormant: table.optional(OPT_IN, Node::bool, to).unwrap_or(false),
            shortcut: shortcut.unwrap_or_default(),
            seed: seed.unwrap_or(0) as u64,
            inputs,
            custom: custom.unwrap_or_default(),
            prepare,
            outputs: outputs.into_iter().collect(),
            grad,
            raises,
            kind: CaseKind::Ops,
            tolerance,
            inconclusive: table.optional(INCONCLUSIVE, declaration, to).flatten(),
            steps: std::mem::take(&mut builder.steps),
        };
        let alone = table.entry(ALONE).map(|entry| layers::alone(entry, &case, to));
        case.kind = match (train, layers.unwrap_or_default()) {
            _ if table.entry(SCRIPT).is_some() => CaseKind::TorchScript,
            _ if !case.shortcut.is_empty() => CaseKind::Model { layers: Vec::new(), alone: false },
            (Some(train), _) => CaseKind::Training(train),
            (None, layers) if alone.is_some() || !layers.is_empty() => {
                CaseKind::Model { layers, alone: alone == Some(true) }
            }
            (None, _) => CaseKind::Ops,
        };
        let is_known = |entry: &Entry| keys::all().contains(&&*entry.key) || entry.key == "case";
        if is_complete && template.table.entries().iter().all(is_known) {
            to.keep(check_purpose(&case, &table, template));
            to.keep(check_preparation(&case, &table));
        }
        Some(case)
    })
}

/// Why a case expects to be inconclusive, if it does.
fn declaration(node: &Node) -> Result<Option<String>> {
    let unexplained = || node.bool().map(|is_set| is_set.then(|| "the case expects it".into()));
    (node.as_str().map_or_else(unexplained, |reason| Ok(Some(reason.into()))))
        .map_err(|error| error.help("or say why, as in `inconclusive = \"the phase is lost\"`"))
}

/// The inputs that are sound, the names of all, and whether no other key has strayed among them.
fn declared(
    table: &Table,
    files: &mut Files,
    to: &mut Diagnostics,
) -> Option<(Vec<InputSpec>, Vec<String>, bool)> {
    let declared = to.keep(table.read("inputs", Node::table))?.cloned().unwrap_or_default();
    let (mut inputs, mut names, mut is_complete) = (Vec::new(), Vec::new(), true);
    let top_level = [&KEYS[..], &[PREPARE, OPS]].concat();
    for entry in declared.entries() {
        let is_input = entry.node.table().is_ok_and(|table| {
            !["tolerance", OPS].contains(&entry.key.as_str())
                || ["shape", "values", "file"].iter().any(|key| table.get(key).is_some())
        });
        if top_level.contains(&entry.key.as_str()) && !is_input {
            to.push(entry.misplaced("[inputs]"));
            is_complete = false;
            continue;
        }
        to.keep(check_name(&entry.key, &entry.key_span));
        names.push(entry.key.clone());
        inputs.extend(super::input::parse(entry, files, &top_level, to));
    }
    let size = |one: &InputSpec| one.layout.capacity(&one.shape) as u64 * one.dtype.size() as u64;
    let bytes: u64 = inputs.iter().map(size).sum();
    if let Some(entry) = table.entry("inputs").filter(|_| bytes > MAX_PAYLOAD_BYTES) {
        let error = entry.key_span.error(format!("these inputs have {bytes} bytes"));
        to.push(error.help(format!("a message holds at most {MAX_PAYLOAD_BYTES}")));
    }
    Some((inputs, names, is_complete))
}

fn listed_outputs(
    listed: &Node,
    builder: &StepBuilder,
    grad: &[String],
    to: &mut Diagnostics,
) -> IndexSet<String> {
    let is_gradient =
        |item: &Node| grad.iter().any(|name| item.as_str() == Some(&Role::Gradient.of(name)));
    let items = listed.items().iter().filter(|item| !is_gradient(item));
    items.filter_map(|item| to.keep(builder.output(item))).flatten().collect()
}

/// Fails if the case has nothing to run or to compare.
fn check_purpose(case: &Case, table: &Table, template: &Template) -> Result<()> {
    let raises = table.entry("raises").filter(|_| case.raises);
    if let Some(entry) = table.entry("grad").or(table.entry(TRAIN)).or(raises)
        && case.steps.is_empty()
    {
        let error = entry.key_span.error(format!("`{}` needs a `run`", entry.key));
        return Err(error.help("add `run = \"y = ...\"` above the first [table]"));
    }
    let writes = case.steps.iter().any(|step| case.writes(step));
    // Items that are listed but have given no output have errors of their own.
    let lists = |key| table.get(key).is_some_and(|list| !list.items().is_empty());
    if case.outputs.is_empty() && !lists("outputs") && !lists("grad") && !case.raises && !writes {
        let help = "name a result, as in `run = \"y = exp(x)\"`, or list inputs in `outputs` for \
                    a round trip";
        return Err(template.span.error("this case compares nothing").help(help));
    }
    Ok(())
}

fn check_preparation(case: &Case, table: &Table) -> Result<()> {
    let Some(entry) = table.entry(PREPARE) else { return Ok(()) };
    let items = table.get("grad").map_or(&[][..], Node::items).iter();
    let parameters = table.get(TRAIN).and_then(|train| train.table().ok()?.get("parameters"));
    for item in items.chain(parameters.map_or(&[][..], Node::items)) {
        let name = item.as_str().unwrap_or_default();
        if reads(&case.prepare, name) && !reads(&case.steps, name) {
            let error = item.span.error(format!("only `prepare` reads `{name}`"));
            return Err(error.help(
                "no gradient passes through `prepare`; `grad` may list the results that `run` reads",
            ));
        }
    }
    // A training request keeps the names with dots for batches.
    let item = case.prepared().into_iter().find(|name| name.contains('.'));
    match item.filter(|_| case.train().is_some()) {
        Some(name) => Err((entry.key_span.error(format!("[train] cannot take `{name}`")))
            .help("give each result of `prepare` a name of its own: `a, b = ...`")),
        None => Ok(()),
    }
}

/// Reports the `keys` that mean nothing beside the key or table `own`.
fn check_beside(table: &Table, own: &str, keys: &[&str], why: &str, to: &mut Diagnostics) {
    let own = if own == SHORTCUT { format!("`{own}`") } else { format!("[{own}]") };
    for entry in keys.iter().filter_map(|key| table.entry(key)) {
        let error = entry.key_span.error(format!("`{}` does not go with {own}", entry.key));
        to.push(error.help(why));
    }
}

/// `names` are those of the inputs and of what `prepare` makes.
fn gradient(item: &Node, names: &[String], inputs: &[InputSpec]) -> Result<String> {
    let name =
        item.str().map_err(|error| error.help("`grad` lists inputs, as in `grad = [\"x\"]`"))?;
    if !names.iter().any(|known| known == name) || name.ends_with(ALL_ITEMS) {
        let error = item.span.error(format!("`grad` lists inputs, and `{name}` is not one"));
        return Err(error.help(suggest(name, names.iter().map(String::as_str))));
    }
    match inputs.iter().find(|input| input.name == name && input.dtype.format().is_none()) {
        Some(input) => {
            Err((item.span.error(format!("`{name}` is {}, which has no gradient", input.dtype)))
                .help("put the float dtypes in a [[case]] of their own"))
        }
        None => Ok(name.into()),
    }
}
