//! Each dump, held against what PyTorch computes from the port's own earlier dumps.

use serde::Deserialize;
use serde_json::{Value, json};
use twinsor_core::case::Case;
use twinsor_core::diagnostic::{Diagnostic, Result};
use twinsor_core::element::{Number, count};
use twinsor_core::outcome::Comparison;
use twinsor_core::program::Program;
use twinsor_core::text::{counted, shown};
use twinsor_core::tolerance::Rule;
use twinsor_judge::{Reference, count_unchecked};
use twinsor_protocol::{DType, Tensor};
use twinsor_report::{LayerErrors, TensorPreview};

use super::account::{Account, Finding, layers, percent};
use super::arrange::{Arrangement, in_dtype};
use super::dumps::{Place, PortDump};
use super::exchange::{Request, Stored, Tensors};
use super::outline::title;
use super::weights::Weights;
use super::{Port, precision};
use crate::project::Torch;

#[derive(Deserialize)]
struct Answer {
    pairs: Vec<Paired>,
    misfits: Vec<Misfit>,
    /// Dumps that are like a result of this layer, though the next dump does not follow from them.
    strays: Vec<(usize, String)>,
    /// Dumps that are the model's inputs or weights.
    inputs: Vec<usize>,
    uncovered: Vec<String>,
    notes: Vec<String>,
    hints: Vec<Hint>,
    weights: Option<Weights>,
}

#[derive(Deserialize)]
struct Paired {
    dump: usize,
    result: String,
    position: usize,
    layer: String,
    is_output: bool,
    suspects: Vec<String>,
    may_follow: bool,
    by: String,
    #[serde(flatten)]
    arrangement: Arrangement,
    local: Option<f64>,
    accumulated: Option<f64>,
    usual: Option<f64>,
    share: Option<f64>,
    current: Stored,
    truth: Stored,
    budget: Stored,
    limits: Option<Stored>,
}

#[derive(Deserialize)]
struct Misfit {
    dump: usize,
    position: usize,
    shape: Vec<usize>,
}

/// A precision under which only these dumps fail.
#[derive(Deserialize)]
struct Hint {
    precision: String,
    failing: Vec<usize>,
}

pub struct Local<'a> {
    pub port: &'a Port<'a>,
    pub case: &'a Case,
    pub torch: &'a Torch,
}

/// Whether PyTorch can start `case` anywhere, from dumps alone.
pub fn is_resumable(case: &Case) -> bool {
    let is_plain = case.prepare.is_empty() && case.custom.is_empty() && case.shortcut.is_empty();
    is_plain
        && case.grad.is_empty()
        && !case.raises
        && !case.steps.iter().any(|own| case.writes(own))
}

