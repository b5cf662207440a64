//! The `tolerance` table, as it is typed.

use std::collections::BTreeMap;

use twinsor_protocol::DType;

use super::{ADAPTERS, Override, Overrides, SCOPES, Settings};
use crate::convention::Convention;
use crate::diagnostic::{Diagnostics, Result, suggest};
use crate::document::{Entry, Node, Table};
use crate::element::dtype_names;

const SETTINGS: [&str; 13] = [
    "rtol",
    "atol",
    "ulps",
    "scale",
    "extra_rtol",
    "extra_atol",
    "compute",
    "accumulate",
    "flush_denormals",
    "profile",
    "signed_zeros",
    "pixels",
    "convention",
];

impl Overrides {
    /// Reads a `tolerance` table with the tables inside it.
    pub fn parse(node: &Node, top_level: &[&str], to: &mut Diagnostics) -> Self {
        let mut layers = Vec::new();
        read_layers(node, Default::default(), top_level, &mut layers, to);
        layers
            .sort_by_key(|layer| layer.scope.iter().rev().map(Option::is_some).collect::<Vec<_>>());
        Self(layers)
    }
}

impl Settings {
    fn parse(table: &Table, to: &mut Diagnostics) -> Self {
        let [rtol, atol, ulps, scale, extra_rtol, extra_atol, pixels] =
            ["rtol", "atol", "ulps", "scale", "extra_rtol", "extra_atol", "pixels"]
                .map(|key| table.optional(key, Node::amount, to));
        let [flush_denormals, signed_zeros] =
            ["flush_denormals", "signed_zeros"].map(|key| table.optional(key, Node::bool, to));
        let mut name = |key: &str, names: &[&'static str]| {
            let choices: Vec<_> = names.iter().map(|name| (*name, *name)).collect();
            let canonical = |node: &Node| node.as_str().and_then(DType::parse).map(DType::name);
            let read = |node| {
                canonical(node)
                    .filter(|name| names.contains(name))
                    .map_or_else(|| node.choice(key, &choices), Ok)
            };
            table.optional(key, read, to)
        };
        let compute = name("compute", &["f32", "tf32", "f16", "bf16", "q8"]);
        let accumulate = name("accumulate", &["f32", "f16", "bf16", "hopper-fp8"]);
        let profile = name("profile", &["default", "vulkan"]);
        if let (Some(entry), Some(_)) = (table.entry("scale"), rtol.or(atol).or(ulps)) {
            let error = entry.key_span.error("`scale` has no effect beside rtol, atol or ulps");
            to.push(error.help("those replace the budget that it scales; keep one or the other"));
        }
        if let Some(node) = table.get("pixels").filter(|_| pixels > Some(1.0)) {
            to.push(node.expected("a share from 0 to 1"));
        }
        Self {
            rtol,
            atol,
            ulps,
            scale,
            extra_rtol,
            extra_atol,
            compute,
            accumulate,
            flush_denormals,
            profile,
            signed_zeros,
            pixels,
            conventions: table
                .get("convention")
                .map(|own| conventions(own, to))
                .unwrap_or_default(),
        }
    }
}

fn conventions(node: &Node, to: &mut Diagnostics) -> BTreeMap<Convention, bool> {
    let help = "declare each in a line of its own, as `convention.kinks = true`";
    let Some(table) = to.keep(node.table().map_err(|error| error.help(help))) else {
        return BTreeMap::new();
    };
    table.check_keys("`convention`", &Convention::ALL.map(|(_, name, _)| name), &[], to);
    let read = |(convention, name, _)| Some((convention, table.optional(name, Node::bool, to)?));
    Convention::ALL.into_iter().filter_map(read).collect()
}

fn read_layers(
    node: &Node,
    scope: [Option<String>; 4],
    top_level: &[&str],
    layers: &mut Vec<Override>,
    to: &mut Diagnostics,
) {
    let Some(table) = to.keep(node.table()) else { return };
    // `[tolerance.f16]` is short for `[tolerance.dtype.f16]`.
    let is_short = |entry: &Entry| DType::parse(&entry.key).is_some() && scope[1].is_none();
    let mut inner: Vec<_> =
        table.entries().iter().filter(|e| is_short(e)).map(|entry| (1, entry)).collect();
    let open = || (0..SCOPES.len()).filter(|&at| scope[at].is_none());
    for at in open() {
        let named = table.optional(SCOPES[at], Node::table, to);
        inner.extend(named.into_iter().flat_map(Table::entries).map(|entry| (at, entry)));
    }
    let own = table.filtered(|entry| !is_short(entry));
    let known: Vec<_> = SETTINGS.into_iter().chain(open().map(|at| SCOPES[at])).collect();
    own.check_keys("`tolerance`", &known, top_level, to);

    if let Some(first) = own.entries().iter().find(|entry| SETTINGS.contains(&entry.key.as_str())) {
        let settings = Settings::parse(&own, to);
        layers.push(Override {
            scope: scope.clone(),
            settings,
            source: first.key_span.to_string(),
        });
    }
    for (at, entry) in inner {
        let (mut scope, mut inside) = (scope.clone(), Vec::new());
        scope[at] = Some(String::new());
        read_layers(&entry.node, scope, top_level, &mut inside, to);
        // One key may have several names, as in `op."erf elu"`.
        let names = entry.key.split([' ', ',']).filter(|name| !name.is_empty());
        let names: Vec<_> = names.collect();
        for typed in if names.is_empty() { vec![entry.key.as_str()] } else { names } {
            let Some(name) = to.keep(scope_name(SCOPES[at], typed, entry)) else { continue };
            for mut layer in inside.iter().cloned() {
                layer.scope[at] = Some(name.clone());
                layers.push(layer);
            }
        }
    }
}

fn scope_name(scope: &str, typed: &str, entry: &Entry) -> Result<String> {
    let name = match scope {
        "adapter" => ADAPTERS
            .into_iter()
            .find(|name| name.eq_ignore_ascii_case(typed))
            .ok_or_else(|| suggest(typed, ADAPTERS)),
        "dtype" => {
            DType::parse(typed).map(DType::name).ok_or_else(|| suggest(typed, dtype_names()))
        }
        "op" => crate::aten::op_name(typed),
        _ => Ok(typed),
    };
    name.map(String::from)
        .map_err(|help| entry.key_span.error(format!("unknown {scope} `{typed}`")).help(help))
}
