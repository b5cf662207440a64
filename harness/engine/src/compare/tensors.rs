//! Compares the tensors of two dumps, whatever their formats.

use indexmap::{IndexMap, IndexSet};
use twinsor_core::arrays::safetensors;
use twinsor_core::files::is_same;
use twinsor_core::golden::{Golden, RECORD_KEY};
use twinsor_core::outcome::{Comparison, Difference, Outcome, Verdict};
use twinsor_core::program::Role;
use twinsor_core::text::{clipped, counted, shown};
use twinsor_core::tolerance::{Rule, Tolerance};
use twinsor_dumps::{Dump, Entry};
use twinsor_judge::{self as judge, Reference, Scaled, slice};
use twinsor_protocol::{DType, Tensor};
use twinsor_report::{Detail, TensorPreview};

use super::precision::{self, Common};
use super::{AdapterSettings, Compared, FileResult, Side, large};

/// What a file that holds one tensor calls it.
const ARRAY: &str = "the array";
pub(super) const FILE: &str = "the file";

/// NumPy's long doubles, real and complex, whose bits mean something else on each machine.
const LONG_DOUBLES: [&str; 4] = ["f12", "f16", "c24", "c32"];

/// The keys of GGUF that describe a file, and not its model.
const DESCRIPTIVE: [&str; 3] = ["general.", "split.", "quantize."];

struct Comparer<'a> {
    settings: &'a AdapterSettings<'a>,
    outcome: Outcome,
    detail: Detail,
    /// For each dtype that unlike tensors were compared at, their types on each side.
    mixed: IndexMap<DType, [IndexSet<String>; 2]>,
}

pub(super) fn compare(mut wanted: Dump, mut found: Dump, settings: &AdapterSettings) -> Compared {
    let differs = |message: String| Ok(Outcome::new(Verdict::Different, message).into());
    if is_rejection(&wanted) != is_rejection(&found) {
        return differs("one side rejects the program, and the other runs it".into());
    }
    let is_blank = |entry: &Entry| entry.shape.contains(&0);
    let is_empty = !is_rejection(&wanted) && wanted.tensors.values().all(is_blank);
    let ours = own_golden(&wanted)?;
    if let Some(ours) = &ours {
        let outputs =
            ours.record.outputs.iter().filter_map(|name| wanted.tensors.swap_remove_entry(name));
        wanted.tensors = outputs.collect();
        found.tensors.retain(|name, _| !name.contains('@'));
        // Only a model's case asks for its steps alone.
        let is_optional = |name: &str| Role::Alone.is(name) && ours.record.layers.is_empty();
        wanted.tensors.retain(|name, _| !is_optional(name) || found.tensors.contains_key(name));
    }
    let is_single = [&wanted, &found].iter().any(|dump| dump.tensors.contains_key(""));
    if is_single {
        let (Some(golden), Some(current)) = (wanted.only().cloned(), found.only().cloned()) else {
            let (own, right) = (counted(found.tensors.len(), "tensor"), wanted.tensors.len());
            return differs(format!("holds {own}, but the golden holds {right}"));
        };
        let named = wanted.tensors.keys().chain(found.tensors.keys()).find(|name| !name.is_empty());
        let unnamed = if settings.adapter == "bytes" { FILE } else { ARRAY };
        let name = named.map_or(unnamed, String::as_str).to_string();
        (wanted.tensors, found.tensors) =
            ([(name.clone(), golden)].into(), [(name, current)].into());
    }
    for (name, golden) in &mut wanted.tensors {
        let Some(current) = found.tensors.get_mut(name) else { continue };
        if is_same(golden.file(), current.file()) {
            return Err("this is the golden file itself, through a link".into());
        }
        current.adopt_shape(&golden.shape);
        golden.adopt_shape(&current.shape);
        if is_single
            && ours.is_none()
            && let Some(compared) = large::compare(name, [golden, current], settings)
        {
            return compared;
        }
    }
    let mut comparer = Comparer {
        settings,
        outcome: Outcome::default(),
        detail: Detail::default(),
        mixed: IndexMap::new(),
    };
    let answer = match &ours {
        Some(_) => found.tensors.values().map(Entry::load).collect::<Result<_, _>>()?,
        None => Vec::new(),
    };
    let answered = |name: &str| answer.get(found.tensors.get_index_of(name)?);
    for (name, golden) in &wanted.tensors {
        match (found.tensors.get(name), &ours, answered(name)) {
            (None, ..) => comparer.differ(name, "is missing from the current file"),
            (Some(current), Some(_), _) if current.stored != golden.stored => comparer.differ(
                name,
                format!("is {}, but the golden is {}", current.stored, golden.stored),
            ),
            (_, Some(ours), Some(current)) => comparer.by_budget(name, ours, current, answered),
            (Some(current), ..) => comparer.entries(name, [golden, current])?,
        }
    }
    for name in found.tensors.keys().filter(|name| !wanted.tensors.contains_key(*name)) {
        comparer.differ(name, "is extra: the golden file lacks it");
    }
    comparer.values(&wanted, &found);
    let Comparer { mut outcome, detail, mixed, .. } = comparer;
    let note = |(dtype, sides): (_, [IndexSet<_>; 2])| {
        let [golden, current] = sides.map(|names| Vec::from_iter(names).join(", "));
        format!("compared at {dtype}: the golden is {golden}, and the current side {current}")
    };
    outcome.warnings.splice(..0, mixed.into_iter().map(note));
    outcome.conclude(ours.as_ref().and_then(|ours| ours.record.inconclusive.as_deref()));
    if let (None, Some((cause, _))) = (&ours, outcome.message.split_once("\nhint: ")) {
        outcome.message = format!("{cause}\nsave both sides in a wider dtype");
    }
    Ok(FileResult { outcome, detail, is_empty })
}

