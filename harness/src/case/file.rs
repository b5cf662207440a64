//! From a file's tables to its cases.

use std::path::Path;

use super::files::Files;
use super::matrix::{Matrix, Point, Sweeps};
use super::program::{Program, check_name};
use super::{Case, InputSpec, Train, id, layers, script};
use crate::doc::{Diagnostics, Entry, Node, Span, Table, Value, suggest};
use crate::tolerance::Overrides;

const KEYS: [&str; 11] = [
    "name",
    "description",
    "run",
    "inputs",
    "outputs",
    "grad",
    "matrix",
    "raises",
    "seed",
    "tags",
    "tolerance",
];

/// Keys of a case too. They are not among `KEYS`, since matrices and inputs may use the names freely.
const TRAIN: &str = "train";
const SCRIPT: &str = "script";
const LAYERS: &str = "layers";
const ALONE: &str = "alone";
const MORE_KEYS: [&str; 4] = [TRAIN, SCRIPT, LAYERS, ALONE];

pub struct File<'a> {
    pub root: &'a Node,
    pub path: &'a Path,
    /// The start of every id.
    pub stem: &'a str,
    pub sweeps: &'a Sweeps,
}

/// One case of a file, before its matrix is expanded.
struct Template {
    /// Its own keys, over those at the top of the file.
    table: Table,
    /// The `tolerance` of the file, then its own.
    tolerances: Vec<Node>,
    id: String,
    span: Span,
}

