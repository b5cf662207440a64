//! A folder of a port's own dumps, held against a model's golden.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use twinsor_core::arrays::npy;
use twinsor_core::diagnostic::{Diagnostic, Diagnostics};
use twinsor_core::element::{Number, count};
use twinsor_core::golden::Golden;
use twinsor_core::outcome::{Comparison, Difference, Outcome};
use twinsor_core::text::{clipped, counted, shown};
use twinsor_core::tolerance::{Overrides, Rule};
use twinsor_judge::Reference;
use twinsor_protocol::{DType, Input, Tensor, contiguous_strides, element_count};
use twinsor_report::{Detail, TensorPreview};
use walkdir::WalkDir;

use super::map::MappedDump;
use super::{AdapterSettings, Side};

pub struct Port<'a> {
    pub golden: &'a Golden,
    pub folder: &'a Path,
    pub entries: &'a [MappedDump],
    /// From the weakest to the strongest.
    pub overrides: &'a [&'a Overrides],
}

impl Port<'_> {
    pub fn compare(&self) -> Result<(Outcome, Detail), Diagnostics> {
        let (golden, mut errors) = (self.golden, Diagnostics::default());
        let target =
            |entry| errors.keep(MappedDump::target(entry, golden)).map(|name| (name, entry));
        let mut pairs: Vec<_> = self.entries.iter().filter_map(target).collect();
        if let Err(cause) = std::fs::read_dir(self.folder) {
            let help = "twinsor compare --map FILE MODEL FOLDER takes a folder of npy files";
            errors.push(Diagnostic::io("read", self.folder, cause).help(help));
        }
        if errors.has_errors() {
            return Err(errors);
        }
        // Of layers that hand on the same tensor, the inner one finishes first.
        pairs.sort_by_key(|(name, entry)| {
            let place = golden.record.outputs.iter().position(|output| output == name);
            (place, std::cmp::Reverse(entry.layer.len()))
        });

        let (mut outcome, mut detail) = (Outcome::default(), Detail::default());
        outcome.warnings.extend(self.uncovered(&pairs).into_iter().chain(self.unmapped()));
        let mut last_right = None;
        for (name, entry) in &pairs {
            let comparison = self.one(name, entry, &mut outcome, &mut detail);
            let place = format!("{} ({})", entry.title(), entry.file);
            match (&comparison, outcome.failed, &last_right) {
                (Comparison::Different(_), false, Some(right)) => {
                    outcome.message = format!("first differs in {place}\nright up to {right}");
                }
                (Comparison::Different(_), false, None) => {
                    outcome.message = format!("first differs in {place}, the earliest in the map");
                }
                _ => last_right = Some(place),
            }
            outcome.add(comparison);
        }
        outcome.conclude(golden.record.inconclusive.as_deref());
        let is_wrong = |file: &String| outcome.differences.iter().any(|one| one.output == *file);
        let loose = outcome.unchecked.iter().filter(|one| one.is_most && !is_wrong(&one.output));
        let right = pairs.len() - outcome.differences.len() - loose.count();
        let total = format!("{right} of {} identical", counted(pairs.len(), "mapped file"));
        outcome.message = format!("{}\n{total}", outcome.message).trim_start().into();
        outcome.used = outcome.used.filter(|_| !outcome.failed);
        Ok((outcome, detail))
    }

    /// The porter knows files and layers, so the golden's `name` shows nowhere.
    fn one(
        &self,
        name: &str,
        entry: &MappedDump,
        outcome: &mut Outcome,
        detail: &mut Detail,
    ) -> Comparison {
        let (golden, file) = (self.golden, entry.file.as_str());
        let fail = |cause| {
            let message = format!("cannot stand for {}: {cause}", entry.title());
            Comparison::Different(Box::new(Difference::new(file, message)))
        };
        let Some(wanted) = golden.tensors.get(name) else {
            return fail("the golden lacks it".into());
        };
        let current = match self.load(entry).and_then(|dump| arranged(dump, entry, wanted)) {
            Ok(current) => in_dtype(current, wanted.dtype),
            Err(cause) => return fail(cause),
        };
        let settings = AdapterSettings { overrides: self.overrides, adapter: "safetensors" };
        let tolerance = settings.tolerance(Rule::Budget(1.0), Some(wanted.dtype));
        let (warned, counted) = (outcome.warnings.len(), outcome.unchecked.len());
        let mut comparison =
            twinsor_judge::against(outcome, golden, name, &current, |_| None, &tolerance, false);
        for warning in &mut outcome.warnings[warned..] {
            *warning = warning.replace(&format!("`{name}`"), file);
        }
        outcome.unchecked[counted..].iter_mut().for_each(|one| one.output = file.into());
        if let Comparison::Different(difference) = &mut comparison {
            difference.output = file.into();
            difference.message = format!("({}) {}", entry.title(), difference.message);
            if let (Some((reference, aligned)), None) =
                (Reference::of(golden, name, &current, &tolerance), &detail.preview)
            {
                let current = aligned.as_ref().unwrap_or(&current);
                detail.preview = TensorPreview::new(
                    difference,
                    reference.golden,
                    current,
                    reference.errors(current, &tolerance),
                );
            }
        }
        comparison
    }

    fn load(&self, entry: &MappedDump) -> Result<Tensor, String> {
        let mut side = Side::read(&self.folder.join(&entry.file))?;
        let array = npy::read(std::mem::take(&mut side.bytes));
        array.map_err(|cause| side.unreadable(cause))?.into_plain()
    }

    fn uncovered(&self, pairs: &[(&str, &MappedDump)]) -> Option<String> {
        let layers = &self.golden.record.layers;
        let is_covered = |name: &String| pairs.iter().any(|(own, _)| own == name);
        let lacking: Vec<_> =
            layers.keys().filter(|at| !layers[*at].iter().all(is_covered)).collect();
        let is_inside = |inner: &str, outer: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('.'))
        };
        let is_dark = |outer: &str| {
            lacking.iter().any(|own| *own == outer)
                && layers.keys().all(|at| !is_inside(at, outer) || lacking.contains(&at))
        };
        let dark: Vec<_> = lacking.iter().filter(|layer| is_dark(layer)).collect();
        let named = lacking.iter().filter(|at| !dark.iter().any(|outer| is_inside(at, outer)));
        let named = named.map(|layer| match layer.as_str() {
            "" => "the model's own output".into(),
            _ if is_dark(layer) && lacking.iter().any(|inner| is_inside(inner, layer)) => {
                format!("all of {layer}")
            }
            _ => layer.to_string(),
        });
        let (names, all) = (named.collect::<Vec<_>>().join(", "), counted(layers.len(), "layer"));
        (!lacking.is_empty()).then(|| format!("{} of {all} not covered: {names}", lacking.len()))
    }

    fn unmapped(&self) -> Option<String> {
        let mapped: HashSet<PathBuf> =
            self.entries.iter().map(|entry| self.folder.join(&entry.file)).collect();
        let files = WalkDir::new(self.folder).follow_links(true).sort_by_file_name();
        let rest: Vec<_> = (files.into_iter().flatten().map(|file| file.into_path()))
            .filter(|path| path.extension().is_some_and(|own| own.eq_ignore_ascii_case("npy")))
            .filter(|path| !mapped.contains(path))
            .map(|path| shown(path.strip_prefix(self.folder).unwrap_or(&path)))
            .collect();
        let (amount, names) = (counted(rest.len(), "file"), clipped(&rest.join(", "), 300));
        (!rest.is_empty()).then(|| format!("{amount} not in the map, and not compared: {names}"))
    }
}

