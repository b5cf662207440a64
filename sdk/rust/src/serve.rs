//! The runner's side of the conversation.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;

use serde::Deserialize;

use crate::wire::{self, Hello, Omitted, OutputHeader, ReplyHeader, RequestHeader, Status};
use crate::{
    Backward, DType, DeviceInfo, Failure, Input, Step, Tensor, Timing, Training, dtypes_in,
};

/// A program to run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The case's id, for logs.
    pub case: String,
    pub inputs: Vec<Input>,
    pub steps: Vec<Step>,
    /// For each step, the arguments that it leaves as they are by default. A runner must heed
    /// every other argument, or decline.
    pub defaults: Vec<Vec<String>>,
    /// For each step, the arguments that take its results, if its overload has `out`.
    pub outs: Vec<Vec<String>>,
    pub backward: Option<Backward>,
    /// The tensors to send back, read after the last step.
    pub outputs: Vec<String>,
    /// The inputs whose whole storage may be sent back too, as a vector named `NAME.storage`. That
    /// shows a write outside the view.
    pub storages: Vec<String>,
    /// Set when the program is to be timed: see [`Timing::measure`] and [`Answer::timed`]. A
    /// runner that ignores it declines such requests.
    pub timing: Option<Timing>,
    /// Set when the steps are the forward pass of a training loop. Only a runner that has asked
    /// for them with [`Identity::with_training`] gets such requests.
    pub training: Option<Training>,
}

/// What a program computed.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub(crate) outputs: Vec<(String, Tensor)>,
    pub(crate) omitted: Vec<Omitted>,
    pub(crate) seconds: Vec<f64>,
}

impl Answer {
    pub fn new(outputs: Vec<(String, Tensor)>) -> Self {
        Self { outputs, ..Self::default() }
    }

    /// Adds the time of each run. The outputs must be those of the last.
    #[must_use]
    pub fn timed(self, seconds: Vec<f64>) -> Self {
        Self { seconds, ..self }
    }

    /// Declares that `name` is left out on purpose, which makes the verdict `partial` at best.
    pub fn omit(&mut self, name: &str, reason: &str) {
        self.omitted.push(Omitted { name: name.into(), reason: reason.into() });
    }
}

/// What a runner runs on.
#[derive(Clone, Debug)]
pub struct Identity {
    devices: Vec<DeviceInfo>,
    chosen: usize,
    trains: bool,
    ops: Vec<String>,
    dtypes: Vec<DType>,
}

impl Identity {
    /// A runner with one device.
    pub fn new(device: &str) -> Self {
        Self::among(vec![DeviceInfo { name: device.into(), ..DeviceInfo::default() }], 0)
    }

    /// A runner that uses `devices[chosen]`.
    pub fn among(devices: Vec<DeviceInfo>, chosen: usize) -> Self {
        Self { devices, chosen, trains: false, ops: Vec::new(), dtypes: Vec::new() }
    }

    /// Declares that the runner heeds [`Request::training`].
    #[must_use]
    pub fn with_training(self) -> Self {
        Self { trains: true, ..self }
    }

    /// Announces every op that the runner has, by name and without overloads.
    #[must_use]
    pub fn with_ops(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        let names: std::collections::BTreeSet<_> = names.into_iter().map(Into::into).collect();
        Self { ops: names.into_iter().collect(), ..self }
    }

    /// Announces every dtype that the runner has. Beyond [`DType::BASIC`], it gets only these.
    #[must_use]
    pub fn with_dtypes(self, dtypes: &[DType]) -> Self {
        Self { dtypes: dtypes.to_vec(), ..self }
    }
}

/// Speaks the protocol on stdin and stdout until stdin closes.
///
/// `open` gets the device index that the user asked for, if any. It returns the function that
/// runs programs, or the reason why the runner is unavailable here. From then on, whatever the
/// process prints to stdout goes to stderr, and a panic becomes an `error` reply.
pub fn serve<R>(
    name: &str,
    version: &str,
    open: impl FnOnce(Option<usize>) -> Result<(Identity, R), String>,
) -> ExitCode
where
    R: FnMut(&Request) -> Result<Answer, Failure>,
{
    let served = take_pipes().and_then(|(requests, pipe)| {
        let mut pipe = BufWriter::new(pipe);
        let mut hello = Hello {
            protocol: wire::VERSION,
            name: name.into(),
            version: Some(version.into()),
            ..Hello::default()
        };
        let opened = open_device(open, &mut hello);
        hello.unavailable = opened.as_ref().err().cloned();
        wire::write_message(&mut pipe, &hello, [])?;
        opened.map_or(Ok(()), |(mut run, trains)| {
            let lacks =
                |dtype: &DType| !dtype.is_basic() && !hello.dtypes.contains(&dtype.to_string());
            let run = |request: &Request| match dtypes_in(&request.inputs, &request.steps)
                .into_iter()
                .find(lacks)
            {
                Some(dtype) => Err(Failure::Unsupported(format!("no {dtype}"))),
                None => run(request),
            };
            answer_all(&mut BufReader::with_capacity(1 << 16, requests), &mut pipe, trains, run)
        })
    });
    match served {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{name}: {error}");
            ExitCode::FAILURE
        }
    }
}