impl File<'_> {
    /// Calls `visit` with the id and place of every case, and builds those that it wants.
    pub fn cases(
        &self,
        mut visit: impl FnMut(&str, &Span, &mut Diagnostics) -> bool,
        to: &mut Diagnostics,
    ) -> Vec<Case> {
        let (mut cases, mut files) = (Vec::new(), Files::beside(self.path));
        for template in self.templates(to).unwrap_or_default() {
            let axes = to
                .keep(template.table.read("matrix", Node::table))
                .flatten()
                .cloned()
                .unwrap_or_default();
            let Some(matrix) = check_misplaced(&axes, &template, to)
                .and_then(|()| Matrix::parse(&axes, self.sweeps, to))
            else {
                continue;
            };
            let (line, mut is_whole) = (template.span.line(), true);
            for point in matrix.points() {
                let id = point
                    .segment()
                    .map_or(template.id.clone(), |point| format!("{}/{point}", template.id));
                let case = visit(&id, &template.span, to)
                    .then(|| self.build(&template, &point, id, line, &mut files, to))
                    .flatten();
                is_whole &= case.is_some();
                cases.extend(case);
            }
            for Entry { key, key_span, .. } in matrix.unused().into_iter().filter(|_| is_whole) {
                let warning = key_span.error(format!(
                    "nothing uses `${key}`, so it only repeats the case with other random values"
                ));
                to.push(
                    warning.help(format!("write \"${key}\" where its values belong")).warning(),
                );
            }
        }
        cases
    }

    fn templates(&self, to: &mut Diagnostics) -> Option<Vec<Template>> {
        let top = to.keep(self.root.table())?;
        top.check_keys("a case file", &[&KEYS[..], &MORE_KEYS, &["case"]].concat(), &[], to);
        let template = |own: &Table, shared: &Table, span: &Span, to: &mut Diagnostics| {
            let name = to.keep(own.read("name", Node::str))?;
            let id = name
                .filter(|name| !name.is_empty())
                .map_or(self.stem.into(), |name| format!("{}/{}", self.stem, id::escape(name)));
            let tolerances = [shared, own]
                .into_iter()
                .filter_map(|table| table.get("tolerance").cloned())
                .collect();
            Some(Template { table: inherit(shared, own), tolerances, id, span: span.clone() })
        };
        let Some(list) = top.get("case") else {
            let first = top
                .entries()
                .iter()
                .map(|entry| &entry.key_span)
                .min_by_key(|span| span.range.start);
            return Some(vec![template(
                top,
                &Table::default(),
                first.unwrap_or(&self.root.span),
                to,
            )?]);
        };
        let items = to
            .keep(list.list().map_err(|error| {
                error.help("start each case with [[case]], in double brackets")
            }))?;
        if items.is_empty() {
            to.push(
                list.span
                    .error("there are no cases in this list")
                    .help("add one, or remove the file"),
            );
        }
        if let Some(name) = top.entry("name") {
            to.push(
                name.key_span
                    .error("a file of several cases has no name of its own")
                    .help("move `name` into a [[case]]"),
            );
        }
        let templates = items.iter().filter_map(|item| {
            let own = to.keep(item.table())?;
            own.check_keys("a case", &[&KEYS[..], &MORE_KEYS].concat(), &[], to);
            // One that has landed in a table below is reported there.
            let is_misplaced = own
                .entries()
                .iter()
                .any(|entry| entry.node.table().is_ok_and(|t| t.get("name").is_some()));
            if own.get("name").is_none() && !is_misplaced {
                to.push(
                    item.span
                        .error("this case has no name")
                        .help("add `name = \"...\"`; it becomes part of the id"),
                );
                return None;
            }
            template(own, top, &item.span, to)
        });
        Some(templates.collect())
    }

    fn build(
        &self,
        template: &Template,
        point: &Point,
        id: String,
        line: usize,
        files: &mut Files,
        to: &mut Diagnostics,
    ) -> Option<Case> {
        let (table, tolerances) = to.clean(|to| {
            let live = template.table.entries().iter().filter(|e| {
                !["matrix", "case", "tolerance", "name", "description"].contains(&e.key.as_str())
            });
            let table: Table = live
                .map(|entry| Entry { node: point.substitute(&entry.node, to), ..entry.clone() })
                .collect();
            Some((
                table,
                template
                    .tolerances
                    .iter()
                    .map(|node| point.substitute(node, to))
                    .collect::<Vec<_>>(),
            ))
        })?;
        to.clean(|to| {
            let declared = to.keep(table.read("inputs", Node::table))?.cloned().unwrap_or_default();
            let (mut inputs, mut names, mut is_complete) = (Vec::new(), Vec::new(), true);
            for entry in declared.entries() {
                let is_input = entry.node.table().is_ok_and(|table| entry.key != "tolerance" || table.get("shape").or(table.get("values")).is_some());
                if KEYS.contains(&entry.key.as_str()) && !is_input {
                    to.push(entry.misplaced("[inputs]"));
                    is_complete = false;
                    continue;
                }
                to.keep(check_name(&entry.key, &entry.key_span));
                names.push(entry.key.clone());
                inputs.extend(InputSpec::parse(entry, files, &KEYS, to));
            }
            let mut program = Program::new(point, names.iter().cloned());
            is_complete &= table.get("run").is_none_or(|run| program.add(run, to));
            let mut grad = Vec::new();
            for item in table.get("grad").map_or(&[][..], Node::items) {
                grad.extend(to.keep(gradient(item, &names, &inputs)).filter(|name| !grad.contains(name)));
            }
            let raises = to.keep(table.read("raises", Node::bool)).flatten().unwrap_or(false);
            let mut outputs = indexmap::IndexSet::new();
            match table.get("outputs").filter(|_| is_complete) {
                Some(listed) => {
                    let is_gradient = |item: &Node| grad.iter().any(|name| item.as_str() == Some(&format!("{name}.grad")));
                    for item in listed.items().iter().filter(|item| !is_gradient(item)) {
                        outputs.extend(to.keep(program.output(item)).into_iter().flatten());
                    }
                }
                None => outputs.extend(program.assigned()),
            }
            if let Some(entry) = table.entry(SCRIPT) {
                check_beside(&table, SCRIPT, &["run", "outputs", TRAIN, LAYERS, ALONE], "a module's whole result and its parameters are compared", to);
                let (step, module) = script::parse(entry, files.folder, &names, &KEYS, to)?;
                outputs.extend(step.results.clone());
                inputs.push(module);
                program.steps.push(step);
            }
            let train = table.entry(TRAIN).filter(|_| is_complete && inputs.len() == names.len()).and_then(|entry| {
                check_beside(&table, TRAIN, &["outputs", "grad", "raises", LAYERS, ALONE], "a training case compares its loss, gradients, state and parameters", to);
                Train::parse(entry, &inputs, &program.assigned(), &KEYS, to)
            });
            let top_level = [&KEYS[..], &[ALONE]].concat();
            let layers = table.entry(LAYERS).filter(|_| is_complete).and_then(|entry| layers::parse(entry, &program, &top_level, to));
            let alone = table.entry(ALONE).is_some_and(|entry| layers::alone(entry, &program.steps, to));
            let writes = program.steps.iter().any(|step| step.op.ends_with('_'));
            let is_mistyped = template.table.entries().iter().any(|entry| !KEYS.contains(&entry.key.as_str()) && !MORE_KEYS.contains(&entry.key.as_str()) && entry.key != "case");
            let has_run = table.get(SCRIPT).is_some() || table.get("run").is_some_and(|run| run.items().iter().any(|line| line.as_str().is_none_or(|text| !text.trim().is_empty())));
            if let Some(entry) = table.entry("grad").or(table.entry(TRAIN)).or(table.entry("raises").filter(|_| raises))
                && !has_run && is_complete && !is_mistyped
            {
                to.push(entry.key_span.error(format!("`{}` needs a `run`", entry.key)).help("add `run = \"y = ...\"` above the first [table]"));
            } else if outputs.is_empty() && grad.is_empty() && !raises && !writes && is_complete && !is_mistyped {
                let help = "name a result, as in `run = \"y = exp(x)\"`, or list inputs in `outputs` for a round trip";
                to.push(template.span.error("this case compares nothing").help(help));
            }
            let mut tolerance = Overrides::default();
            tolerances.iter().for_each(|node| tolerance.extend(Overrides::parse(node, &KEYS, to)));
            let tags = to.keep(table.read("tags", Node::strings));
            let seed = to.keep(table.read("seed", Node::size));
            Some(Case {
                selector: id.clone(),
                id,
                file: self.root.span.source.name.clone(),
                line,
                tags: tags?.unwrap_or_default(),
                seed: seed?.unwrap_or(0) as u64,
                inputs,
                steps: program.steps,
                outputs: outputs.into_iter().collect(),
                grad,
                raises,
                train,
                layers: layers.unwrap_or_default(),
                alone,
                tolerance,
            })
        })
    }
}

