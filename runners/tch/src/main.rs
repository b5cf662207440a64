//! The runner `tch`: libtorch, through the tch crate's bindings.

mod aten;
mod call;
mod cause;
mod convert;
mod devices;
mod failure;
mod formula;
mod scope;
mod screen;
mod script;
mod steps;
mod train;

use tch::Tensor;
use twinsor_protocol::script::{MODULE, OP};
use twinsor_protocol::{Answer, Failure, Request, serve};

use self::failure::{broken, rejected};
use self::scope::Scope;
use self::script::Script;
use self::steps::{execute, finish};

fn main() -> std::process::ExitCode {
    // cuDNN rounds f32 convolutions to TF32 by default, and tch has no switch for that.
    if std::env::var_os("NVIDIA_TF32_OVERRIDE").is_none() {
        // SAFETY: no other thread reads the environment yet.
        unsafe { std::env::set_var("NVIDIA_TF32_OVERRIDE", "0") };
    }
    serve("tch", env!("CARGO_PKG_VERSION"), |asked| {
        let ops = aten::names().chain([OP]);
        let dtypes = convert::KINDS.map(|(dtype, _)| dtype);
        Ok((devices::open(asked)?.with_training().with_ops(ops).with_dtypes(&dtypes), run))
    })
}

fn run(request: &Request) -> Result<Answer, Failure> {
    // Unless it is timing them, the harness runs several runners at once.
    let threads = request.timing.map_or(1, |timing| timing.threads);
    tch::set_num_threads(threads.try_into().unwrap_or(i32::MAX));
    let inputs: Vec<_> = request.inputs.iter().map(convert::upload).collect::<Result<_, _>>()?;
    let prepare = || leaves(request, &inputs);
    if let Some(script) = Script::load(request)? {
        return run_script(request, &script, prepare);
    }
    let (scope, seconds) = match (request.timing, &request.training) {
        (Some(timing), _) => timing.measure(prepare, |scope| execute(request, scope))?,
        (_, Some(training)) => (train::run(request, training, prepare()?)?, Vec::new()),
        _ => (execute(request, prepare()?)?, Vec::new()),
    };
    let asked = request.inputs.iter().filter(|input| request.storages.contains(&input.name));
    let storages = asked.map(|input| {
        let elements = (input.storage.len() / input.dtype.size()) as i64;
        let whole = scope.get(&input.name)?.f_as_strided([elements], [1], 0).map_err(broken)?;
        Ok((format!("{}.storage", input.name), convert::download(&whole)?))
    });
    let outputs = request.outputs.iter().map(|name| scope.download(name));
    let outputs = outputs.chain(storages).collect::<Result<_, Failure>>()?;
    Ok(Answer::new(outputs).timed(seconds))
}

fn run_script(
    request: &Request,
    script: &Script,
    prepare: impl Fn() -> Result<Scope, Failure>,
) -> Result<Answer, Failure> {
    let execute = |mut scope: Scope| {
        let outputs = script.outputs(script.call(&scope, request.backward.is_some())?)?;
        let names: Vec<_> = outputs.iter().map(|(name, _)| name.clone()).collect();
        scope.0.extend(outputs);
        Ok((finish(request, scope)?, names))
    };
    let ((scope, mut names), seconds) = match request.timing {
        Some(timing) => timing.measure(prepare, execute)?,
        None => (execute(prepare()?)?, Vec::new()),
    };
    let parameters = script.parameters()?;
    let parameters =
        parameters.iter().map(|(name, tensor)| Ok((name.clone(), convert::download(tensor)?)));
    let is_other = |name: &&String| !name.starts_with("script.") && *name != MODULE;
    names.extend(request.outputs.iter().filter(is_other).cloned());
    let outputs = names.iter().map(|name| scope.download(name)).chain(parameters);
    Ok(Answer::new(outputs.collect::<Result<_, Failure>>()?).timed(seconds))
}

/// The inputs for one run, free of an earlier one's gradients. They share their memory with
/// `inputs`, but for those that a step writes to.
fn leaves(request: &Request, inputs: &[Tensor]) -> Result<Scope, Failure> {
    let mut scope = Scope::default();
    for (input, tensor) in request.inputs.iter().zip(inputs) {
        let is_wrt = request.backward.as_ref().is_some_and(|b| b.wrt.contains(&input.name));
        let leaf = match request.steps.iter().any(|step| step.mutates.contains(&input.name)) {
            true => convert::upload(input)?,
            false => tensor.f_detach().map_err(broken)?,
        };
        scope.0.insert(input.name.clone(), leaf.f_set_requires_grad(is_wrt).map_err(rejected)?);
    }
    devices::synchronize()?;
    Ok(scope)
}
