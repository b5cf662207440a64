//! `twinsor show`.

use std::process::ExitCode;

use console::style;
use twinsor_core::answer::Reply;
use twinsor_core::case::Case;
use twinsor_core::element::{Number, count, describe, unravel};
use twinsor_core::golden::{Golden, Part};
use twinsor_core::outcome::Outcome;
use twinsor_core::program::{Program, TrainingRun};
use twinsor_core::text::{aligned, counted, printable, rough};
use twinsor_engine::compare::starter_map;
use twinsor_engine::one_case::OneCase;
use twinsor_protocol::Tensor;
use twinsor_report::notation::WITH_OVERLOADS;
use twinsor_report::{explain, print_notice, say};

use crate::args::{Exit, RunnerArgs};

/// Elements shown at each end of a long tensor, and on each side of a worst one.
const ENDS: usize = 6;
const AROUND: usize = 2;

#[derive(clap::Args)]
pub struct Args {
    /// The case's id, or a part of it or a file that no other case has
    case: String,
    #[command(flatten)]
    choice: RunnerArgs,
    /// Use the stored golden, and never start the oracle
    #[arg(long)]
    frozen: bool,
    /// Print every element
    #[arg(long)]
    all: bool,
    /// Print only a model's layers and their shapes, as a map for `twinsor compare --map`
    #[arg(long, conflicts_with = "all")]
    layers: bool,
    /// Print only the line of JSON of each request that a runner would receive
    #[arg(long, conflicts_with_all = ["all", "layers"])]
    request: bool,
    /// With --request, the tensors' bytes too, so that the output can be a runner's stdin
    #[arg(long, requires = "request")]
    payload: bool,
}

pub fn run(Args { case, choice, frozen, all, layers, request, payload }: Args) -> Exit {
    if request {
        return crate::request::print(&case, frozen, payload);
    }
    if layers {
        say!("{}", printable(&starter_map(case.as_ref(), frozen, print_notice)?));
        return Ok(ExitCode::SUCCESS);
    }
    let mut one = OneCase::open(&case, Some(choice.into()), frozen, print_notice)?;
    say!("{} ({}:{})", style(&one.case.id).bold(), printable(&one.case.file), one.case.line);
    let (program, golden) = match one.golden()? {
        Ok(prepared) => prepared,
        Err(fault) => {
            print_program(&one.case, &Program::unresolved(&one.case), all);
            say!("\n{}", explain(&one.oracle_failure(&fault)));
            return Ok(ExitCode::FAILURE);
        }
    };
    print_program(&one.case, &program, all);
    let answers = one.answers(&program, &golden)?;
    if let Some(reason) = &golden.record.rejected {
        say!("\nPyTorch rejects this: {}", printable(reason));
    }
    let shown = match program.training_run().filter(|_| !all) {
        Some(run) => {
            let free = run.outputs_of(None).into_iter().map(|output| output.name);
            after_the_first_wrong(free, &answers)
        }
        None if !all && !program.layers().is_empty() => {
            after_the_first_wrong(program.outputs.last().cloned(), &answers)
        }
        None => golden.record.outputs.clone(),
    };
    for name in &shown {
        print_output(name, &golden, &answers, all);
    }
    if let Some(run) = program.training_run() {
        print_steps(run, &answers);
    }
    say!();
    for (outcome, _) in &answers {
        say!("{}", explain(outcome));
    }
    for warning in
        answers.iter().flat_map(|(outcome, _)| &outcome.warnings).collect::<indexmap::IndexSet<_>>()
    {
        say!("warning: {warning}");
    }
    Ok(ExitCode::SUCCESS)
}

fn print_program(case: &Case, program: &Program, all: bool) {
    for op in &case.custom {
        let signature = op.schema.find('(').map_or(op.schema.as_str(), |at| &op.schema[at..]);
        say!("\n{}{}", style(printable(&op.name)).bold(), printable(signature));
        op.reference.trim().lines().for_each(|line| say!("  {}", printable(line.trim())));
    }
    if !case.prepare.is_empty() {
        say!("\n{}", style("prepared by PyTorch").bold());
    }
    for step in &case.prepare {
        say!("  {}", printable(&WITH_OVERLOADS.step(step, &case.custom)));
    }
    say!("\n{}", style("program").bold());
    for (at, step) in program.steps.iter().enumerate() {
        let layer = program.layers().get(at).filter(|path| !path.is_empty());
        let layer = layer.map(|path| format!("  # {path}")).unwrap_or_default();
        say!("  {}. {}", at + 1, printable(&(WITH_OVERLOADS.step(step, &case.custom) + &layer)));
    }
    if let Some(backward) = &program.backward {
        let seeds: Vec<_> = backward.seeds.values().map(String::as_str).collect();
        say!("  gradients of {}, from {}", backward.wrt.join(", "), seeds.join(", "));
    }
    if let Some(train) = case.train() {
        let (steps, parameters) = (counted(train.steps, "step"), train.parameters.join(", "));
        say!("  {steps} that change {parameters} to minimise {}", train.loss);
        say!("  by {}", serde_json::json!(train.optimizer));
    }
    say!("\n{}", style("inputs").bold());
    let batches = program.training_run().into_iter().flat_map(|run| &run.training.batches);
    let later: Vec<_> = batches.skip(1).flat_map(|batch| batch.values()).collect();
    for input in program.inputs.iter().filter(|input| all || !later.contains(&&input.name)) {
        // A batch has the layout of its data.
        let spec = case.inputs.iter().find(|spec| input.name.split('.').next() == Some(&spec.name));
        let (tensor, layout) =
            (input.contiguous(), spec.map_or("contiguous", |spec| spec.layout.name()));
        say!(
            "  {}: {}, {layout}, strides {:?}, offset {}",
            input.name,
            describe(&tensor),
            input.strides,
            input.offset
        );
        let values = positions(count(&tensor), &[], all)
            .into_iter()
            .map(|at| at.map_or("...".into(), |at| value(&tensor, at)));
        say!("    {}", values.collect::<Vec<_>>().join(" "));
    }
}

