//! Where PyTorch's Python functions take their arguments otherwise than their ATen ops.

use twinsor_core::aten::{Param, Schema};
use twinsor_protocol::Arg;

/// Python's name for a parameter, and the names that schemas have for it.
const KEYWORDS: [(&str, &[&str]); 9] = [
    ("input", &["self", "indices"]),
    ("self", &["input"]),
    ("axis", &["dim", "dims"]),
    ("dim", &["dims"]),
    ("keepdims", &["keepdim"]),
    ("shape", &["size"]),
    ("size", &["shape", "output_size"]),
    ("split_size_or_sections", &["split_size"]),
    ("tensor", &["self"]),
];

/// The position of the parameter that `keyword` names.
pub fn keyword(schema: &Schema, keyword: &str) -> Option<usize> {
    let position = |name: &str| schema.params.iter().position(|param| param.name == name);
    let aliases =
        KEYWORDS.iter().filter(|(alias, _)| *alias == keyword).flat_map(|(_, names)| *names);
    position(keyword).or_else(|| aliases.copied().find_map(position))
}

/// The parameters that positional arguments fill, in order. The tensor whose method is called is
/// `self` wherever that stands, as in `x.where(condition, y)`.
pub fn positional(schema: &Schema, is_method: bool) -> Vec<usize> {
    let mut all: Vec<_> =
        (0..schema.params.len()).filter(|&at| !schema.params[at].keyword_only).collect();
    all.sort_by_key(|&at| is_method && schema.params[at].name != "self");
    all
}

/// The value that Python's function gives a parameter for which the schema has none.
pub fn default(schema: &Schema, param: &Param) -> Option<Arg> {
    Some(match (schema.op, param.name) {
        ("batch_norm", "training") | ("batch_norm" | "instance_norm", "cudnn_enabled") => {
            Arg::Bool(false)
        }
        ("instance_norm", "use_input_stats") => Arg::Bool(true),
        ("batch_norm" | "instance_norm", "momentum") => Arg::Float(0.1),
        ("batch_norm" | "instance_norm", "eps") => Arg::Float(1e-5),
        _ => return None,
    })
}
