//! The golden of a large model, which the oracle makes a piece at a time.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use twinsor_core::answer::{Cause, Fault, Tensors};
use twinsor_core::arrays::TensorFile;
use twinsor_core::case::Case;
use twinsor_core::golden::{GoldenFile, GoldenRecord};
use twinsor_core::program::{Piece, Pieces, Program, Role, Traced};

use super::driver::{GoldenResult, Wanted, arithmetics, field, take_notes};
use crate::run::Runner;

pub struct LargeModel {
    pub case: Case,
    /// It has no inputs.
    pub program: Program,
    pub golden: GoldenFile,
    /// Where tensors are gathered.
    pub folder: PathBuf,
}

impl LargeModel {
    pub fn has_pieces(&self) -> bool {
        Pieces::of(&self.program, &self.case, &self.golden.record.trace).ranges.len() > 1
    }

    /// With all its tensors in memory.
    pub fn whole(&self) -> GoldenResult {
        let golden = self.golden.only(&self.golden.record.outputs).map_err(on_disk)?;
        Ok((Program::unresolved(&self.case).resolve(&self.case, &golden.record.trace), golden))
    }
}

/// `None` unless `outline` is of a model that PyTorch runs, and that has several pieces. The
/// tensors are gathered in `folder`.
pub(super) fn generate(
    oracle: &mut Runner,
    case: &Case,
    outline: Program,
    mut record: GoldenRecord,
    wanted: Wanted,
    folder: &Path,
) -> Result<Option<(Program, GoldenFile)>, Fault> {
    let Some(trace) = trace(oracle, case)? else { return Ok(None) };
    let program = outline.resolve(case, &trace);
    let pieces = Pieces::of(&program, case, &trace);
    if pieces.ranges.len() < 2 || program.outputs.is_empty() {
        return Ok(None);
    }
    record.arithmetics.extend(arithmetics(wanted, &program, &trace, &program.dtypes(&trace)));
    (record.trace, record.layers) = (trace, program.layer_outputs());
    record.outputs = program.compared().cloned().collect();
    let mut golden = GoldenFile { record, file: TensorFile::temporary(folder).map_err(on_disk)? };

    let mut runs: Vec<_> = pieces.ranges.iter().map(|range| pieces.run(range)).collect();
    runs.retain(|piece| !piece.outputs.is_empty());
    for (number, piece) in runs.iter().enumerate() {
        let needed: Vec<_> = runs[number + 1..].iter().flat_map(|later| &later.reads).collect();
        let extra = json!({ "piece": { "number": number, "needed": needed } });
        add(oracle, case, piece, extra, &mut golden)?;
    }
    for piece in pieces.ranges.iter().flat_map(|range| pieces.twins(range)) {
        add(oracle, case, &piece, json!({}), &mut golden)?;
    }
    Ok(Some((program, golden)))
}

/// `None` if the model is not one to take alone. Tracing it whole then tells why.
fn trace(oracle: &mut Runner, case: &Case) -> Result<Option<Vec<Traced>>, Fault> {
    let (pieces, mut trace, mut live) = (Piece::for_trace(case), Vec::new(), Tensors::new());
    for (at, piece) in pieces.iter().enumerate() {
        let earlier = |name: &str| live.get(name).cloned().ok_or(io::ErrorKind::NotFound.into());
        let Ok(program) = piece.program(case, earlier) else { return Ok(None) };
        let mut answer = match oracle.ask("trace", &case.id, &program, json!({ "hands_on": true }))
        {
            Ok(answer) if !answer.extra.contains_key("draws") => answer,
            _ => return Ok(None),
        };
        trace.extend(field::<Vec<Traced>>(&mut answer, "trace")?);
        live.extend(answer.outputs);
        live.retain(|name, _| pieces[at + 1..].iter().any(|later| later.reads.contains(name)));
    }
    Ok(trace.iter().all(|step| step.mutates.is_empty()).then_some(trace))
}

fn add(
    oracle: &mut Runner,
    case: &Case,
    piece: &Piece,
    mut extra: Value,
    GoldenFile { record, file }: &mut GoldenFile,
) -> Result<(), Fault> {
    let program = piece.program(case, |name| file.get(Role::Golden.base(name).unwrap_or(name)));
    extra["models"] = json!(record.arithmetics);
    let mut answer =
        oracle.ask("golden", &case.id, &program.map_err(on_disk)?, extra).map_err(|fault| {
            let (last, cause) = (piece.outputs.last().cloned().unwrap_or_default(), &fault.message);
            let message = format!("the oracle cannot judge the steps up to `{last}`: {cause}");
            Fault { message, ..fault }
        })?;
    take_notes(&mut answer, record)?;
    answer.outputs.iter().try_for_each(|(name, tensor)| file.push(name, tensor)).map_err(on_disk)
}

pub(crate) fn on_disk(cause: io::Error) -> Fault {
    Fault::new(Cause::Error, format!("Twinsor cannot read or write this model's tensors: {cause}"))
}
