//! The JSON of Polygraphy's `--save-outputs` and `--save-inputs`, whose arrays are npy or
//! `torch.save` files inside strings.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use crate::adapter::{HEAD, ZIP};
use crate::dump::joined;
use crate::{Dump, Source, arrays, torch};

/// What marks an object as one of Polygraphy's classes, today and in old versions.
const MARKS: [&str; 2] = ["polygraphy_class", "__polygraphy_encoded_"];

/// How the string of an array starts: npy and zip in base64, and npy as old versions wrote it.
const STARTS: [&str; 3] = ["\"k05VTVBZ", "\"UEsDB", "\"\\u0093NUMPY"];

/// An object's mark follows its data.
pub fn is_its(source: &Source, head: &[u8]) -> bool {
    let has = |bytes: &[u8], words: &[&str]| {
        let text = String::from_utf8_lossy(bytes);
        words.iter().any(|word| text.contains(word))
    };
    let tail = || source.read(source.length.saturating_sub(HEAD)..source.length);
    has(head, &STARTS) && tail().is_ok_and(|tail| has(&tail, &MARKS))
}

/// The names of runners hold the time of day, so runners go by their order. That is in a name only
/// where there are several, as is the iteration.
pub fn read(source: &Source) -> Result<Dump, String> {
    let root: Value = serde_json::from_str(&twinsor_table::decode(&source.all()?)?)
        .map_err(|cause| format!("it is cut short, or not JSON: {cause}"))?;
    let mut dump = Dump::default();
    let runs: Vec<_> = match root["lst"].as_array() {
        Some(runners) => runners.iter().map(|runner| &runner[1]).collect(),
        None => vec![&root],
    };
    for (at, run) in runs.iter().enumerate() {
        let name = if runs.len() > 1 { format!("runner{at}") } else { String::new() };
        let only = run.as_array().filter(|all| all.len() == 1).map(|all| &all[0]);
        collect(source, only.unwrap_or(run), name, &mut dump)?;
    }
    if dump.tensors.is_empty() {
        return Err("it holds none of Polygraphy's arrays".into());
    }
    Ok(dump)
}

fn collect(source: &Source, value: &Value, name: String, to: &mut Dump) -> Result<(), String> {
    match value {
        Value::Object(object) if object.keys().any(|key| is_mark(key)) => {
            if let Some(inner) = object.get("outputs").or(object.get("values")) {
                return collect(source, inner, name, to);
            }
            let inner = array(source, object).map_err(|cause| format!("in `{name}`: {cause}"))?;
            let entry = inner.only().ok_or_else(|| format!("`{name}` is not one array"))?;
            to.add(name, entry.clone())
        }
        Value::Object(object) => {
            object.iter().try_for_each(|(key, item)| collect(source, item, joined(&name, key), to))
        }
        Value::Array(items) => (items.iter().enumerate())
            .try_for_each(|(at, item)| collect(source, item, joined(&name, at), to)),
        other => {
            to.values.insert(name, other.to_string());
            Ok(())
        }
    }
}

fn is_mark(key: &str) -> bool {
    MARKS.iter().any(|mark| key.starts_with(mark))
}

fn array(source: &Source, object: &Map<String, Value>) -> Result<Dump, String> {
    let text = object.get("array").or(object.get("tensor")).and_then(Value::as_str);
    let text = text.ok_or("it is an object of Polygraphy's, but no array")?;
    let latin = || text.chars().map(|c| u8::try_from(c).ok()).collect::<Option<Vec<_>>>();
    let bytes = match text.starts_with(['\u{93}', 'P']) {
        true => latin(),
        false => BASE64_STANDARD.decode(text).ok(),
    };
    let bytes = bytes.ok_or("its base64 is damaged")?;
    let read = match object.contains_key("tensor") {
        true => torch::read,
        false if bytes.starts_with(ZIP) => arrays::npz,
        false => arrays::npy,
    };
    read(&source.part(bytes))
}
