//! The custom ops that a case calls, as the oracle needs them.

use indexmap::IndexMap;
use serde_json::json;
use twinsor_core::aten::Kind;
use twinsor_core::case::CustomOp;
use twinsor_core::diagnostic::Diagnostics;
use twinsor_protocol::Step;

use super::files::Files;
use super::inherit::any_text;
use super::ops::Ops;
use super::reference;

impl Ops<'_> {
    /// The ops that `steps` call, each after those that its own reference calls.
    pub fn define<'s>(
        &self,
        steps: impl Iterator<Item = &'s Step>,
        files: &mut Files,
        to: &mut Diagnostics,
    ) -> Vec<CustomOp> {
        let mut defined = IndexMap::new();
        steps.for_each(|step| self.visit(&step.op, &mut Vec::new(), &mut defined, files, to));
        let called = defined.len();
        // The others are checked too, if they can be without a matrix.
        if self.tables.values().all(|(_, table)| !any_text(table, &|text| text.contains('$'))) {
            for name in self.tables.keys() {
                self.visit(name, &mut Vec::new(), &mut defined, files, to);
            }
        }
        defined.into_values().take(called).flatten().collect()
    }

    fn visit(
        &self,
        op: &str,
        callers: &mut Vec<&'static str>,
        defined: &mut IndexMap<&'static str, Option<CustomOp>>,
        files: &mut Files,
        to: &mut Diagnostics,
    ) {
        let Some((name, entry)) = self.find(op) else { return };
        if let Some(at) = callers.iter().position(|caller| *caller == name) {
            let error = entry.key_span.error(format!("the reference of `{name}` calls itself"));
            return to.push(error.help(format!("{} -> {name}", callers[at..].join(" -> "))));
        }
        if defined.contains_key(name) {
            return;
        }
        let (op, steps) = self.read(name, files, to).unzip();
        callers.push(name);
        for step in steps.iter().flatten() {
            self.visit(&step.op, callers, defined, files, to);
        }
        callers.pop();
        defined.insert(name, op);
    }

    /// The op, and the steps of its reference if that is lines.
    fn read(
        &self,
        name: &'static str,
        files: &mut Files,
        to: &mut Diagnostics,
    ) -> Option<(CustomOp, Vec<Step>)> {
        let signature = to.keep(self.signature(name))?;
        let body = if self.tables.contains_key(name) {
            let node = to.keep(self.value(name, "reference"))?;
            reference::parse(node, signature, self, self.point, files, to)?
        } else {
            reference::shipped(name, self.value(name, "description").ok()?.as_str()?)
        };
        let params = signature.params.iter().map(|param| {
            json!({
                "name": param.name,
                "tensor": param.ty.kind == Kind::Tensor,
                "keyword": param.keyword_only,
                "written": param.is_written,
            })
        });
        let returns = signature.results.iter().map(|result| {
            json!({
                "tensor": result.ty.kind == Kind::Tensor,
                "list": result.ty.list.is_some(),
                "optional": result.ty.is_optional,
                "alias": result.alias,
            })
        });
        let mut definition = body.definition;
        definition["params"] = params.collect();
        definition["returns"] = returns.collect();
        let op = CustomOp {
            name: name.into(),
            schema: self.value(name, "schema").ok()?.as_str()?.into(),
            reference: body.text,
            folder: files.folder.into(),
            signature,
            definition,
        };
        Some((op, body.steps))
    }
}
