//! From the tables of one expectations file to its entries.

use twinsor_core::aten::op_name;
use twinsor_core::case::LAYOUTS;
use twinsor_core::convention::Convention;
use twinsor_core::diagnostic::{Diagnostics, Result};
use twinsor_core::document::{Node, Table};
use twinsor_core::outcome::{Bounds, Limit, POISON, Verdict, causes};

use super::{Expectation, Expectations, Selector};

/// Each is also the name of a list of tables.
const KINDS: [Verdict; 3] = [Verdict::Unsupported, Verdict::Partial, Verdict::Known];
const SELECTORS: [&str; 5] = ["op", "dtype", "layout", "tag", "id"];
const INCLUDE: &str = "include";

impl Expectations {
    /// Adds the entries of one file. Returns the paths that it includes, for the caller to read.
    pub fn add<'a>(
        &mut self,
        root: &'a Node,
        is_included: bool,
        to: &mut Diagnostics,
    ) -> &'a [Node] {
        let Some(top) = to.keep(root.table()) else { return &[] };
        let keys = [&KINDS.map(Verdict::name)[..], &[INCLUDE]].concat();
        top.check_keys("an expectations file", &keys, &[], to);
        for kind in KINDS {
            let help = format!("start each entry with [[{}]], in double brackets", kind.name());
            let list = top.optional(kind.name(), |node| node.list().map_err(|e| e.help(help)), to);
            for (position, node) in list.unwrap_or_default().iter().enumerate() {
                let entry = to.clean(|to| entry(kind, position, node, to));
                self.entries.extend(entry.map(|entry| Expectation { is_included, ..entry }));
            }
        }
        top.get(INCLUDE).map_or(&[], Node::items)
    }
}

fn entry(kind: Verdict, position: usize, node: &Node, to: &mut Diagnostics) -> Option<Expectation> {
    let (table, is_known) = (to.keep(node.table())?, kind == Verdict::Known);
    let own: &[&str] = if is_known { &["max_error", "verdict", "outputs", "rejects"] } else { &[] };
    let names = causes().map(|(name, _)| (name, name));
    let is_gap = |name: &str| name == Convention::ForwardOnly.name();
    let names: Vec<_> =
        names.filter(|(name, _)| is_gap(name) != is_known && *name != POISON).collect();
    let cause: &[&str] = if kind == Verdict::Unsupported { &[] } else { &["cause"] };
    let keys = [&SELECTORS[..], &["reason", "driver", "message"], own, cause].concat();
    table.check_keys(&format!("[[{}]]", kind.name()), &keys, &[INCLUDE], to);
    // A known failure must also fail once it passes, and then there is no message to find it by.
    let is_by_message = !is_known && table.get("message").is_some();
    if !is_by_message
        && table.get("cause").is_none()
        && SELECTORS.iter().all(|key| table.get(key).is_none())
    {
        let error = node.span.error("this entry would list every case");
        to.push(error.help(format!("narrow it by {}", SELECTORS.join(", "))));
    }
    let text = |node: &Node| node.str().map(String::from);
    let selector = Selector {
        ops: list(table, "op", op, to),
        dtypes: list(table, "dtype", Node::dtype, to),
        layouts: list(table, "layout", |node| node.choice("layout", &LAYOUTS), to),
        tags: list(table, "tag", text, to),
        ids: list(table, "id", text, to),
    };
    let failures = &Verdict::ALL[Verdict::Different as usize..Verdict::OracleError as usize];
    let failure = table.optional("verdict", |node| node.choice("verdict", failures), to);
    let missing = || node.span.error("this entry gives no reason").help("add `reason = \"...\"`");
    let reason = table.read("reason", text);
    let reason =
        reason.and_then(|own| own.filter(|own| !own.trim().is_empty()).ok_or_else(missing));
    Some(Expectation {
        position,
        is_included: false,
        span: node.span.clone(),
        verdict: if is_known { failure.unwrap_or(Verdict::Different) } else { kind },
        selector,
        driver: table.optional("driver", text, to),
        messages: list(table, "message", text, to),
        causes: list(table, "cause", |node| node.choice("cause", &names).map(String::from), to),
        max_error: table.optional("max_error", Node::amount, to),
        bounds: bounds(table, to),
        reason: to.keep(reason)?,
    })
}

fn op(node: &Node) -> Result<String> {
    let typed = node.str()?;
    let unknown = |help| node.span.error(format!("unknown op `{typed}`")).help(help);
    op_name(typed).map(String::from).map_err(unknown)
}

fn bounds(table: &Table, to: &mut Diagnostics) -> Option<Bounds> {
    let outputs = table.optional("outputs", Node::table, to);
    let rejects = table.optional("rejects", Node::bool, to);
    let limits = outputs.into_iter().flat_map(Table::entries).filter_map(|output| {
        let table = to.keep(output.node.table())?;
        let keys = [
            "max_bad",
            "max_not_finite",
            "max_error",
            "misshapen",
            "not_random",
            "overruns",
            "omitted",
        ];
        table.check_keys("the bounds of an output", &keys, &[], to);
        let limit = Limit {
            max_bad: table.optional("max_bad", Node::size, to).unwrap_or(0),
            max_not_finite: table.optional("max_not_finite", Node::size, to).unwrap_or(0),
            max_error: table.optional("max_error", Node::amount, to).unwrap_or(0.0),
            not_random: table.optional("not_random", Node::bool, to).unwrap_or(false),
            overruns: table.optional("overruns", Node::bool, to).unwrap_or(false),
            misshapen: table.optional("misshapen", Node::bool, to).unwrap_or(false),
            omitted: table.optional("omitted", Node::bool, to).unwrap_or(false),
        };
        Some((output.key.clone(), limit))
    });
    let bounds = Bounds { outputs: limits.collect(), rejects: rejects == Some(true) };
    (outputs.is_some() || rejects.is_some()).then_some(bounds)
}

fn list<T>(
    table: &Table,
    key: &str,
    read: impl Fn(&Node) -> Result<T>,
    to: &mut Diagnostics,
) -> Vec<T> {
    let Some(node) = table.get(key) else { return Vec::new() };
    if node.items().is_empty() {
        let error = node.span.error("this list is empty");
        to.push(error.help(format!("add a value, or remove `{key}`")));
    }
    node.items().iter().filter_map(|item| to.keep(read(item))).collect()
}
