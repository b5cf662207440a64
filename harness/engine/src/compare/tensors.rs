//! The adapters for arrays: safetensors, npy, npz and raw bytes.

use indexmap::IndexMap;
use twinsor_core::arrays::safetensors::{self, Contents};
use twinsor_core::arrays::{Array, npy, npz};
use twinsor_core::golden::{Golden, RECORD_KEY};
use twinsor_core::outcome::{Comparison, Difference, Outcome, Verdict};
use twinsor_core::program::Role;
use twinsor_core::tolerance::Rule;
use twinsor_judge::{self as judge, Reference, Scaled, slice};
use twinsor_protocol::{DType, Tensor};
use twinsor_report::TensorPreview;

use super::{AdapterSettings, Compared, FileResult, Side};

/// What a file that holds one tensor calls it.
pub(super) const ARRAY: &str = "the array";
pub(super) const FILE: &str = "the file";

pub(super) fn compare(mut golden: Side, mut current: Side, settings: &AdapterSettings) -> Compared {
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
        )
        .into());
    }
    let is_empty =
        !is_rejection(&wanted) && wanted.arrays.values().all(|one| one.tensor.data.is_empty());
    // Twinsor's own goldens bring their budgets.
    let ours =
        Golden::from_contents(&wanted).transpose().map_err(|cause| golden.unreadable(cause))?;
    if let Some(ours) = &ours {
        let outputs =
            ours.record.outputs.iter().filter_map(|name| wanted.arrays.swap_remove_entry(name));
        wanted.arrays = outputs.collect();
        found.arrays.retain(|name, _| !name.contains('@'));
        // Only a model's case asks for its steps alone.
        let is_optional = |name: &str| Role::Alone.is(name) && ours.record.layers.is_empty();
        wanted.arrays.retain(|name, _| !is_optional(name) || found.arrays.contains_key(name));
    }
    let FileResult { mut outcome, mut detail, .. } = FileResult::default();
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
        let (mut tolerance, is_scaled) = match ours {
            Some(_) => (settings.tolerance(Rule::Budget(1.0), Some(dtype)), false),
            None => settings.without_budget(Some(dtype)),
        };
        outcome.judged_by(&tolerance);
        let right = &array.tensor;
        let sample = |elements| Ok::<_, String>(slice(right, elements));
        let scaled = (is_scaled && right.shape == other.tensor.shape)
            .then(|| Scaled::new(&tolerance, (dtype, &right.shape), sample))
            .transpose()?;
        let budget = scaled.as_ref().and_then(|scaled| {
            tolerance = scaled.tolerance.clone();
            (right.data != other.tensor.data).then(|| scaled.budget(right, &other.tensor).0)
        });
        let plain = Reference { budget: budget.as_ref(), ..right.into() };
        let mut comparison = match &ours {
            Some(ours) => {
                let others = |name: &str| found.arrays.get(name).map(|array| &array.tensor);
                twinsor_judge::against(
                    &mut outcome,
                    ours,
                    name,
                    &other.tensor,
                    others,
                    &tolerance,
                    false,
                )
            }
            None => {
                if !is_scaled {
                    twinsor_judge::count_unchecked(&mut outcome, name, plain, &tolerance);
                }
                judge::compare(name, plain, &other.tensor, &tolerance, false)
            }
        };
        scaled.inspect(|scaled| scaled.explain(&mut comparison));
        if let (Comparison::Different(difference), None) = (&comparison, &detail.preview) {
            let known =
                ours.as_ref().and_then(|ours| Reference::of(ours, name, &other.tensor, &tolerance));
            let (reference, aligned) = known.unwrap_or((plain, None));
            let current = aligned.as_ref().unwrap_or(&other.tensor);
            detail.preview = TensorPreview::new(
                difference,
                reference.golden,
                current,
                reference.errors(current, &tolerance),
            );
        }
        outcome.add(comparison);
    }
    for name in found.arrays.keys().filter(|name| !wanted.arrays.contains_key(*name)) {
        outcome.differ(Difference::new(name, "is extra: the golden file lacks it"));
    }
    outcome.conclude(ours.as_ref().and_then(|ours| ours.record.inconclusive.as_deref()));
    Ok(FileResult { outcome, detail, is_empty })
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
