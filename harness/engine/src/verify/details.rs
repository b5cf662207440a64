//! What the reports show of failures, read back from the trees once it is known which they show.

use std::collections::HashMap;
use std::slice;

use twinsor_core::arrays::TensorFile;
use twinsor_core::case::Case;
use twinsor_core::diagnostic::Result;
use twinsor_core::golden::{Golden, Part};
use twinsor_core::outcome::{Outcome, Verdict};
use twinsor_core::program::Program;
use twinsor_judge::Reference;
use twinsor_report::{Detail, Details, Facts, Listing, Summary, TensorPreview};

use crate::oracle::Found;
use crate::parallel::in_order;
use crate::session::{Pipeline, Session, Worker};
use crate::tree;

/// For the results in `summary`, which are those of `session`.
pub fn collect(session: &Session, summary: &Summary, jobs: usize) -> Result<Details> {
    let Session { pipeline, cases, positions, .. } = session;
    let mut details = Details::default();
    let facts =
        cases.iter().zip(positions).map(|(case, at)| (case.id.clone(), Facts::of(case, *at)));
    details.cases = facts.collect();
    let cases: HashMap<_, _> = cases.iter().map(|case| (&case.id, case)).collect();
    let mut wanted = Vec::from_iter(details.wanted(summary));
    wanted.retain(|&at| cases.contains_key(&summary.results[at].case));
    let work = |worker: &mut Worker, &at: &usize| {
        let outcome = &summary.results[at].outcome;
        detail(pipeline, worker, cases[&outcome.case], outcome).map(|detail| (at, detail))
    };
    let workers = pipeline.workers(jobs.min(wanted.len()), Vec::new());
    in_order(workers, &wanted, work, |found| details.failures.extend([found]))?;
    Ok(details)
}

fn detail(
    pipeline: &Pipeline,
    worker: &mut Worker,
    case: &Case,
    outcome: &Outcome,
) -> Result<Detail> {
    // An oracle that has failed is not asked again.
    let stored =
        (outcome.verdict != Verdict::OracleError).then(|| pipeline.find_golden(worker, case));
    let shown = outcome.differences.iter().find(|one| one.elements.is_some());
    let (mut program, golden) = match stored.transpose()? {
        Some(Ok(Found::Whole(program, golden))) => (program, golden),
        Some(Ok(Found::InPieces(model))) => {
            let golden = shown.and_then(|one| model.golden.only(slice::from_ref(&one.output)).ok());
            (model.program, golden.unwrap_or_default())
        }
        _ => {
            (Program::outline(case).unwrap_or_else(|| Program::unresolved(case)), Golden::default())
        }
    };
    // A model's outline has no inputs, and the listing shows only the first few.
    let unlisted =
        case.inputs.iter().filter(|_| program.inputs.is_empty() && case.prepare.is_empty());
    let unlisted: Vec<_> = unlisted.collect();
    let first = unlisted.iter().take(Listing::INPUTS);
    program.inputs.extend(first.map(|input| input.materialize(case.random(&input.name))));
    let mut listing = Listing::new(case, &program, outcome);
    listing.more_inputs += unlisted.len().saturating_sub(Listing::INPUTS);
    let preview = || {
        let difference = shown?;
        // The golden's own draws are no measure of a runner's.
        golden.part(&difference.output, Part::Draws).is_none().then_some(())?;
        let path = tree::path(&pipeline.project.current(&outcome.runner), &case.id);
        let name = &difference.output;
        let current = &TensorFile::open(&path).ok()?.get(name).ok()?;
        let tolerance = pipeline.judge(case, &outcome.runner).tolerance(&program, name, current);
        let (reference, aligned) = Reference::of(&golden, name, current, &tolerance)?;
        let current = aligned.as_ref().unwrap_or(current);
        TensorPreview::new(
            difference,
            reference.golden,
            current,
            reference.errors(current, &tolerance),
        )
    };
    Ok(Detail { listing: Some(listing), preview: preview(), ..Detail::default() })
}