/// The function that runs programs, and whether it trains.
fn open_device<R>(
    open: impl FnOnce(Option<usize>) -> Result<(Identity, R), String>,
    hello: &mut Hello,
) -> Result<(R, bool), String> {
    let asked = match std::env::var(wire::DEVICE_VARIABLE) {
        Ok(text) if !text.is_empty() => Some(text.parse().map_err(|_| {
            format!("{} must be a device index, not `{text}`", wire::DEVICE_VARIABLE)
        })?),
        _ => None,
    };
    let (Identity { devices, chosen, trains, ops, dtypes }, run) = open(asked)?;
    let index = asked.unwrap_or(chosen);
    let device = (devices.get(index).filter(|_| index == chosen))
        .ok_or_else(|| format!("there is no device {index}: found {}", devices.len()))?;
    hello.device = Some(device.name.clone());
    hello.driver = device.driver.clone();
    hello.devices = devices;
    hello.ops = ops;
    hello.dtypes = dtypes.iter().map(DType::to_string).collect();
    Ok((run, trains))
}

/// Keeps the real stdin and stdout for the protocol. Descriptor 1 then is stderr, and 0 is empty,
/// so that no library or child process can get at either.
fn take_pipes() -> io::Result<(File, File)> {
    use std::os::fd::AsFd;
    let requests = io::stdin().as_fd().try_clone_to_owned()?;
    let pipe = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok((requests.into(), pipe.into()))
}

/// The fields that every kind of request has.
#[derive(Deserialize)]
struct Envelope {
    id: u64,
    kind: String,
    #[serde(default)]
    payload: u64,
}

fn answer_all(
    from: &mut impl BufRead,
    to: &mut impl Write,
    trains: bool,
    mut run: impl FnMut(&Request) -> Result<Answer, Failure>,
) -> io::Result<()> {
    while let Some(line) = wire::read_line(from)? {
        let envelope: Envelope = serde_json::from_slice(&line)?;
        let payload = wire::read_bytes(from, envelope.payload)?;
        let result = decode(&envelope.kind, trains, &line, payload).and_then(|request| {
            let ran = panic::catch_unwind(AssertUnwindSafe(|| run(&request)));
            let answer = ran.unwrap_or_else(|panic| {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
                Err(Failure::Error(format!("panic: {text}")))
            })?;
            if request.timing.is_some() && answer.seconds.is_empty() {
                return Err(Failure::Unsupported("this runner does not time programs".into()));
            }
            Ok(answer)
        });
        reply(to, envelope.id, result)?;
    }
    Ok(())
}

pub(crate) fn decode(
    kind: &str,
    trains: bool,
    line: &[u8],
    payload: Vec<u8>,
) -> Result<Request, Failure> {
    if kind == "train" && !trains {
        return Err(Failure::Unsupported("this runner does not train".into()));
    }
    if !matches!(kind, "ops" | "bench" | "train") {
        return Err(Failure::Unsupported(format!("unknown kind of request `{kind}`")));
    }
    let header: RequestHeader =
        serde_json::from_slice(line).map_err(|error| Failure::Unsupported(error.to_string()))?;
    let mut rest = payload.as_slice();
    let mut inputs = Vec::new();
    for wire::InputHeader { name, dtype, shape, strides, offset, bytes } in header.inputs {
        let storage = wire::read_bytes(&mut rest, bytes)
            .map_err(|_| Failure::Error(format!("the payload ends inside `{name}`")))?;
        let input = Input { name, dtype, shape, strides, offset, storage };
        if !input.is_in_bounds() {
            return Err(Failure::Error(format!("`{}` reaches past its storage", input.name)));
        }
        inputs.push(input);
    }
    let RequestHeader { case, steps, backward, outputs, storages, timing, training, .. } = header;
    let timing = timing.filter(|_| kind == "bench");
    if kind == "bench" && timing.is_none_or(|timing| timing.threads == 0) {
        return Err(Failure::Error("`bench` needs a `timing` with at least one thread".into()));
    }
    let training = training.filter(|_| kind == "train");
    if kind == "train" && training.as_ref().is_none_or(|training| training.batches.is_empty()) {
        return Err(Failure::Error("`train` needs a `training` with at least one batch".into()));
    }
    let outs = steps.iter().map(|step| step.outs.clone()).collect();
    let (steps, defaults) = steps.into_iter().map(wire::StepHeader::split).unzip();
    Ok(Request {
        case,
        inputs,
        steps,
        defaults,
        outs,
        backward,
        outputs,
        storages,
        timing,
        training,
    })
}

