//! Runs and times a TorchScript module, and holds its result against a golden.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use twinsor_cases::{self as cases, Selection};
use twinsor_core::answer::{Answer, Fault, Tensors};
use twinsor_core::arrays;
use twinsor_core::case::{Case, InputSpec, Layout};
use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Notify, Result};
use twinsor_core::element::{Number, count, difference};
use twinsor_core::golden::Golden;
use twinsor_core::outcome::Outcome;
use twinsor_core::program::{Program, ProgramKind};
use twinsor_core::text::{counted, quoted, shown};
use twinsor_protocol::{Arg, Input, Tensor, Timing, script};
use twinsor_report::timings::Times;

use crate::one_case::OneCase;
use crate::parallel::cores;
use crate::project::{Project, RunnerSelection, TORCHSCRIPT};
use crate::run::Runner;
use crate::session::{Options, Session};

pub struct InferOptions {
    pub model: PathBuf,
    /// Its index in the runner's list.
    pub device: usize,
    pub runs: NonZero<u32>,
    /// What selects the case whose call is made, and whose golden is the right result.
    pub golden: Option<String>,
    /// Files of tensors to pass, in order.
    pub inputs: Vec<PathBuf>,
}

pub struct Inference {
    pub times: Times,
    /// Those of a first run, since a module may change its own state.
    pub outputs: Tensors,
    /// Against the golden, with the largest error if the shapes agree.
    pub judged: Option<(Outcome, Option<f64>)>,
}

pub fn infer(
    options: &InferOptions,
    notify: Notify,
) -> std::result::Result<Inference, Diagnostics> {
    let model = std::fs::read(&options.model);
    let model = model.map_err(|cause| Diagnostic::io("read", &options.model, cause))?;
    let given = options.inputs.iter().map(|path| tensors_in(path)).collect::<Result<Vec<_>>>()?;
    let (given, names, device) = (given.concat(), vec![TORCHSCRIPT.into()], Some(options.device));
    let runners = RunnerSelection { names, device, ..RunnerSelection::default() };
    let Some(target) = &options.golden else {
        let program = with_model(call_without_golden(&options.model, given, notify)?, model);
        let (mut set, mut errors) = (runners.start(notify)?, Diagnostics::default());
        set.require(&mut errors);
        errors.finish(notify)?;
        let (answer, times) = measure(options, &mut set.runners[0], &program)?;
        return Ok(Inference { times, outputs: answer.outputs, judged: None });
    };

    let (selection, runners) = (Selection::of(target), Some(runners));
    let session = Session::open(Options { selection, runners, ..Options::default() }, notify)?;
    let mut one = OneCase::of(only_call(&session.cases, target)?.clone(), session);
    let ((mut program, mut golden), case) = (one.require_golden()?, &one.case);
    if !given.is_empty() && given.len() != arguments(case).count() {
        let (has, takes) = (counted(given.len(), "tensor"), arguments(case).count());
        let message = format!("--input has {has}, and {} takes {takes}", case.id);
        return Err(Diagnostic::new(message).into());
    }
    for (input, tensor) in program.inputs.iter_mut().zip(given) {
        *input = placed(&input.name, tensor);
    }
    // Another build of the model may keep its weights in another way.
    let is_result = |name: &String| name == script::FORM || name.starts_with(script::RESULT);
    golden.record.outputs.retain(is_result);
    let program = with_model(program, model);
    let (mut answer, times) = measure(options, &mut one.worker.runners[0], &program)?;
    answer.outputs.retain(|name, _| is_result(name));
    let (error, outputs) = (largest_error(&golden, &answer), answer.outputs.clone());
    let outcome = one.pipeline.judge(case, TORCHSCRIPT).judge(&program, &golden, &Ok(answer));
    let outcome = Outcome { case: case.id.clone(), runner: TORCHSCRIPT.into(), ..outcome };
    Ok(Inference { times, outputs, judged: Some((outcome, error)) })
}

fn is_call(case: &Case) -> bool {
    case.ops() == [script::OP] && !case.raises
}

fn arguments(case: &Case) -> impl Iterator<Item = &InputSpec> {
    case.inputs.iter().filter(|input| input.name != script::MODULE)
}