fn is_rejection(dump: &Dump) -> bool {
    let record = dump.metadata.get(RECORD_KEY).map(|text| serde_json::from_str(text));
    record.is_some_and(|record| {
        record.is_ok_and(|own: serde_json::Value| own.get("rejected").is_some())
    })
}

/// Twinsor's own goldens bring their budgets.
fn own_golden(dump: &Dump) -> Result<Option<Golden>, String> {
    let Some(entry) =
        dump.tensors.values().next().filter(|_| dump.metadata.contains_key(RECORD_KEY))
    else {
        return Ok(None);
    };
    let side = Side::read(entry.file())?;
    let golden =
        safetensors::read(&side.bytes).and_then(|own| Golden::from_contents(&own).transpose());
    golden.map_err(|cause| side.unreadable(cause))
}

impl Comparer<'_> {
    fn differ(&mut self, name: &str, message: impl Into<String>) {
        self.outcome.differ(Difference::new(name, message));
    }

    fn warn(&mut self, warning: String) {
        let warnings = &mut self.outcome.warnings;
        warnings.extend((!warnings.contains(&warning)).then_some(warning));
    }

    fn entries(&mut self, name: &str, entries: [&Entry; 2]) -> Result<(), String> {
        let [golden, current] = entries;
        let tensors = [golden.load()?, current.load()?];
        let is_long =
            |own: &&Entry| !own.is_numeric() && LONG_DOUBLES.contains(&own.stored.as_str());
        if let Some(long) = entries.into_iter().find(is_long).filter(|_| tensors[0] != tensors[1]) {
            let cause = "it holds long doubles, which differ between machines; save them as f64";
            return Err(twinsor_dumps::unreadable(long.file(), cause));
        }
        let is_alike = golden.stored == current.stored;
        let is_bitwise = tensors[0] == tensors[1];
        let Common { tensors: [right, own], unchecked } =
            match precision::common(name, entries, tensors) {
                Ok(common) => common,
                Err(message) => {
                    self.differ(name, message);
                    return Ok(());
                }
            };
        if !is_alike && right.dtype.format().is_some() {
            for (names, own) in self.mixed.entry(right.dtype).or_default().iter_mut().zip(entries) {
                names.insert(if own.stored == Entry::FP8 { "fp8" } else { &own.stored }.into());
            }
        }
        if !is_bitwise {
            self.outcome.add(Comparison::Close(0.0));
            if entries.iter().any(|own| own.stored == Entry::FP8) && right.dtype == DType::F8E4M3FN
            {
                let advice = "npy does not say which fp8 it holds, so it is read as float8_e4m3fn; \
                              name another with --adapter 'PATTERN=DTYPE'";
                self.warn(advice.into());
            }
        }
        self.outcome.unchecked.extend(unchecked);
        let mut comparison = self.by_default(name, &right, &own)?;
        let quantised =
            entries.into_iter().find(|own| own.dtype == DType::F32 && own.stored != "f32");
        if let (Comparison::Different(difference), Some(own), false) =
            (&mut comparison, quantised, is_alike)
        {
            let hint = format!(
                "{} is read dequantised, and only --atol allows for its rounding",
                own.stored
            );
            difference.hints.push(hint);
        }
        self.outcome.add(comparison);
        Ok(())
    }

    fn by_default(
        &mut self,
        name: &str,
        right: &Tensor,
        current: &Tensor,
    ) -> Result<Comparison, String> {
        let (mut tolerance, is_scaled) = self.settings.without_budget(Some(right.dtype));
        self.outcome.judged_by(&tolerance);
        let sample = |elements| Ok::<_, String>(slice(right, elements));
        let scaled = (is_scaled && right.shape == current.shape)
            .then(|| Scaled::new(&tolerance, (right.dtype, &right.shape), sample))
            .transpose()?;
        let budget = scaled.as_ref().and_then(|scaled| {
            tolerance = scaled.tolerance.clone();
            (right.data != current.data).then(|| scaled.budget(right, current).0)
        });
        let reference = Reference { budget: budget.as_ref(), ..right.into() };
        if !is_scaled {
            judge::count_unchecked(&mut self.outcome, name, reference, &tolerance);
        }
        let mut comparison = judge::compare(name, reference, current, &tolerance, false);
        scaled.inspect(|scaled| scaled.explain(&mut comparison));
        self.preview(&comparison, reference, current, &tolerance);
        Ok(comparison)
    }

    fn by_budget<'a>(
        &mut self,
        name: &str,
        golden: &Golden,
        current: &Tensor,
        others: impl Fn(&str) -> Option<&'a Tensor>,
    ) {
        let tolerance = self.settings.tolerance(Rule::Budget(1.0), Some(current.dtype));
        self.outcome.judged_by(&tolerance);
        let comparison =
            judge::against(&mut self.outcome, golden, name, current, others, &tolerance, false);
        if matches!(comparison, Comparison::Different(_))
            && let Some((reference, aligned)) = Reference::of(golden, name, current, &tolerance)
        {
            self.preview(&comparison, reference, aligned.as_ref().unwrap_or(current), &tolerance);
        }
        self.outcome.add(comparison);
    }

    /// Of the first difference.
    fn preview(
        &mut self,
        comparison: &Comparison,
        reference: Reference,
        current: &Tensor,
        tolerance: &Tolerance,
    ) {
        if let (Comparison::Different(difference), None) = (comparison, &self.detail.preview) {
            let errors = reference.errors(current, tolerance);
            self.detail.preview = TensorPreview::new(difference, reference.golden, current, errors);
        }
    }

    /// What is no tensor must be equal too, where both formats can hold it.
    fn values(&mut self, golden: &Dump, current: &Dump) {
        let extra = current.values.keys().filter(|key| !golden.values.contains_key(*key));
        let has_gguf = [golden, current].iter().any(|dump| dump.adapter == "gguf");
        let is_data =
            |key: &&String| !has_gguf || !DESCRIPTIVE.iter().any(|own| key.starts_with(own));
        let mut passed = Vec::new();
        for key in golden.values.keys().chain(extra).filter(is_data) {
            match [golden, current].map(|dump| dump.values.get(key)) {
                [right, own] if right == own => {}
                [Some(right), Some(own)] => {
                    let same = right.chars().zip(own.chars()).take_while(|(a, b)| a == b).count();
                    let [right, own] = [right, own].map(|text| excerpt(text, same));
                    self.differ(key, format!("is {own}, but the golden is {right}"));
                }
                _ if has_gguf || golden.adapter != current.adapter => passed.push(key.clone()),
                [Some(_), _] => self.differ(key, "is missing from the current file"),
                _ => self.differ(key, "is extra: the golden file lacks it"),
            }
        }
        passed.extend(golden.skipped.iter().chain(&current.skipped).map(|file| shown(file)));
        if !passed.is_empty() {
            self.warn(format!(
                "not compared, being no tensors: {}",
                clipped(&passed.join(", "), 200)
            ));
        }
    }
}

/// The part of `text` around the character `at`.
fn excerpt(text: &str, at: usize) -> String {
    let start = text.char_indices().nth(at.saturating_sub(30)).map_or(0, |(start, _)| start);
    format!("`{}{}`", if start > 0 { "..." } else { "" }, clipped(&text[start..], 60))
}