/// The first output that each runner gets wrong, and then `last`.
fn after_the_first_wrong(
    last: impl IntoIterator<Item = String>,
    answers: &[(Outcome, Reply)],
) -> Vec<String> {
    let wrong = answers.iter().filter_map(|(outcome, _)| outcome.differences.first());
    let names: indexmap::IndexSet<_> = wrong.map(|one| one.output.clone()).chain(last).collect();
    names.into_iter().collect()
}

/// A row for each training step, with what each runner gets wrong in it.
fn print_steps(run: TrainingRun, answers: &[(Outcome, Reply)]) {
    let runners = answers.iter().map(|(outcome, _)| outcome.runner.clone());
    let mut rows = vec![["step".into()].into_iter().chain(runners).collect::<Vec<_>>()];
    for step in 1..=run.steps() {
        let outputs = run.outputs_of(Some(step));
        let cell = |(outcome, reply): &(Outcome, Reply)| {
            let is_wrong = |label: String| outcome.differences.iter().any(|d| d.output == label);
            let has = |label: String| reply.as_ref().is_ok_and(|a| a.outputs.contains_key(&label));
            // A reply that lacks an output is an error, and none of its differences are kept.
            let is_judged = !outcome.differences.is_empty()
                || outcome.verdict.is_identical()
                || outcome.verdict.is_declined();
            match outputs.iter().find(|output| is_wrong(output.label())) {
                Some(output) => format!("{} differs", output.name),
                None if is_judged && outputs.iter().all(|output| has(output.label())) => {
                    "identical".into()
                }
                None => "not judged".into(),
            }
        };
        rows.push([step.to_string()].into_iter().chain(answers.iter().map(cell)).collect());
    }
    say!("\n{}", style("each step on its own").bold());
    for line in aligned(&rows) {
        say!("  {line}");
    }
}

/// A table with a row for each element that is shown and a column for each side.
fn print_output(name: &str, golden: &Golden, answers: &[(Outcome, Reply)], all: bool) {
    let tensor = &golden.tensors[name];
    let mut columns = vec![("golden", tensor)];
    columns.extend(
        [("in f64", golden.part(name, Part::Truth)), ("budget", golden.part(name, Part::Budget))]
            .into_iter()
            .filter_map(|(title, part)| Some((title, part?))),
    );
    let mut marked = Vec::new();
    for (outcome, reply) in answers {
        let current = reply.as_ref().ok().and_then(|answer| answer.outputs.get(name));
        columns.extend(current.map(|current| (outcome.runner.as_str(), current)));
        let found = outcome
            .differences
            .iter()
            .filter(|difference| difference.output == name)
            .filter_map(|difference| difference.elements.as_ref());
        let indices = found
            .flat_map(|elements| elements.first_bad.iter().take(1).chain([&elements.worst.index]));
        marked.extend(indices.map(|index| {
            index.iter().zip(&tensor.shape).fold(0, |position, (at, len)| position * len + at)
        }));
    }
    let mut rows = vec![
        ["index"]
            .into_iter()
            .chain(columns.iter().map(|(title, _)| *title))
            .map(String::from)
            .collect::<Vec<_>>(),
    ];
    for position in positions(count(tensor), &marked, all) {
        let cell = |at: usize, &(title, column): &(&str, &Tensor)| match title {
            _ if at >= count(column) => String::new(),
            "budget" => rough(Number::at(column, at).abs()),
            _ => value(column, at),
        };
        let row = |at| {
            [format!("{:?}", unravel(at, &tensor.shape))]
                .into_iter()
                .chain(columns.iter().map(|column| cell(at, column)))
                .collect()
        };
        rows.push(position.map_or(vec!["...".into()], row));
    }
    say!("\n{}: {}", style(name).bold(), describe(tensor));
    for line in aligned(&rows) {
        say!("  {line}");
    }
}

fn value(tensor: &Tensor, position: usize) -> String {
    Number::at(tensor, position).show(tensor.dtype)
}

/// Both ends and what lies around `marked`, with `None` for each gap.
fn positions(count: usize, marked: &[usize], all: bool) -> Vec<Option<usize>> {
    let is_shown = |at: usize| {
        all || count <= 4 * ENDS
            || at < ENDS
            || at + ENDS >= count
            || marked.iter().any(|mark| mark.abs_diff(at) <= AROUND)
    };
    let starts_gap = |at: usize| is_shown(at - 1);
    (0..count)
        .filter(|&at| is_shown(at) || starts_gap(at))
        .map(|at| is_shown(at).then_some(at))
        .collect()
}
