//! Dumps held against a golden, which has only the model's own whole run.

use twinsor_core::diagnostic::Result;
use twinsor_core::element::{Number, bytes_at, count};
use twinsor_core::golden::{Golden, Part};
use twinsor_core::outcome::Comparison;
use twinsor_judge::Reference;
use twinsor_protocol::{DType, Tensor};
use twinsor_report::{LayerErrors, TensorPreview};

use super::account::{Account, Finding, percent};
use super::arrange::{in_dtype, positions};
use super::dumps::{Place, PortDump};
use super::outline::title;
use super::{Port, by_values};

pub struct Whole<'a> {
    pub port: &'a Port<'a>,
    pub golden: &'a Golden,
    /// Why the model is not run.
    pub reason: &'a str,
}

impl Whole<'_> {
    pub fn compare(&self) -> Result<Account> {
        let (Port { dumps, model, wanted, .. }, mut account) = (self.port, Account::default());
        let mut places: Vec<_> = dumps.iter().map(|dump| dump.place.clone()).collect();
        if self.port.options.map.is_none() {
            places = by_values::places(dumps, self.golden)?;
        }
        let (mut unpaired, mut has_halves) = (Vec::new(), false);
        for (dump, place) in dumps.iter().zip(&places) {
            let Some(place) = place else {
                unpaired.push(&dump.name);
                continue;
            };
            let values = dump.load()?;
            let is_f32 = self.golden.tensors.get(&place.result).is_some_and(|own| !is_half(own));
            let is_coarser = is_f32 && is_half(&values);
            let finding = self.judge(dump, values, place, &mut account);
            has_halves |= is_coarser && finding.is_wrong();
            account.findings.push(finding);
        }
        account.warn_of(&unpaired, "dump", "could not be paired with any layer's output");
        let covered: Vec<_> = places.iter().flatten().map(|own| own.result.as_str()).collect();
        account.outcome.warnings.extend(model.uncovered(&covered));
        let last = wanted.or_else(|| model.layers.get("")).and_then(|names| names.last());
        let last = last.and_then(|name| self.golden.tensors.get_key_value(name));
        // A model's last step may only reshape the result of its last layer.
        let shows = |name: &&str, last: &Tensor| {
            self.golden.tensors.get(*name).is_some_and(|own| own.data == last.data)
        };
        if let Some((name, _)) =
            last.filter(|(_, last)| !covered.iter().any(|own| shows(own, last)))
        {
            let layer = model.layers.iter().find(|(_, names)| names.contains(name));
            account.uncovered.extend(layer.map(|(layer, _)| layer.clone()));
        }
        account.notes.push(self.blind_spots(&account.findings));
        account.notes.extend(has_halves.then(|| {
            "hint: the dumps are halves and the model is not; only PyTorch can judge that".into()
        }));
        Ok(account)
    }

    fn judge(
        &self,
        dump: &PortDump,
        values: Tensor,
        place: &Place,
        account: &mut Account,
    ) -> Finding {
        let (golden, file, name) = (self.golden, dump.name.as_str(), place.result.as_str());
        let position = self.port.model.position(name);
        let Some(wanted) = golden.tensors.get(name) else {
            return Finding::misfit(file, place, position, "the golden lacks it");
        };
        let current = match completed(dump, values, place, wanted) {
            Ok(current) => current,
            Err(cause) => return Finding::misfit(file, place, position, &cause),
        };
        let (tolerance, outcome) = (self.port.tolerance(wanted.dtype), &mut account.outcome);
        let (warned, counted) = (outcome.warnings.len(), outcome.unchecked.len());
        let comparison =
            twinsor_judge::against(outcome, golden, name, &current, |_| None, &tolerance, false);
        for warning in &mut outcome.warnings[warned..] {
            *warning = warning.replace(&format!("`{name}`"), file);
        }
        outcome.unchecked[counted..].iter_mut().for_each(|one| one.output = file.into());
        let finding = Finding::new(file, place, position, comparison);
        if let (Comparison::Different(difference), None) =
            (&finding.comparison, &account.detail.preview)
            && let Some((reference, aligned)) = Reference::of(golden, name, &current, &tolerance)
        {
            let current = aligned.as_ref().unwrap_or(&current);
            let errors = reference.errors(current, &tolerance);
            account.detail.preview =
                TensorPreview::new(difference, reference.golden, current, errors);
        }
        let error =
            |at| (Number::at(&current, at).to_f64() - Number::at(wanted, at).to_f64()).abs();
        let accumulated = Some(beside(wanted, error)).filter(|own| own.is_finite());
        let (dump, layer) = (file.into(), place.layer.clone());
        let errors = LayerErrors { dump, layer, accumulated, ..LayerErrors::default() };
        Finding { errors: Some(errors), ..finding }
    }

    fn blind_spots(&self, findings: &[Finding]) -> String {
        let allowed = |one: &Finding| {
            let budget = self.golden.part(&one.place.result, Part::Budget)?;
            let share = beside(self.golden.tensors.get(&one.place.result)?, |at| {
                Number::at(budget, at).abs()
            });
            Some((share, title(&one.place.layer)))
        };
        let passing = findings.iter().filter(|one| !one.is_wrong());
        let widest = passing.filter_map(allowed).max_by(|a, b| a.0.total_cmp(&b.0));
        let widest = widest.map(|(share, layer)| {
            format!(
                "a fault within the whole run's budgets, which reach {} in {layer}",
                percent(Some(share))
            )
        });
        let later =
            findings.iter().any(Finding::is_wrong).then(|| "any fault after the first".into());
        let unseen: Vec<String> = widest.into_iter().chain(later).collect();
        let unseen =
            if unseen.is_empty() { "a fault within its budgets".into() } else { unseen.join("; ") };
        format!(
            "{}, so no dump is judged from the port's earlier ones\nwhat could not be seen: {unseen}",
            self.reason
        )
    }
}

