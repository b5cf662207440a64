//! Starts the oracle, and asks it for a golden.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::json;
use twinsor_core::answer::{Answer, Cause, Fault};
use twinsor_core::case::Case;
use twinsor_core::diagnostic::{Diagnostic, Result};
use twinsor_core::golden::{Golden, GoldenRecord, Part, Provenance, without_tf32};
use twinsor_core::program::{Program, ProgramKind, Traced, TracedResult};
use twinsor_protocol::{DType, Step};

use super::imports;
use crate::project::{Torch, oracle_launch};
use crate::run::{Launch, Runner};

/// `malloc` reuses the pages of small tensors. Large ones, which would fragment its heap, get pages of
/// their own, and huge ones so that there are few faults.
const MEMORY: [(&str, &str); 3] = [
    ("MALLOC_MMAP_THRESHOLD_", "16777216"),
    ("MALLOC_TRIM_THRESHOLD_", "268435456"),
    ("THP_MEM_ALLOC_ENABLE", "1"),
];

/// A budget may take the oracle some thirty replays, so the runners' limit does not suit it.
const TIMEOUT: Duration = Duration::from_secs(1200);

pub struct Oracle {
    pub launch: Launch,
    pub provenance: Provenance,
}

impl Oracle {
    pub fn find(torch: Option<&Torch>, device: usize) -> Result<Self> {
        let torch = torch.ok_or_else(|| {
            let help =
                "`twinsor setup` installs it; to go by the stored goldens alone, pass --frozen";
            Diagnostic::new(format!("no PyTorch found in {}", Torch::PLACES)).help(help)
        })?;
        let (launch, oracle) = oracle_launch(torch)?;
        let launch = Launch { timeout: TIMEOUT, ..launch }.with_device(Some(device));
        let launch = MEMORY.into_iter().fold(launch, |own, (name, value)| own.with(name, value));
        // On the CPU, it does not even ask the driver, which may be slow or broken, for its cards.
        let launch = if device == 0 { launch.with("CUDA_VISIBLE_DEVICES", "") } else { launch };
        Ok(Self { launch, provenance: Provenance { oracle, torch: torch.version.clone() } })
    }

    /// The caller's own `process`, which is started when first needed.
    pub fn started<'a>(&self, process: &'a mut Option<Runner>) -> Result<&'a mut Runner> {
        Ok(match process {
            Some(runner) => runner,
            None => process.insert(self.start()?),
        })
    }

    pub fn start(&self) -> Result<Runner> {
        let mut runner = Runner::new(self.launch.clone());
        runner.start().map_err(|fault| {
            let error = Diagnostic::new(format!("the oracle does not start: {}", fault.message));
            error.help(
                format!("{}\n`twinsor doctor` shows which PyTorch is used", fault.log).trim_start(),
            )
        })?;
        Ok(runner)
    }
}

/// A case ready for the runners, or why the oracle has no answer to it.
pub type GoldenResult = std::result::Result<(Program, Golden), Fault>;

/// The kinds of arithmetic that an output of a dtype may be judged under.
pub type Wanted<'a> = &'a dyn Fn(DType) -> BTreeSet<String>;

/// Those that the golden of `program` needs budgets for, if its outputs have `dtypes`.
pub fn arithmetics(
    wanted: Wanted,
    program: &Program,
    trace: &[Traced],
    dtypes: &BTreeSet<DType>,
) -> BTreeSet<String> {
    let within = program.dtypes(trace);
    // A reference or a module may compute in any dtype.
    let is_open = !program.custom.is_empty() || matches!(program.kind, ProgramKind::TorchScript);
    let bearing = |name: String| match () {
        _ if is_open || within.iter().any(|dtype| dtype.real() == DType::F32) => name,
        _ if within.iter().any(|dtype| dtype.format().is_some()) => without_tf32(&name).into(),
        _ => String::new(),
    };
    dtypes.iter().flat_map(|dtype| wanted(*dtype)).map(bearing).chain([String::new()]).collect()
}