impl Local<'_> {
    pub fn compare(&self) -> Result<Account> {
        let (dumps, mut account) =
            (self.port.dumps, Account { is_local: true, ..Account::default() });
        let (mut request, mut sent, mut described) = (Request::new()?, Vec::new(), Vec::new());
        for dump in dumps {
            match self.described(dump, &mut request)? {
                Ok((own, shape)) => {
                    described.push(own);
                    sent.push((dump, shape));
                }
                Err(finding) => account.findings.push(finding),
            }
        }
        let header = self.header(described, &mut request)?;
        let (answer, tensors): (Answer, _) = request.send(self.torch, &header)?;
        if let (Some(path), Some(own)) = (&self.port.options.weights, &answer.weights)
            && own.is_empty()
        {
            let error =
                Diagnostic::new(format!("no weight in {} is like the model's", shown(path)));
            return Err(error.help("give floats, or 8-bit codes with their scales beside them"));
        }

        let mut findings = Vec::new();
        for pair in &answer.pairs {
            findings.push(self.judge(sent[pair.dump].0, pair, &tensors, &mut account)?);
        }
        for Misfit { dump, position, shape } in &answer.misfits {
            let (PortDump { name, entry, place: Some(place) }, made) = &sent[*dump] else {
                continue;
            };
            let cause = place.arrangement.extents(&entry.shape, made, shape).err();
            let cause = cause.unwrap_or_else(|| "it is no tensor".into());
            findings.push(Finding::misfit(name, place, *position, &cause));
        }
        let name = |at: &usize| sent[*at].0.name.as_str();
        let is_placed = |at: &usize| {
            answer.inputs.contains(at)
                || answer.pairs.iter().any(|own| own.dump == *at)
                || answer.misfits.iter().any(|own| own.dump == *at)
                || answer.strays.iter().any(|own| own.0 == *at)
        };
        let unpaired: Vec<_> =
            (0..sent.len()).filter(|at| !is_placed(at)).map(|at| name(&at)).collect();
        account.warn_of(&unpaired, "dump", "could not be paired with any step");
        let stray = |(at, layer): &(usize, String)| format!("{} ({})", name(at), title(layer));
        let strays: Vec<_> = answer.strays.iter().map(stray).collect();
        let what = "could not be paired, being like a step that the next dump does not follow from";
        account.warn_of(&strays, "dump", what);

        account.notes = answer.notes;
        account.notes.extend(extent(&answer.pairs, &findings));
        for Hint { precision, failing } in &answer.hints {
            let wrong = findings.iter().filter(|own| failing.iter().any(|at| name(at) == own.name));
            let wrong: Vec<_> = wrong.map(|own| own.place.layer.clone()).collect();
            let rest =
                if wrong.is_empty() { String::new() } else { format!(" but {}", layers(&wrong)) };
            account.notes.push(format!(
                "hint: every layer{rest} passes with --precision {precision}; if that is how the port \
                 computes, say so, or give its --weights"
            ));
        }
        account.findings.extend(findings);
        account.uncovered = answer.uncovered;
        answer.weights.into_iter().for_each(|own| own.add_to(&mut account));
        Ok(account)
    }

    /// With the shape that it is sent in. A dump that does not take its map's shape is not sent.
    fn described(
        &self,
        dump: &PortDump,
        request: &mut Request,
    ) -> Result<std::result::Result<(Value, Vec<usize>), Finding>> {
        let mut values = dump.load()?;
        if let Some(place) = &dump.place {
            values = match place.arrangement.applied(values) {
                Ok(values) => values,
                Err(cause) => {
                    let position =
                        self.case.steps.iter().position(|own| own.results.contains(&place.result));
                    return Ok(Err(Finding::misfit(
                        &dump.name,
                        place,
                        position.unwrap_or(0),
                        &cause,
                    )));
                }
            };
        }
        let shape = values.shape.clone();
        let cut = dump.entry.digits.as_ref().map(|digits| {
            let cut = |at| digits.rounding(Number::at(&values, at).to_f64()) as f32;
            Tensor::from_f32(&shape, &(0..count(&values)).map(cut).collect::<Vec<_>>())
        });
        let described = json!({
            "name": dump.name,
            "cut": cut.map(|own| request.add(own)).transpose()?,
            "values": request.add(values)?,
            "has_shape": dump.entry.has_shape,
            "result": dump.place.as_ref().map(|place| &place.result),
            "slice": dump.place.as_ref().map(|place| &place.arrangement.slice),
        });
        Ok(Ok((described, shape)))
    }

    fn header(&self, dumps: Vec<Value>, request: &mut Request) -> Result<Value> {
        let Self { port, case, .. } = self;
        let (mut inputs, mut weights) = (Vec::new(), Vec::new());
        for input in &case.inputs {
            let values = request.add(input.materialize(case.random(&input.name)).contiguous())?;
            inputs.push(json!({ "name": input.name, "values": values }));
        }
        let tolerance = port.tolerance(DType::F32);
        let mut words: Vec<_> = precision::of_tolerance(&tolerance).into_iter().collect();
        if let Some(path) = &port.options.weights {
            let file = port.paths.open(path).map_err(Diagnostic::new)?;
            for (name, entry) in file.tensors.iter().filter(|(_, entry)| entry.is_numeric()) {
                let values = request.add(entry.load().map_err(Diagnostic::new)?)?;
                weights.push(json!({ "name": name, "stored": entry.stored, "values": values }));
            }
            if weights.is_empty() {
                return Err(Diagnostic::new(format!("{} holds no weights", shown(path))));
            }
            words.extend(precision::of_weights(&file));
        }
        words.extend(port.options.precision.iter().flat_map(|own| own.split(',')));
        let program = Program::unresolved(&Case { inputs: Vec::new(), ..(*case).clone() });
        Ok(json!({
            "steps": program.header(0, "ops", &case.id).steps,
            "layers": program.layers(),
            "inputs": inputs,
            "dumps": dumps,
            "is_mapped": port.options.map.is_some(),
            "weights": weights,
            "precision": words,
            "wanted": port.wanted,
        }))
    }

    fn judge(
        &self,
        dump: &PortDump,
        pair: &Paired,
        tensors: &Tensors,
        account: &mut Account,
    ) -> Result<Finding> {
        let (current, truth) = (tensors.get(&pair.current)?, tensors.get(&pair.truth)?);
        let (budget, limits) = (tensors.get(&pair.budget)?, pair.limits.as_ref());
        let limits = limits.map(|own| tensors.get(own)).transpose()?;
        let is_float = truth.dtype.is_float();
        let golden = if is_float { in_dtype(truth.clone(), current.dtype) } else { truth.clone() };
        let reference = Reference {
            truth: is_float.then_some(&truth),
            budget: Some(&budget),
            limits: limits.as_ref(),
            ..Reference::from(&golden)
        };
        let (name, tolerance) = (&dump.name, self.port.tolerance(golden.dtype));
        let comparison = twinsor_judge::compare(name, reference, &current, &tolerance, false);
        let outcome = &mut account.outcome;
        outcome.judged_by(&tolerance);
        count_unchecked(outcome, name, reference, &tolerance);
        // The tests of the whole tensor hold the elements that are small beside their budgets.
        outcome.unchecked.retain(|own| own.is_most || matches!(tolerance.rule, Rule::Fixed { .. }));

        let place = dump.place.clone().unwrap_or_else(|| Place {
            layer: pair.layer.clone(),
            result: pair.result.clone(),
            is_output: pair.is_output,
            arrangement: pair.arrangement.clone(),
        });
        let mut finding = Finding::new(name, &place, pair.position, comparison);
        if let Comparison::Different(difference) = &mut finding.comparison {
            // A hint of a port's precision comes only from a trial.
            difference.hints.retain(|own| !own.contains("rounding"));
            let [local, usual] = [pair.local, pair.usual].map(percent);
            difference
                .hints
                .insert(0, format!("it is off by {local}, and a sound port by about {usual}"));
            if ["name", "order"].contains(&pair.by.as_str()) {
                difference
                    .hints
                    .push(format!("it is paired by its {}; --write-map shows how", pair.by));
            }
            let errors = reference.errors(&current, &tolerance);
            let preview = &mut account.detail.preview;
            *preview = preview
                .take()
                .or_else(|| TensorPreview::new(difference, &golden, &current, errors));
        }
        let Paired { local, accumulated, usual, share, may_follow, .. } = *pair;
        let (dump, layer) = (name.clone(), place.layer);
        let errors =
            Some(LayerErrors { dump, layer, local, accumulated, usual, share, fails: false });
        Ok(Finding { suspects: pair.suspects.clone(), may_follow, errors, ..finding })
    }
}

/// How much a pass says: where a fault could be largest and still hide, and what is only sampled.
fn extent(pairs: &[Paired], findings: &[Finding]) -> Vec<String> {
    if findings.iter().any(Finding::is_wrong) {
        return Vec::new();
    }
    let usual = |(pair, _): &(&Paired, &Finding)| pair.usual.unwrap_or(f64::INFINITY);
    let loosest = pairs.iter().zip(findings).max_by(|a, b| usual(a).total_cmp(&usual(b)));
    let loosest = loosest.map(|(pair, Finding { place, name, .. })| {
        let (most, layer) = (percent(pair.usual), title(&place.layer));
        format!("rounding explains the most in {layer} ({name}): an error of about {most} can hide there")
    });
    let sliced = findings.iter().filter(|own| !own.place.arrangement.slice.is_empty()).count();
    let sliced =
        (sliced > 0).then(|| format!("of {}, only a slice is seen", counted(sliced, "result")));
    loosest.into_iter().chain(sliced).collect()
}
