//! The file that says which of a port's dumps is which layer of a model.

use std::path::Path;

use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Result, Span, closest};
use twinsor_core::document::{self, Node, Table, Value};
use twinsor_core::text::{aligned, shown};

use super::arrange::Arrangement;
use super::dumps::Place;
use super::outline::{Outline, title};
use super::{pattern, slice};

const FILES: &str = "files";
const KEYS: [&str; 6] = ["layer", "step", "output", "reshape", "permute", "slice"];

const STARTER: &str = "`twinsor show CASE --layers` prints a map with every layer";

/// One dump, or a pattern for many.
#[derive(Clone)]
pub struct MappedDump {
    /// Its path in the folder, with or without the ending, or its name in a file of many.
    pub file: String,
    pub layer: String,
    /// The op of one of the layer's own steps, or the name of a result.
    pub step: Option<String>,
    output: Option<usize>,
    pub arrangement: Arrangement,
    span: Span,
}

/// There is at least one entry, or else an error.
pub fn read(path: &Path, to: &mut Diagnostics) -> Vec<MappedDump> {
    let mut entries = Vec::new();
    to.clean(|to| {
        let root = document::read(path, to)?;
        let top = to.keep(root.table())?;
        for stray in top.entries().iter().filter(|entry| entry.key != FILES) {
            let error = stray.key_span.error(format!("unknown key `{}` in a map", stray.key));
            to.push(error.help("a map is one table: write [files] above its entries"));
        }
        collect(to.keep(top.read(FILES, Node::table))??, "", &mut entries, to);
        Some(())
    });
    if entries.is_empty() && !to.has_errors() {
        let error = Diagnostic::new(format!("{} maps no file", shown(path)));
        to.push(error.help("under [files], write a line such as \"mine.npy\" = \"blocks.0\""));
    }
    entries
}

fn collect(table: &Table, prefix: &str, entries: &mut Vec<MappedDump>, to: &mut Diagnostics) {
    for document::Entry { key, node, .. } in table.entries() {
        let name = format!("{prefix}{key}");
        let is_entry = |own: &Table| {
            node.span.text().starts_with('{')
                || own.entries().is_empty()
                || own.get("layer").is_some_and(|layer| layer.table().is_err())
                || ["reshape", "permute", "slice"].iter().any(|key| own.get(key).is_some())
        };
        match &node.value {
            // TOML takes a name with dots and without quotes apart.
            Value::Table(inner) if !is_entry(inner) => {
                collect(inner, &format!("{name}."), entries, to)
            }
            _ => entries.extend(to.clean(|to| MappedDump::parse(&name, node, to))),
        }
    }
}

impl MappedDump {
    fn parse(name: &str, node: &Node, to: &mut Diagnostics) -> Option<Self> {
        let own = node.table().cloned().unwrap_or_default();
        own.check_keys(&format!("the entry `{name}`"), &KEYS, &[], to);
        let layer = own.get("layer").unwrap_or(node);
        let path = layer.as_str().ok_or_else(|| {
            let help = "write \"blocks.0\", or { layer = \"blocks.0\", permute = [0, 2, 1] }";
            layer.expected("a module path in quotes").help(help)
        });
        let (path, output) = (to.keep(path), to.keep(own.read("output", Node::size)));
        let (reshape, permute) = (own.read("reshape", sizes), own.read("permute", axes));
        let (reshape, permute) = (to.keep(reshape), to.keep(permute));
        let (step, slice) = (own.read("step", Node::str), own.read("slice", slice::read));
        let (step, slice) = (to.keep(step), to.keep(slice));
        if let Some(hole) = pattern::unknown_hole(path?, name) {
            let error = layer.span.error(format!("`{{{hole}}}` is not in the file's name"));
            to.push(error.help("write both, as in \"l_out-{n}\" = \"model.layers.{n}\""));
        }
        let slice = slice?.unwrap_or_default();
        Some(Self {
            file: name.replace('\\', "/"),
            layer: path?.trim().into(),
            step: step?.map(|step| step.trim().into()),
            output: output?,
            arrangement: Arrangement { reshape: reshape?, permute: permute?, slice },
            span: layer.span.clone(),
        })
    }

    /// Whether its file and its layer have `{n}` or the like in place of a number.
    pub fn is_pattern(&self) -> bool {
        pattern::has_holes(&self.file)
    }

    /// This entry for `file`, if that fits its pattern.
    pub fn for_file(&self, file: &str) -> Option<Self> {
        let numbers = pattern::numbers(&self.file, file)?;
        let layer = pattern::filled(&self.layer, &numbers);
        Some(Self { file: file.into(), layer, ..self.clone() })
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        self.span.error(message)
    }

