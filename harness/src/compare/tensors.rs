//! The adapters for arrays: safetensors, npy, npz and raw bytes.

use indexmap::IndexMap;
use twinsor_protocol::{DType, Tensor};

use super::{Compared, Settings, Side};
use crate::arrays::safetensors::{self, Contents};
use crate::arrays::{Array, npy, npz};
use crate::judge::{
    self, Comparison, Difference, Outcome, Reference, Verdict, against_golden, assert_close,
};
use crate::report::{Detail, Portrait};
use crate::tolerance::Rule;
use crate::tree::{Golden, RECORD_KEY};

/// What a file that holds one tensor calls it.
pub(super) const ARRAY: &str = "the array";
pub(super) const FILE: &str = "the file";

pub(super) fn compare(
    mut golden: Side,
    mut current: Side,
    settings: &Settings,
    detail: &mut Detail,
) -> Compared {
    let (mut wanted, mut found) =
        (read(&mut golden, settings.adapter)?, read(&mut current, settings.adapter)?);
    let is_rejection = |contents: &Contents| {
        let record = contents
            .metadata
            .get(RECORD_KEY)
            .and_then(|text| serde_json::from_str::<serde_json::Value>(text).ok());
        record.is_some_and(|record| record.get("rejected").is_some())
    };
    if is_rejection(&wanted) != is_rejection(&found) {
        return Ok(Outcome::new(
            Verdict::Different,
            "one side rejects the program, and the other runs it",
        ));
    }
    // Twinsor's own goldens bring their budgets.
    let ours =
        Golden::from_contents(&wanted).transpose().map_err(|cause| golden.unreadable(cause))?;
    if let Some(ours) = &ours {
        let outputs =
            ours.record.outputs.iter().filter_map(|name| wanted.arrays.swap_remove_entry(name));
        wanted.arrays = outputs.collect();
        found.arrays.retain(|name, _| !name.contains('@'));
    }
    let mut outcome = Outcome::default();
    for (name, array) in &wanted.arrays {
        let dtype = array.tensor.dtype;
        let Some(other) = found.arrays.get(name) else {
            outcome.differ(Difference::new(name, "is missing from the current file"));
            continue;
        };
        if other.declared != array.declared {
            outcome.differ(Difference::new(
                name,
                format!("is {}, but the golden is {}", other.declared, array.declared),
            ));
            continue;
        }
        let tolerance = settings.tolerance(
            if ours.is_some() { Rule::Budget(1.0) } else { assert_close(dtype) },
            Some(dtype),
        );
        let comparison = match &ours {
            Some(ours) => {
                against_golden(ours, name, &other.tensor, &tolerance, false, &mut outcome.warnings)
            }
            None => {
                outcome.warnings.extend(judge::looseness(name, (&array.tensor).into(), &tolerance));
                judge::compare(name, (&array.tensor).into(), &other.tensor, &tolerance, false)
            }
        };
        if let (Comparison::Different(difference), None) = (&comparison, &detail.portrait) {
            let known =
                ours.as_ref().and_then(|ours| Reference::of(ours, name, &other.tensor, &tolerance));
            let (reference, aligned) = known.unwrap_or(((&array.tensor).into(), None));
            let current = aligned.as_ref().unwrap_or(&other.tensor);
            detail.portrait = Portrait::new(difference, reference, current, &tolerance);
        }
        outcome.add(comparison);
    }
    for name in found.arrays.keys().filter(|name| !wanted.arrays.contains_key(*name)) {
        outcome.differ(Difference::new(name, "is extra: the golden file lacks it"));
    }
    Ok(outcome)
}

fn read(side: &mut Side, adapter: &str) -> Result<Contents, String> {
    let bytes = std::mem::take(&mut side.bytes);
    let plain = |arrays: IndexMap<String, Array>| Contents { arrays, metadata: Default::default() };
    let contents = match adapter {
        "safetensors" => safetensors::read(&bytes),
        "npy" => npy::read(bytes).map(|array| plain([(ARRAY.into(), array)].into())),
        "npz" => npz::read(&bytes).map(plain),
        _ => {
            let tensor = Tensor { dtype: DType::U8, shape: vec![bytes.len()], data: bytes };
            Ok(plain([(FILE.into(), Array { declared: "bytes".into(), tensor })].into()))
        }
    };
    contents.map_err(|cause| side.unreadable(cause))
}