pub fn generate(
    oracle: &mut Runner,
    case: &Case,
    program: Program,
    record: GoldenRecord,
    wanted: Wanted,
) -> GoldenResult {
    let mut start = Golden { record, ..Golden::default() };
    if !case.prepare.is_empty() {
        let reply = oracle.ask("prepare", &case.id, &Program::preparation(case), json!({}));
        let mut answer = reply.map_err(|fault| Fault {
            message: format!("PyTorch cannot run `prepare`: {}", fault.message),
            ..fault
        })?;
        start.record.prepared = field(&mut answer, "strides")?;
        start.record.prepared.retain(|name, _| case.sends(name));
        let sent = answer.outputs.into_iter().filter(|(name, _)| case.sends(name));
        start.tensors.extend(sent.map(|(name, tensor)| (Part::Prepared.key(&name), tensor)));
    }
    let program = with_prepared(case, program, &start)?;
    let studied = if case.shortcut.is_empty() { study } else { study_shortcut };
    let (program, mut golden) = studied(oracle, case, program, start.record, wanted)?;
    golden.tensors.extend(start.tensors);
    if case.custom.iter().any(|op| op.python().is_some()) {
        let asked = Program { custom: case.custom.clone(), ..Program::default() };
        let mut answer = oracle.ask("imports", &case.id, &asked, json!({}))?;
        golden.record.imports = imports::noted(case, &field(&mut answer, "files")?);
    }
    Ok((program, golden))
}

pub fn with_prepared(
    case: &Case,
    program: Program,
    golden: &Golden,
) -> std::result::Result<Program, Fault> {
    program.with_prepared(case, golden.prepared().map_err(|cause| Fault::new(Cause::Error, cause))?)
}

/// PyTorch never runs the case's own steps, so all that is known of their results is their names.
fn study_shortcut(
    oracle: &mut Runner,
    case: &Case,
    program: Program,
    record: GoldenRecord,
    wanted: Wanted,
) -> GoldenResult {
    let short = Case { steps: case.shortcut.clone(), ..case.clone() };
    let own = Program { steps: short.steps.clone(), ..program.clone() };
    let (_, mut golden) = study(oracle, &short, own, record, wanted)?;
    if golden.record.trace.iter().any(|step| !step.mutates.is_empty()) {
        return Err(Fault::new(Cause::Error, "a case with a shortcut cannot write to an input"));
    }
    let named = |name: &String| TracedResult {
        name: name.clone(),
        dtype: golden.tensors.get(name).map(|tensor| tensor.dtype),
        shape: Some(golden.tensors.get(name).map_or(Vec::new(), |tensor| tensor.shape.clone())),
        differentiable: false,
    };
    let traced = |step: &Step| Traced {
        results: step.results.iter().map(named).collect(),
        mutates: Vec::new(),
    };
    golden.record.trace = case.steps.iter().map(traced).collect();
    Ok((program.resolve(case, &golden.record.trace), golden))
}

