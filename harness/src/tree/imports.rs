//! The modules of one's own that a Python reference imports. Only Python can tell which they are,
//! so a golden lists them, each with a digest, and is stale once one of them has changed.

use std::collections::BTreeMap;
use std::fs;

use crate::case::Case;
use crate::doc::decode_text;
use crate::run::Tensors;

/// By the op's name, and then by the module's path from the folder of the op's file.
pub type Imports = BTreeMap<String, BTreeMap<String, String>>;

/// From the oracle's answer, which has the text that it ran of each, as `OP PATH`.
pub fn noted(texts: &Tensors) -> Imports {
    let mut imports = Imports::new();
    for (name, text) in texts {
        let (op, path) = name.split_once(' ').unwrap_or_default();
        imports.entry(op.into()).or_default().insert(path.into(), digest(&text.data));
    }
    imports
}

/// The first module that differs now. Where goldens are only carried, modules may be absent.
pub fn changed<'a>(case: &Case, imports: &'a Imports, may_be_absent: bool) -> Option<&'a str> {
    case.custom.iter().find_map(|op| {
        let (file, modules) = (op.python()?.0, imports.get(&op.name)?);
        let differs = |(path, before): &(&String, &String)| {
            fs::read(file.with_file_name(path))
                .map_or(!may_be_absent, |now| digest(&now) != **before)
        };
        modules.iter().find(differs).map(|(path, _)| path.as_str())
    })
}

/// Line endings do not count, since git changes them.
fn digest(bytes: &[u8]) -> String {
    blake3::hash(decode_text(bytes).as_ref().map_or(bytes, String::as_bytes)).to_string()
}