/// Reports the `keys` that mean nothing beside the table `own`.
fn check_beside(table: &Table, own: &str, keys: &[&str], why: &str, to: &mut Diagnostics) {
    for entry in keys.iter().filter_map(|key| table.entry(key)) {
        let error = entry.key_span.error(format!("`{}` does not go with [{own}]", entry.key));
        to.push(error.help(why));
    }
}

fn gradient(item: &Node, names: &[String], inputs: &[InputSpec]) -> crate::doc::Result<String> {
    let name =
        item.str().map_err(|error| error.help("`grad` lists inputs, as in `grad = [\"x\"]`"))?;
    if !names.iter().any(|known| known == name) {
        let error = item.span.error(format!("`grad` lists inputs, and `{name}` is not one"));
        return Err(error.help(suggest(name, names.iter().map(String::as_str))));
    }
    match inputs.iter().find(|input| input.name == name && !input.dtype.is_float()) {
        Some(input) => {
            Err((item.span.error(format!("`{name}` is {}, which has no gradient", input.dtype)))
                .help("put the float dtypes in a [[case]] of their own"))
        }
        None => Ok(name.into()),
    }
}

/// Reports top-level keys that were typed below `[matrix]`. They are those that no `$key` names.
fn check_misplaced(axes: &Table, template: &Template, to: &mut Diagnostics) -> Option<()> {
    to.clean(|to| {
        for entry in axes.entries().iter().filter(|entry| KEYS.contains(&entry.key.as_str())) {
            if !mentions(&template.table, &format!("${}", entry.key)) {
                to.push(entry.misplaced("[matrix]"));
            }
        }
        Some(())
    })
}