/// The dump after its entry's `reshape` and `permute`, in the shape of `wanted`.
fn arranged(mut dump: Tensor, entry: &MappedDump, wanted: &Tensor) -> Result<Tensor, String> {
    let stored = dump.shape.clone();
    if let Some(sizes) = &entry.reshape {
        let known: Vec<_> = sizes.iter().filter_map(|size| usize::try_from(*size).ok()).collect();
        let rest = element_count(&known).and_then(|known| count(&dump).checked_div(known));
        let shape: Vec<_> =
            sizes.iter().map(|size| usize::try_from(*size).ok().or(rest).unwrap_or(0)).collect();
        if element_count(&shape) != Some(count(&dump)) {
            return Err(format!("it is {stored:?}, which does not reshape to {sizes:?}"));
        }
        dump.shape = shape;
    }
    if let Some(axes) = &entry.permute {
        let Tensor { dtype, shape, data } = dump;
        if axes.len() != shape.len() {
            return Err(format!("it is {shape:?}, which {axes:?} does not permute"));
        }
        let pick = |all: &[usize]| {
            axes.iter().map(|axis| all[axis.rem_euclid(axes.len() as i64) as usize]).collect()
        };
        let (strides, shape) = (pick(&contiguous_strides(&shape)), pick(&shape));
        let view = Input { name: String::new(), dtype, shape, strides, offset: 0, storage: data };
        dump = view.contiguous();
    }
    if !merges_into(&dump.shape, &wanted.shape) {
        let (shape, wanted) = (&dump.shape, &wanted.shape);
        let made = if *shape == stored { String::new() } else { format!(", made {shape:?}") };
        let is_fitting = element_count(shape) == element_count(wanted);
        let advice = if is_fitting { "; the map can `reshape` and `permute` it" } else { "" };
        return Err(format!("it is {stored:?}{made}, and the layer's is {wanted:?}{advice}"));
    }
    Ok(Tensor { shape: wanted.shape.clone(), ..dump })
}

/// Whether `wanted` is `shape` with neighbouring axes joined, axes of size 1 aside. Any other
/// change of shape could hide axes that are in the wrong order.
fn merges_into(shape: &[usize], wanted: &[usize]) -> bool {
    let counts = |shape: &[usize]| -> Vec<_> {
        (0..=shape.len()).map(|axes| element_count(&shape[..axes])).collect()
    };
    let (own, wanted) = (counts(shape), counts(wanted));
    own.last() == wanted.last() && wanted.iter().all(|count| own.contains(count))
}

/// npy has no bf16, and a port may well compute in f64 or index in i32. Floats are rounded; other
/// values are converted only if they all survive.
fn in_dtype(dump: Tensor, dtype: DType) -> Tensor {
    let mut data = Vec::new();
    (0..count(&dump)).for_each(|at| Number::at(&dump, at).encode(dtype, &mut data));
    let converted = Tensor { dtype, shape: dump.shape.clone(), data };
    let are_floats = [dump.dtype, dtype].iter().all(|own| own.format().is_some())
        && dump.dtype.is_complex() == dtype.is_complex();
    let is_faithful = dump.dtype != dtype && (are_floats || dump.values().eq(converted.values()));
    if is_faithful { converted } else { dump }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_neighbouring_axes_merge() {
        for shape in [&[1, 5, 8][..], &[5, 8], &[5, 2, 4], &[5, 1, 8, 1]] {
            assert!(merges_into(shape, &[1, 5, 8]), "{shape:?}");
        }
        for shape in [&[40][..], &[8, 5], &[2, 5, 4], &[5, 8, 2], &[5]] {
            assert!(!merges_into(shape, &[1, 5, 8]), "{shape:?}");
        }
    }
}
