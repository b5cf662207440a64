//! Serves the tensor library as a runner, on any device. The binaries only open one.

mod args;
mod aten;
mod modules;
mod program;
mod scope;
mod train;

use std::process::ExitCode;

use twinsor_protocol::{self as protocol, Answer, Failure, Identity, Request, Timing};
use twinsor_tensor::{DType, Device};

use self::scope::Scope;

/// Runs the protocol on the device that `open` returns for the index asked for.
///
/// Cases run in checked mode. `TWINSOR_UNCHECKED=1` gives every buffer its exact size instead, so
/// that a sanitizer sees the first byte past it.
pub fn serve(
    name: &str,
    open: impl FnOnce(Option<usize>) -> Result<(Identity, Device), String>,
) -> ExitCode {
    let unchecked = std::env::var_os("TWINSOR_UNCHECKED").is_some_and(|value| value == "1");
    protocol::serve(name, env!("CARGO_PKG_VERSION"), |index| {
        let (identity, device) = open(index)?;
        let dtypes = Vec::from_iter(DType::ALL.iter().copied().filter(|dtype| device.has(*dtype)));
        let answer = move |request: &Request| match request.timing {
            Some(timing) => time(&device, request, timing),
            None => verify(&if unchecked { device.unpooled() } else { device.checked() }, request),
        };
        Ok((identity.with_training().with_dtypes(&dtypes), answer))
    })
}

pub fn serve_cpu() -> ExitCode {
    serve("cpu", |_| Ok((Identity::new("cpu"), Device::cpu())))
}

pub fn serve_cuda_sim() -> ExitCode {
    serve("cuda-sim", |index| Ok(twinsor_cuda::sim::open(index)))
}

fn verify(device: &Device, request: &Request) -> Result<Answer, Failure> {
    let run = |scope: Scope| match &request.training {
        Some(training) => train::run(request, training, scope),
        None => scope.run(request),
    };
    let answer = Scope::upload(device, request).and_then(|scope| run(scope)?.read(request));
    device.check_guards()?;
    answer
}

/// Times the library as its users get it: unchecked, and with its pool of buffers.
fn time(device: &Device, request: &Request, timing: Timing) -> Result<Answer, Failure> {
    let threads = rayon::ThreadPoolBuilder::new().num_threads(timing.threads).build();
    let threads =
        threads.map_err(|error| Failure::Error(format!("cannot start threads: {error}")))?;
    let inputs = Scope::upload(device, request)?;
    let mutates = request.steps.iter().any(|step| !step.mutates.is_empty());
    let prepare = || {
        let scope = if mutates { Scope::upload(device, request)? } else { inputs.clone() };
        device.synchronize()?;
        Ok(scope)
    };
    let run = |scope: Scope| {
        let scope = scope.run(request);
        device.synchronize()?;
        scope
    };
    let (scope, seconds) = threads.install(|| timing.measure(prepare, run))?;
    Ok(scope.read(request)?.timed(seconds))
}
