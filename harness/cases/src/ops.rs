//! The table `[ops]`: custom ops, each with a schema and a reference.

use std::sync::LazyLock;

use indexmap::IndexMap;
use twinsor_core::aten::{self, Schema, custom};
use twinsor_core::diagnostic::{Diagnostics, Result, Span, closest, suggest};
use twinsor_core::document::{self, Entry, Node, Table};

use super::matrix::Point;
use super::{keys, syntax};

const KEYS: [&str; 3] = ["schema", "reference", "description"];

/// The ops that any case may call without defining them.
static SHIPPED: LazyLock<Table> = LazyLock::new(|| {
    let text = include_str!("llm.toml").into();
    let root = document::parse_toml("llm.toml", text, &mut Diagnostics::default());
    root.and_then(|root| root.table().ok().cloned()).expect("llm.toml is a table")
});

/// The ops that a case may call. Each is read when it is called, since it may need matrix keys
/// that only its callers inherit.
pub struct Ops<'a> {
    pub point: &'a Point<'a>,
    pub tables: IndexMap<&'static str, (&'a Entry, &'a Table)>,
}

impl<'a> Ops<'a> {
    pub fn parse(node: Option<&'a Node>, point: &'a Point<'a>, to: &mut Diagnostics) -> Self {
        const HEADER: &str = "start each op with a header such as [ops.\"my::attn\"]";
        let table = node.and_then(|node| to.keep(node.table().map_err(|error| error.help(HEADER))));
        let mut tables = IndexMap::new();
        for entry in table.map_or(&[][..], Table::entries) {
            let Entry { key, key_span, node } = entry;
            let Some(name) = custom::name(key).filter(|name| name == key) else {
                let error = key_span.error(format!("`{key}` cannot be the name of a custom op"));
                to.push(match node.table() {
                    Err(_) if keys::all().contains(&key.as_str()) => entry.misplaced("[ops]"),
                    _ => error.help(format!("it needs a namespace other than `aten`: {HEADER}")),
                });
                continue;
            };
            let Some(table) = to.keep(node.table().map_err(|error| error.help(HEADER))) else {
                continue;
            };
            let is_spelled_right =
                table.check_keys(&format!("the op `{name}`"), &KEYS, &keys::all(), to);
            for (key, example) in [
                ("schema", "\"(Tensor x, float eps=1e-5) -> Tensor\""),
                ("reference", "\"y = ...\"`, or `reference = \"file.py:function\""),
            ] {
                if table.get(key).is_none() && is_spelled_right.is_some() {
                    let error = key_span.error(format!("the op `{name}` has no `{key}`"));
                    to.push(error.help(format!("add `{key} = {example}`")));
                }
            }
            tables.insert(name, (entry, table));
        }
        Self { point, tables }
    }

    /// The name and the entry of `op`. A case's own comes before a shipped one.
    pub fn find(&self, op: &str) -> Option<(&'static str, &'a Entry)> {
        let own = self.tables.get_key_value(op).map(|(name, (entry, _))| (*name, *entry));
        own.or_else(|| SHIPPED.entry(op).map(|entry| (entry.key.as_str(), entry)))
    }

    /// The schema of the op that is called as `typed`, unless that is meant to be one of ATen's.
    pub fn schema(&self, typed: &str, span: &Span) -> Result<Option<&'static Schema>> {
        let shipped = || SHIPPED.entries().iter().map(|entry| entry.key.as_str());
        let names = || self.tables.keys().copied().chain(shipped());
        let unknown = |help| Err(span.error(format!("unknown op `{typed}`")).help(help));
        match custom::name(typed) {
            Some(name) if self.find(name).is_some() => Ok(Some(self.signature(name)?)),
            Some(name) => unknown(match closest(name, names()) {
                Some(_) => suggest(name, names()),
                None => format!("define it in [ops.\"{name}\"], with a `schema` and a `reference`"),
            }),
            None => match names().find(|name| name.ends_with(&format!("::{typed}"))) {
                Some(name) if aten::resolve(typed).is_err() => {
                    unknown(format!("did you mean `{name}`?"))
                }
                _ => Ok(None),
            },
        }
    }

    pub fn signature(&self, name: &'static str) -> Result<&'static Schema> {
        let node = self.value(name, "schema")?;
        custom::schema(name, node.str()?).map_err(|mistake| {
            syntax::locate(node, mistake.range).error(mistake.message).help(mistake.help)
        })
    }

    /// The value of an op's `key`, which may be one of the matrix's.
    pub fn value(&self, name: &str, key: &str) -> Result<&'a Node> {
        let (_, entry) = self.find(name).expect("the op has been found before");
        let table = entry.node.table()?;
        let missing = || entry.key_span.error(format!("the op `{name}` has no `{key}`"));
        let node = table.get(key).ok_or_else(missing)?;
        match node.as_str().and_then(|text| text.strip_prefix('$')) {
            Some(path) if !path.contains('(') => self.point.get(path, &node.span),
            _ => Ok(node),
        }
    }
}