/// Traces the program first, since the gradients' seeds need the results' shapes.
fn study(
    oracle: &mut Runner,
    case: &Case,
    program: Program,
    mut record: GoldenRecord,
    wanted: Wanted,
) -> GoldenResult {
    let error = |message: &str| Fault::new(Cause::Error, message);
    let mut note = None;
    let compared = json!({ "compared": case.outputs });
    let (program, reply) = match oracle.ask("trace", &case.id, &program, compared) {
        Ok(mut traced) => {
            record.trace = field(&mut traced, "trace")?;
            note = field::<Vec<String>>(&mut traced, "notes")?.pop();
            let draws = field::<Option<bool>>(&mut traced, "draws")?.unwrap_or(false);
            let mut program = program.resolve(case, &record.trace);
            // A step that is taken alone would draw anew.
            if draws {
                program.drop_optional_twins();
            }
            if draws && program.twins().is_some() {
                return Err(error("`alone` is set, but a step draws random numbers"));
            }
            if program.backward.as_ref().is_some_and(|backward| backward.seeds.is_empty()) {
                return Err(error(
                    "`grad` is set, but no result of the last step depends on those inputs differentiably",
                ));
            }
            if let Some(name) = record.trace.iter().flat_map(|step| &step.mutates).next()
                && program.twins().is_some()
            {
                return Err(error(&format!("`alone` is set, but a step writes to `{name}`")));
            }
            let dtypes = program.dtypes(&record.trace);
            record.arithmetics.extend(arithmetics(wanted, &program, &record.trace, &dtypes));
            let asked = program.for_oracle();
            (
                program,
                oracle.ask(
                    "golden",
                    &case.id,
                    &asked,
                    json!({ "models": record.arithmetics, "draws": draws }),
                ),
            )
        }
        Err(fault) => (program.resolve(case, &[]), Err(fault)),
    };
    match reply {
        Ok(_) if case.raises => Err(error("the case has `raises = true`, but PyTorch accepts it")),
        Ok(_) if program.outputs.is_empty() => {
            Err(error("the case compares nothing: PyTorch returns no tensor and changes no input"))
        }
        Ok(mut answer) => {
            take_notes(&mut answer, &mut record)?;
            let mut program = program;
            if let Some(twins) = program.twins().filter(|twins| !twins.outputs.is_empty()) {
                let asked = twins.only(&program, &answer.outputs)?;
                let models = json!({ "models": record.arithmetics });
                match oracle.ask("golden", &case.id, &asked, models) {
                    Ok(mut own) => {
                        take_notes(&mut own, &mut record)?;
                        answer.outputs.extend(own.outputs);
                    }
                    Err(fault) if twins.are_optional => {
                        let warning = format!("its steps are not judged alone: {}", fault.message);
                        note = note.or(Some(warning));
                        program.drop_optional_twins();
                    }
                    Err(fault) => {
                        let message =
                            format!("PyTorch cannot take the steps alone: {}", fault.message);
                        return Err(Fault { message, ..fault });
                    }
                }
            }
            record.outputs = program.compared().cloned().collect();
            if let (Some(note), Some(last)) = (note, record.outputs.last()) {
                record.flags.insert(last.clone(), note);
            }
            record.layers = program.layer_outputs();
            let golden = Golden { record, tensors: answer.outputs }.whole();
            Ok((
                program,
                golden
                    .map_err(|cause| error(&format!("the oracle's answer is unusable: {cause}")))?,
            ))
        }
        Err(fault) if fault.cause == Cause::Rejected && case.raises => {
            record.rejected = Some(fault.message);
            Ok((program, Golden { record, ..Golden::default() }))
        }
        Err(fault) if fault.cause == Cause::Rejected && case.train().is_none() => {
            Err(error(&format!(
                "PyTorch rejects this case: {}\nif that is its point, add `raises = true`",
                fault.message
            )))
        }
        Err(fault) if fault.cause == Cause::Error && !record.trace.is_empty() => Err(Fault {
            message: format!("the oracle cannot judge this case: {}", fault.message),
            ..fault
        }),
        Err(fault) => Err(Fault {
            message: format!("PyTorch cannot run this case: {}", fault.message),
            ..fault
        }),
    }
}

pub(super) fn take_notes(
    answer: &mut Answer,
    record: &mut GoldenRecord,
) -> std::result::Result<(), Fault> {
    record.orders.append(&mut field(answer, "orders")?);
    record.index_orders.append(&mut field(answer, "picks")?);
    record.laws.append(&mut field(answer, "laws")?);
    record.reasons.append(&mut field(answer, "reasons")?);
    record.flags.append(&mut field(answer, "flags")?);
    Ok(())
}

pub(super) fn field<T: DeserializeOwned>(
    answer: &mut Answer,
    name: &str,
) -> std::result::Result<T, Fault> {
    serde_json::from_value(answer.extra.remove(name).unwrap_or_default()).map_err(|cause| {
        Fault::new(Cause::Error, format!("the oracle's `{name}` is malformed: {cause}"))
    })
}