/// Whether `word` stands, as a whole word, in any text of `table`.
fn mentions(table: &Table, word: &str) -> bool {
    fn within(node: &Node, word: &str) -> bool {
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        match &node.value {
            Value::Str(text) => text.match_indices(word).any(|(at, _)| {
                let is_own_start =
                    !word.starts_with(is_name) || !text[..at].ends_with(|c| is_name(c) || c == '$');
                is_own_start && !text[at + word.len()..].starts_with(is_name)
            }),
            Value::List(items) => items.iter().any(|item| within(item, word)),
            Value::Table(table) => mentions(table, word),
            _ => false,
        }
    }
    table.entries().iter().any(|entry| entry.key != "case" && within(&entry.node, word))
}

/// A `[[case]]` with the keys at the top of its file. Inputs and matrix keys are inherited one by
/// one, where the case mentions them, and so are all the keys of `[train]`.
fn inherit(shared: &Table, own: &Table) -> Table {
    let mut merged = shared.overlaid(own);
    let part = |table: &Table, key| table.get(key).and_then(|node| node.table().ok().cloned());
    if let (Some(from_file), Some(train), Some(entry)) =
        (part(shared, TRAIN), part(own, TRAIN), own.entry(TRAIN))
    {
        let is_length = |entry: &Entry| ["steps", "epochs"].contains(&entry.key.as_str());
        let has_length = train.entries().iter().any(is_length);
        let kept = from_file.entries().iter().filter(|entry| !has_length || !is_length(entry));
        let value = Value::Table(kept.cloned().collect::<Table>().overlaid(&train));
        let entry = Entry { node: Node { value, ..entry.node.clone() }, ..entry.clone() };
        merged = merged.overlaid(&[entry].into_iter().collect());
    }
    for key in ["inputs", "matrix"] {
        let (Some(from_file), Some(entry)) = (part(shared, key), merged.entry(key).cloned()) else {
            continue;
        };
        if entry.node.table().is_err() {
            continue;
        }
        let own_part = part(own, key).unwrap_or_default();
        // A field of the case's own matrix values stands in for a key of the file's.
        let own_values = || own_part.entries().iter().flat_map(|entry| entry.node.items());
        let is_replaced = |entry: &Entry| {
            key == "matrix"
                && own_values()
                    .any(|value| value.table().is_ok_and(|fields| fields.get(&entry.key).is_some()))
        };
        let from_file: Table =
            from_file.entries().iter().filter(|entry| !is_replaced(entry)).cloned().collect();
        let all = from_file.overlaid(&own_part);
        let with = |table: Table| {
            let node = Node { value: Value::Table(table), ..entry.node.clone() };
            merged.overlaid(&[Entry { node, ..entry.clone() }].into_iter().collect())
        };
        let users: Table = with(all.clone())
            .entries()
            .iter()
            .filter(|e| !["name", "tags", "description"].contains(&e.key.as_str()))
            .cloned()
            .collect();
        let passes_all = part(&users, SCRIPT).is_some_and(|script| script.get("args").is_none());
        let is_wanted = |entry: &&Entry| {
            let fields = entry
                .node
                .items()
                .iter()
                .filter_map(|item| item.table().ok())
                .flat_map(Table::entries);
            own_part.get(&entry.key).is_some()
                || KEYS.contains(&entry.key.as_str())
                || match key {
                    "inputs" => passes_all || mentions(&users, &entry.key),
                    _ => fields
                        .chain([*entry])
                        .any(|entry| mentions(&users, &format!("${}", entry.key))),
                }
        };
        merged = with(all.entries().iter().filter(is_wanted).cloned().collect());
    }
    merged
}