/// The size of `errors` beside that of `tensor`, both as the root of a sum of squares.
fn beside(tensor: &Tensor, errors: impl Fn(usize) -> f64) -> f64 {
    let sizes = (0..count(tensor)).map(|at| (at, Number::at(tensor, at).abs()));
    let plain = sizes.filter(|(_, size)| *size < 1e30);
    let add =
        |(a, b): (f64, f64), (at, size): (usize, f64)| (a + errors(at).powi(2), b + size * size);
    let (error, size) = plain.fold((0.0, f64::MIN_POSITIVE), add);
    (error / size).sqrt()
}

fn is_half(tensor: &Tensor) -> bool {
    let holds = |dtype: DType| {
        let values = (0..count(tensor)).map(|at| Number::at(tensor, at).to_f64());
        dtype
            .format()
            .is_some_and(|own| values.filter(|x| x.is_finite()).all(|x| own.round(x) == x))
    };
    tensor.dtype.is_float() && (holds(DType::BF16) || holds(DType::F16))
}

/// The dump in the form of `wanted`, with the golden's elements where its slice has none.
fn completed(
    dump: &PortDump,
    values: Tensor,
    place: &Place,
    wanted: &Tensor,
) -> std::result::Result<Tensor, String> {
    let values = in_dtype(place.arrangement.applied(values)?, wanted.dtype);
    let mut made = values.shape.clone();
    if !dump.entry.has_shape && made.len() == 1 {
        let extents = super::slice::extents(&place.arrangement.slice, &wanted.shape);
        let part: Vec<_> = extents.iter().flatten().map(|(_, length)| *length).collect();
        made = if part.iter().product::<usize>() == made[0] { part } else { made };
    }
    let extents = place.arrangement.extents(&dump.entry.shape, &made, &wanted.shape)?;
    if place.arrangement.slice.is_empty() {
        return Ok(Tensor { shape: wanted.shape.clone(), ..values });
    }
    if values.dtype != wanted.dtype {
        return Err(format!("it is {}, and the layer's is {}", values.dtype, wanted.dtype));
    }
    let (mut whole, size) = (wanted.clone(), wanted.dtype.size());
    for (from, to) in positions(&extents, &wanted.shape).into_iter().enumerate() {
        whole.data[to * size..][..size].copy_from_slice(bytes_at(&values, from));
    }
    Ok(whole)
}