fn only_call<'a>(cases: &'a [Case], target: &str) -> Result<&'a Case> {
    match cases.iter().filter(|case| is_call(case)).collect::<Vec<_>>()[..] {
        [one] => Ok(one),
        [] => Err(Diagnostic::new(format!("no case of `{target}` calls a module"))
            .help("--golden names a case that has a [script] table")),
        ref many => Err(Diagnostic::new(format!("`{target}` is {} cases", many.len()))
            .help(format!("name one, such as {}", quoted(&many[0].selector)))),
    }
}

/// `forward` on the given tensors. With none, the call of a case file beside the model that has
/// the model's name.
fn call_without_golden(
    model: &Path,
    given: Vec<Tensor>,
    notify: Notify,
) -> std::result::Result<Program, Diagnostics> {
    let beside = model.with_extension("toml");
    if given.is_empty() && beside.is_file() {
        let mut errors = Diagnostics::default();
        let selection = Selection::of(&shown(&beside));
        let cases = Project::nearest(&mut errors).load_cases(&selection, &mut errors);
        errors.finish(notify)?;
        if let Some(case) = cases.iter().find(|case| is_call(case)) {
            return Ok(Program::unresolved(case));
        }
    }
    let named = given.into_iter().enumerate().map(|(at, one)| placed(&format!("input{at}"), one));
    let inputs: Vec<_> = named.collect();
    let args = inputs.iter().map(|input| Arg::Tensor(input.name.clone())).collect();
    Ok(Program { inputs, steps: vec![cases::script::step("forward", args)], ..Program::default() })
}

/// The forward pass of `program`, on that module. The runner names the outputs.
fn with_model(mut program: Program, model: Vec<u8>) -> Program {
    program.inputs.retain(|input| input.name != script::MODULE);
    program.inputs.push(placed(script::MODULE, cases::script::module(model)));
    let Program { inputs, steps, .. } = program;
    Program { inputs, steps, kind: ProgramKind::TorchScript, ..Program::default() }
}

fn placed(name: &str, tensor: Tensor) -> Input {
    Layout::Contiguous.place(name, &tensor.shape.clone(), tensor)
}

fn tensors_in(path: &Path) -> Result<Vec<Tensor>> {
    let bytes = std::fs::read(path).map_err(|cause| Diagnostic::io("read", path, cause))?;
    let arrays = match bytes[..] {
        [0x93, ..] => arrays::npy::read(bytes).map(|array| vec![array]),
        [b'P', b'K', 3, 4, ..] => arrays::npz::read(&bytes).map(|all| all.into_values().collect()),
        _ => arrays::safetensors::read(&bytes).map(|all| all.arrays.into_values().collect()),
    };
    (arrays.and_then(|arrays| arrays.into_iter().map(arrays::Array::into_plain).collect())).map_err(
        |cause| Diagnostic::io("read", path, cause).help("--input takes npy, npz or safetensors"),
    )
}

fn measure(
    options: &InferOptions,
    runner: &mut Runner,
    program: &Program,
) -> Result<(Answer, Times)> {
    let failed = |fault: Fault| {
        let error =
            Diagnostic::new(format!("cannot run {}: {}", shown(&options.model), fault.message));
        match fault.message.contains("missing value for argument") {
            true => error.help("give it tensors with --input FILE, or a case's with --golden CASE"),
            false => error,
        }
    };
    let answer = runner.run("infer", program, &Default::default()).map_err(failed)?;
    let max_runs = options.runs.get() as usize;
    let timing = Timing { threads: cores(), warmup: 0.2, duration: 600.0, max_runs };
    let seconds = runner.time("infer", program, &answer.outputs, timing).map_err(failed)?.seconds;
    runner.stop().map_or(Ok(()), |fault| Err(failed(fault)))?;
    let times = Times::of(seconds).ok_or_else(|| Diagnostic::new("the runner gave no times"))?;
    Ok((answer, times))
}

/// `None` if a result has another shape than the golden's.
fn largest_error(golden: &Golden, answer: &Answer) -> Option<f64> {
    let mut largest = 0.0_f64;
    for name in golden.record.outputs.iter().filter(|name| *name != script::FORM) {
        let wanted = &golden.tensors[name];
        let given = answer.outputs.get(name).filter(|given| given.shape == wanted.shape)?;
        let error = |at| difference(Number::at(wanted, at), Number::at(given, at));
        largest = (0..count(wanted)).map(error).fold(largest, f64::max);
    }
    Some(largest)
}