    /// The name of the result that this stands for.
    pub fn target<'a>(&self, model: &'a Outline) -> Result<&'a str> {
        let (names, what) = match &self.step {
            None => (self.outputs(model)?, format!("the results of {}", title(&self.layer))),
            Some(step) => {
                let names = model.steps_named(&self.layer, step).map_err(|help| {
                    self.error(format!("{} has no step `{step}`", title(&self.layer))).help(help)
                })?;
                (names, format!("the steps `{step}` of {}", title(&self.layer)))
            }
        };
        // A norm that starts with `x.to(f32)` seems to hand that on too, to the residual sum.
        let is_cast =
            |name: &str| name.trim_end_matches(char::is_numeric).trim_end_matches('_') == "to";
        let only = match names[..] {
            [_] => Some(0),
            [first, _] if self.step.is_none() && is_cast(first) => Some(1),
            _ => None,
        };
        let found = self.output.or(only).and_then(|at| names.get(at));
        found.copied().ok_or_else(|| {
            let one =
                |(at, name): (usize, &&str)| format!("output = {at} is {}", model.describe(name));
            let choices: Vec<_> = names.iter().enumerate().map(one).collect();
            self.error(format!("`output` must pick one of {what}")).help(choices.join("\n"))
        })
    }

    fn outputs<'a>(&self, model: &'a Outline) -> Result<Vec<&'a str>> {
        let layer = &self.layer;
        let Some(names) = model.layers.get(layer) else {
            let near = closest(layer, model.layers.keys().map(String::as_str));
            let near = near.map(|near| format!("did you mean `{near}`? ")).unwrap_or_default();
            let error = self.error(format!("the model has no layer `{layer}` that computes"));
            let swapped = "the file goes on the left of `=`, and the layer on the right";
            let help = if layer.ends_with(".npy") { swapped.into() } else { near + STARTER };
            return Err(error.help(help));
        };
        Ok(names.iter().map(String::as_str).collect())
    }
}

fn integers(node: &Node) -> Result<Vec<i64>> {
    let one = |item: &Node| match item.value {
        Value::Int(value) => Ok(value),
        Value::Float(value) if value.fract() == 0.0 => Ok(value as i64),
        _ => Err(item.expected("a whole number")),
    };
    node.items().iter().map(one).collect()
}

fn sizes(node: &Node) -> Result<Vec<i64>> {
    let sizes = integers(node)?;
    match sizes.iter().filter(|size| **size < 0).collect::<Vec<_>>()[..] {
        [] | [-1] => Ok(sizes),
        _ => Err(node.span.error("only one size may be negative, and it must be -1")),
    }
}

fn axes(node: &Node) -> Result<Vec<i64>> {
    let axes = integers(node)?;
    let rank = axes.len() as i64;
    if (0..rank).any(|axis| !axes.contains(&axis) && !axes.contains(&(axis - rank))) {
        let error = node.span.error("`permute` must list each axis once");
        return Err(error.help("they count from 0, as in [0, 3, 1, 2]"));
    }
    Ok(axes)
}

/// A map with a line for each result of each layer, as comments.
pub fn starter(model: &Outline) -> String {
    let mut rows = Vec::new();
    for (layer, names) in &model.layers {
        let path = serde_json::json!(layer);
        let stem = if layer.is_empty() { "output" } else { layer };
        for (at, name) in names.iter().enumerate() {
            let (file, value) = match names.len() {
                1 => (format!("{stem}.npy"), path.to_string()),
                _ => (format!("{stem}#{at}.npy"), format!("{{ layer = {path}, output = {at} }}")),
            };
            let line = format!("# {} = {value}", serde_json::json!(file));
            rows.push(vec![line, format!("# {}", model.describe(name))]);
        }
    }
    let top = "# The layers in execution order. Uncomment those that you dump, and rename their files.\n\
               # An entry may also be { layer = \"...\", reshape = [...], permute = [...] }.";
    format!("{top}\n[{FILES}]\n{}", aligned(&rows).join("\n"))
}

/// The map that gives these pairs again. The `unpaired` files are comments.
pub fn written(model: &Outline, found: &[(&str, &Place)], unpaired: &[&str]) -> String {
    let text = |text: &str| serde_json::json!(text).to_string();
    let mut lines = vec![format!("[{FILES}]")];
    for (file, Place { layer, result, arrangement, .. }) in found {
        let outputs = model.layers.get(layer).map_or(&[][..], Vec::as_slice);
        let mut keys = vec![format!("layer = {}", text(layer))];
        keys.extend(match outputs.iter().position(|name| name == result) {
            Some(at) => (outputs.len() > 1).then(|| format!("output = {at}")),
            None => Some(match model.call_number(layer, result) {
                Some((op, at)) => format!("step = {}, output = {at}", text(op)),
                None => format!("step = {}", text(result)),
            }),
        });
        let Arrangement { reshape, permute, slice } = arrangement;
        keys.extend(reshape.iter().map(|sizes| format!("reshape = {sizes:?}")));
        keys.extend(permute.iter().map(|axes| format!("permute = {axes:?}")));
        keys.extend((!slice.is_empty()).then(|| format!("slice = \"{}\"", slice::show(slice))));
        let value =
            if keys.len() == 1 { text(layer) } else { format!("{{ {} }}", keys.join(", ")) };
        lines.push(format!("{} = {value}", text(file)));
    }
    lines.extend(unpaired.iter().map(|file| format!("# {} = \"?\"", text(file))));
    lines.join("\n") + "\n"
}