fn reply(to: &mut impl Write, id: u64, result: Result<Answer, Failure>) -> io::Result<()> {
    let (status, message, answer) = match result {
        Ok(answer) => (Status::Ok, None, answer),
        Err(Failure::Unsupported(text)) => (Status::Unsupported, Some(text), Answer::default()),
        Err(Failure::Rejected(text)) => (Status::Rejected, Some(text), Answer::default()),
        Err(Failure::Error(text)) => (Status::Error, Some(text), Answer::default()),
    };
    let outputs: Vec<_> =
        answer.outputs.iter().map(|(name, t)| OutputHeader::new(name, t)).collect();
    let payload = outputs.iter().map(|output| output.bytes).sum();
    let Answer { omitted, seconds, .. } = answer;
    let header = ReplyHeader { id, status, payload, outputs, omitted, seconds, message };
    wire::write_message(to, &header, answer.outputs.iter().map(|(_, t)| t.data.as_slice()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ECHO: &str = concat!(
        r#"{"id":7,"kind":"ops","later":1,"payload":3,"steps":[],"outputs":["x"],"inputs":"#,
        r#"[{"name":"x","dtype":"u8","shape":[2],"strides":[2],"offset":0,"bytes":3}]}"#,
        "\nabc"
    );

    type Run = fn(&Request) -> Result<Answer, Failure>;

    fn talk(requests: &str, run: Run) -> String {
        talk_to(false, requests, run)
    }

    fn talk_to(trains: bool, requests: &str, run: Run) -> String {
        let mut replies = Vec::new();
        answer_all(&mut requests.as_bytes(), &mut replies, trains, run).unwrap();
        String::from_utf8(replies).unwrap()
    }

    fn echo(request: &Request) -> Result<Answer, Failure> {
        Ok(Answer::new(vec![("x".into(), request.inputs[0].contiguous())]))
    }

    #[test]
    fn a_reply_is_a_line_and_its_payload() {
        let expected = concat!(
            r#"{"id":7,"status":"ok","payload":2,"#,
            r#""outputs":[{"name":"x","dtype":"u8","shape":[2],"bytes":2}]}"#,
            "\nac"
        );
        assert_eq!(talk(ECHO, echo), expected);
    }

    #[test]
    fn unknown_kinds_and_dtypes_are_declined_and_the_stream_stays_in_step() {
        for unknown in [ECHO.replace("ops", "later"), ECHO.replace("u8", "f8")] {
            let replies = talk(&(unknown + ECHO), echo);
            assert!(replies.starts_with(r#"{"id":7,"status":"unsupported""#), "{replies}");
            assert!(replies.ends_with("\nac"), "{replies}");
        }
    }

    #[test]
    fn a_timed_request_is_answered_with_seconds_or_declined() {
        let timing = r#""timing":{"threads":5,"warmup":0,"duration":0.5,"max_runs":9}"#;
        let bench = ECHO.replace(r#""ops""#, &format!(r#""bench",{timing}"#));
        let timed = |request: &Request| {
            Ok(echo(request)?.timed(request.timing.iter().map(|t| t.threads as f64).collect()))
        };
        assert!(talk(&bench, timed).ends_with("\"seconds\":[5.0]}\nac"));
        assert!(talk(&bench, echo).contains(r#""status":"unsupported""#));
        assert!(talk(&ECHO.replace("ops", "bench"), timed).contains("needs a `timing`"));
        assert_eq!(talk(&bench.replace("bench", "ops"), timed), talk(ECHO, echo));
    }

    #[test]
    fn training_reaches_only_a_runner_that_has_asked_for_it() {
        let fields = concat!(
            r#""train","training":{"parameters":["x"],"loss":"y","done":4,"batches":[{}],"#,
            r#""optimizer":{"name":"adamw","lr":1,"betas":[0,0],"eps":0,"weight_decay":0}}"#
        );
        let train = ECHO.replace(r#""ops""#, fields);
        let tell: Run = |request| {
            Err(Failure::Rejected(format!("{:?}", request.training.as_ref().map(|t| t.done))))
        };
        assert!(talk_to(true, &train, tell).contains("Some(4)"));
        assert!(talk_to(true, &train.replace(r#""train""#, r#""ops""#), tell).contains("None"));
        assert!(talk_to(true, &train.replace("[{}]", "[]"), tell).contains("at least one batch"));
        for reply in [talk(&train, tell), talk_to(true, &train.replace("adamw", "lion"), tell)] {
            assert!(reply.contains(r#""status":"unsupported""#), "{reply}");
        }
    }

    #[test]
    fn a_panic_is_an_error_reply() {
        let reply = talk(ECHO, |_| panic!("boom"));
        assert!(reply.contains(r#""status":"error""#) && reply.contains("panic: boom"), "{reply}");
    }
}
