//! ATen's vocabulary: the schema of every overload, by any of its op's usual names.

pub mod custom;
mod literal;
mod parse;
mod schema;

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

pub use literal::{ALL_ITEMS, Literal, convert, describe};
pub use schema::{Declared, Kind, List, Param, Returned, Schema, Type};
use twinsor_protocol::script;

use crate::diagnostic::closest;

const SCHEMAS: &str = include_str!("generated/schemas.txt");

/// In the line of an overload that PyTorch tags as `core`.
const CORE: &str = "  # core";

const PREFIXES: [&str; 9] = [
    "torch.ops.aten.",
    "torch.nn.functional.",
    "nn.functional.",
    "torch.Tensor.",
    "torch.",
    "Tensor.",
    "aten::",
    "aten.",
    "F.",
];

/// `linalg.inv` is `linalg_inv`.
const MODULES: [&str; 3] = ["linalg.", "special.", "fft."];

/// Python's functions whose ops have other names.
const ALIASES: [(&str, &str); 4] = [
    ("cross_entropy", "cross_entropy_loss"),
    ("nll_loss", "nll_loss_nd"),
    ("logsigmoid", "log_sigmoid"),
    ("sdpa", "scaled_dot_product_attention"),
];

/// The overloads of one op. They are parsed when first needed.
#[derive(Default)]
struct Op {
    lines: Vec<&'static str>,
    is_core: bool,
    parsed: OnceLock<Vec<Schema>>,
}

static OPS: LazyLock<BTreeMap<&str, Op>> = LazyLock::new(|| {
    let mut ops = BTreeMap::<_, Op>::new();
    for line in SCHEMAS.lines().filter(|line| !line.starts_with('#')) {
        let op = ops.entry(line.split(['.', '(']).next().unwrap_or(line)).or_default();
        op.is_core |= line.contains(CORE);
        op.lines.push(line);
    }
    ops
});

/// The overloads of the op that ATen calls `name`.
pub fn overloads(name: &str) -> Option<&'static [Schema]> {
    let op = OPS.get(name)?;
    Some(op.parsed.get_or_init(|| op.lines.iter().copied().flat_map(parse::shipped).collect()))
}

/// The ops that have an overload in the core ATen opset, by name.
pub fn core_ops() -> impl Iterator<Item = &'static str> {
    OPS.iter().filter(|(_, op)| op.is_core).map(|(name, _)| *name)
}

pub fn is_core(name: &str) -> bool {
    OPS.get(name).is_some_and(|op| op.is_core)
}

/// The overloads that a user means by `typed`, in any of its spellings, or else advice.
pub fn resolve(typed: &str) -> Result<Vec<&'static Schema>, String> {
    let name = without_prefix(typed);
    let (op, overload) = name.split_once('.').map_or((name, None), |(op, rest)| (op, Some(rest)));
    let alias = ALIASES.iter().find(|(alias, _)| *alias == name);
    let op = alias.map_or(op, |(_, op)| op);
    let Some(all) = overloads(op) else {
        return Err(
            match closest(op, OPS.keys().copied().chain(ALIASES.map(|(alias, _)| alias))) {
                Some(name) => format!("did you mean `{name}`?"),
                None => "ops have their ATen names, as in `torch.ops.aten`".into(),
            },
        );
    };
    // Unless it is named, an overload with `out` arguments is meant only where the op has no other.
    let has_plain = all.iter().any(|schema| !schema.has_out_argument());
    let is_meant = |schema: &&Schema| match overload {
        Some(name) => name == schema.overload,
        None => schema.has_out_argument() != has_plain,
    };
    let chosen: Vec<_> = all.iter().filter(is_meant).collect();
    if chosen.is_empty() {
        let names = all.iter().map(|schema| schema.overload);
        return Err(crate::diagnostic::suggest(overload.unwrap_or_default(), names));
    }
    Ok(chosen)
}

fn without_prefix(typed: &str) -> &str {
    let name = PREFIXES.iter().find_map(|prefix| typed.strip_prefix(prefix)).unwrap_or(typed);
    if !MODULES.iter().any(|module| name.starts_with(module)) {
        return name;
    }
    OPS.get_key_value(name.replacen('.', "_", 1).as_str()).map_or(name, |(op, _)| op)
}

/// The name that steps have for the op that a user means by `typed`. Any custom op may exist.
pub fn op_name(typed: &str) -> Result<&'static str, String> {
    match typed {
        script::OP => Ok(script::OP),
        _ => custom::name(typed).map_or_else(|| resolve(typed).map(|schemas| schemas[0].op), Ok),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shipped_schema_parses() {
        for (name, op) in OPS.iter() {
            assert_eq!(overloads(name).unwrap().len(), op.lines.len(), "{name}");
        }
        assert_eq!(OPS.values().map(|op| op.lines.len()).sum::<usize>(), 3120);
    }

    #[test]
    fn defaults_are_read_as_pytorch_prints_them() {
        use twinsor_protocol::{Arg, DType};
        for (op, name, expected) in [
            ("tril_indices", "dtype", Arg::DType(DType::I64)),
            ("contiguous", "memory_format", Arg::MemoryFormat("contiguous_format".into())),
            ("max_pool2d", "dilation", Arg::List(vec![Arg::Int(1); 2])),
            ("layer_norm", "eps", Arg::Float(1e-5)),
            ("_test_string_default", "a", Arg::Str(r#""'\"#.into())),
        ] {
            let param = overloads(op).unwrap()[0].params.iter().find(|param| param.name == name);
            assert_eq!(param.unwrap().default, Some(expected), "{op}");
        }
    }

    #[test]
    fn usual_spellings_name_the_aten_op() {
        for (typed, op) in [
            ("torch.nn.functional.cross_entropy", "cross_entropy_loss"),
            ("F.relu", "relu"),
            ("torch.linalg.vector_norm", "linalg_vector_norm"),
            ("aten::sum.dim_IntList", "sum"),
            ("torch.ops.my.attn", "my::attn"),
        ] {
            assert_eq!(op_name(typed), Ok(op));
        }
        assert_eq!(op_name("sofmax"), Err("did you mean `softmax`?".into()));
    }
}
