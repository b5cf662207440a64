//! The harness's side of the protocol: one runner, restarted whenever it falls out of step.

mod dtypes;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Map, Value, json};
use twinsor_core::answer::{Answer, Cause, Fault, Reply, Tensors};
use twinsor_core::program::Program;
use twinsor_core::text::{clipped, rough};
use twinsor_protocol::wire::{self, Hello, RequestHeader, Status};
use twinsor_protocol::{DType, Tensor, Timing};

use super::Launch;
use super::process::{Process, Stop, ending};
use super::reply::{parse_header, stray};
use crate::parallel::at_once;

/// A short limit for cases must still leave time to import PyTorch or open a device.
const LEAST_START_TIME: Duration = Duration::from_secs(20);

/// The least and the most time for exiting, between which the limit for a case holds. A sanitizer
/// looks for leaks then.
const EXIT_TIME: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(60)];

/// Starts in a row that may fail before the runner is given up.
const MAX_FAILED_STARTS: usize = 3;

/// After this many requests in a row have ended or stalled a process, the runner is asked whether
/// it can answer anything at all.
const PROBE_AFTER: usize = 5;

/// What a pipe holds.
const PIPE_BYTES: usize = 1 << 16;

#[derive(Serialize)]
struct Extended<'a> {
    #[serde(flatten)]
    header: RequestHeader,
    #[serde(flatten)]
    extra: Option<&'a Map<String, Value>>,
}

pub struct Runner {
    launch: Launch,
    process: Option<Process>,
    requests: u64,
    /// Whether the process has been sent a request.
    is_used: bool,
    failed_starts: usize,
    deaths: usize,
    /// Why it is not started any more.
    given_up: Option<Fault>,
    /// The stderr that came with the last reply. A process that dies right after may have said why.
    last_log: String,
    /// How the first process ended that was asked to exit, and did not do so in good order.
    bad_exit: Option<Fault>,
    wants_references: bool,
    announced: Option<BTreeSet<DType>>,
    /// For each dtype that it was tried on, whether that broke it.
    breaking: BTreeMap<DType, bool>,
}

impl Runner {
    /// The process starts when it is first needed.
    pub fn new(launch: Launch) -> Self {
        Self {
            launch,
            process: None,
            requests: 0,
            is_used: false,
            failed_starts: 0,
            deaths: 0,
            given_up: None,
            last_log: String::new(),
            bad_exit: None,
            wants_references: false,
            announced: None,
            breaking: BTreeMap::new(),
        }
    }

    /// Whether earlier requests may have left their mark on the process that takes the next.
    pub fn is_used(&self) -> bool {
        self.is_used && self.process.is_some()
    }

    /// Ends the process at once. The next request starts another.
    pub fn kill(&mut self) {
        self.process.take().iter_mut().for_each(Process::kill);
    }

    /// Lets the process exit. Tells if it, or one before it, died or hung in doing so.
    pub fn stop(&mut self) -> Option<Fault> {
        if let Some(process) = self.process.take() {
            self.retire(process);
        }
        self.bad_exit.take()
    }

    /// The id of its process, while that runs.
    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Process::id)
    }

    /// Heap corruption, and what a sanitizer finds, often show only now.
    fn retire(&mut self, mut process: Process) {
        // One is enough to fail the run, and each hang would cost the whole limit.
        if self.bad_exit.is_some() {
            return process.kill();
        }
        let limit = self.launch.timeout.clamp(EXIT_TIME[0], EXIT_TIME[1]);
        let (cause, how) = match process.close(limit) {
            Some(status) if status.success() => return,
            Some(status) => (Cause::Crash, ending(status)),
            None => (Cause::Timeout, format!("was still alive {} s", rough(limit.as_secs_f64()))),
        };
        let fault = Fault::new(cause, format!("the runner {how} after its stdin had ended"));
        let log = [std::mem::take(&mut self.last_log), process.take_log()].join("\n");
        self.bad_exit = Some(Fault { log: log.trim().into(), ..fault });
    }

    /// Starts the process and reads its first message. The cause is `Unsupported` if the runner
    /// itself says that it is unavailable.
    pub fn start(&mut self) -> Result<Hello, Fault> {
        (self.process, self.is_used) = (None, false);
        let mut process = Process::spawn(&mut self.launch.command()).map_err(|error| {
            Fault::new(
                Cause::Crash,
                format!("cannot run `{}`: {error}", self.launch.words[0].to_string_lossy()),
            )
        })?;
        let hello = greet(&mut process, self.launch.timeout.max(LEAST_START_TIME));
        let log = process.take_log();
        if hello.is_err() {
            process.kill();
        }
        let hello = hello.map_err(|fault| Fault { log, ..fault })?;
        self.process = Some(process);
        self.wants_references = (self.launch.wants_references)(&hello);
        self.announced = dtypes::announced(&hello.dtypes);
        Ok(hello)
    }

    /// `golden` has what the steps that are taken on their own start from.
    pub fn run(&mut self, case: &str, program: &Program, golden: &Tensors) -> Reply {
        self.if_it_has_dtypes(program, golden, |runner| {
            program.ask(golden, |kind, part| runner.ask(kind, case, part, json!({})))
        })
    }

    pub fn time(
        &mut self,
        case: &str,
        program: &Program,
        golden: &Tensors,
        timing: Timing,
    ) -> Reply {
        let send =
            |runner: &mut Self| runner.request("bench", case, program, Some(timing), Value::Null);
        let answer = self.if_it_has_dtypes(program, golden, send)?;
        Ok(Answer { lacks_twins: true, ..answer })
    }

    /// Sends a request of any kind, with the fields of `extra` added.
    pub fn ask(&mut self, kind: &str, case: &str, program: &Program, extra: Value) -> Reply {
        self.request(kind, case, program, None, extra)
    }

    fn request(
        &mut self,
        kind: &str,
        case: &str,
        program: &Program,
        timing: Option<Timing>,
        extra: Value,
    ) -> Reply {
        let mut process = self.ready()?;
        let extra = if self.wants_references { program.with_references(extra) } else { extra };
        self.requests += 1;
        let header = RequestHeader { timing, ..program.header(self.requests, kind, case) };
        let mut line = serde_json::to_vec(&Extended { header, extra: extra.as_object() })
            .expect("a header's keys are text");
        line.push(b'\n');
        // The time that the runner is told to spend is not held against it.
        let spent = timing.map_or(0.0, |timing| timing.warmup + timing.duration);
        let limit = self.launch.timeout + Duration::from_secs_f64(spent);
        let exchanged = exchange(&mut process, &line, program, self.requests, limit);
        let log = process.take_log();
        self.is_used = true;
        self.last_log.clone_from(&log);
        let has_died = exchanged.as_ref().is_err_and(|fault| fault.cause != Cause::Error);
        self.deaths = if has_died { self.deaths + 1 } else { 0 };
        let reply = match exchanged {
            // After an error the device may be lost, and the next case must not pay for that.
            Ok(Err(fault))
                if fault.cause == Cause::Error && matches!(kind, "ops" | "bench" | "train") =>
            {
                self.retire(process);
                Err(fault)
            }
            Ok(reply) => {
                self.process = Some(process);
                reply
            }
            Err(fault) => {
                process.kill();
                Err(fault)
            }
        };
        if self.deaths == PROBE_AFTER {
            self.probe();
        }
        reply.map_err(|fault| Fault { log, ..fault })
    }

    /// Gives up a runner that dies even of a request that it need only decline. It would else cost
    /// a start or a timeout for each case that is left.
    fn probe(&mut self) {
        let fault = self.ask("probe", "", &Program::default(), Value::Null).err();
        self.given_up = fault.filter(|_| self.deaths > 0).map(|fault| Fault {
            cause: Cause::Crash,
            message: format!(
                "not run: the runner failed {PROBE_AFTER} times in a row, and then on an empty request of an unknown kind too: {}",
                fault.message
            ),
            ..fault
        });
        self.kill();
    }

    /// A process that is waiting for a request.
    fn ready(&mut self) -> Result<Process, Fault> {
        if let Some(mut process) = self.process.take() {
            // One that has died since its last answer is kept, so that its death is reported.
            if process.unread().is_empty() && !process.has_succeeded() {
                if !process.has_exited() {
                    process.take_log();
                }
                return Ok(process);
            }
            self.retire(process);
        }
        self.given_up.clone().map_or(Ok(()), Err)?;
        let Err(fault) = self.start() else {
            self.failed_starts = 0;
            return Ok(self.process.take().expect("it has just started"));
        };
        let message = format!("the runner does not start: {}", fault.message);
        let fault = Fault { cause: Cause::Crash, message, ..fault };
        self.failed_starts += 1;
        self.given_up = (self.failed_starts == MAX_FAILED_STARTS).then(|| fault.clone());
        Err(fault)
    }
}

fn greet(process: &mut Process, limit: Duration) -> Result<Hello, Fault> {
    let deadline = Instant::now() + limit;
    // Login scripts and drivers print banners before a runner can stop them.
    let mut banner = None;
    let fields = loop {
        match process.line(deadline) {
            Ok(line) => match serde_json::from_slice::<Value>(&line) {
                Ok(fields) if fields.get("protocol").is_some() => break fields,
                _ => banner = banner.or(Some(line)),
            },
            Err(stop) => {
                let mut fault = stopped(process, stop, limit, "before its first message");
                if let Some(line) = banner {
                    fault.message += &format!(
                        "; it printed {:?}, which has no \"protocol\"",
                        clipped(String::from_utf8_lossy(&line).trim(), 80)
                    );
                }
                return Err(fault);
            }
        }
    };
    let error = |message| Fault::new(Cause::Error, message);
    if fields["protocol"] != wire::VERSION {
        return Err(error(format!(
            "it speaks protocol {}, and this Twinsor speaks {}",
            fields["protocol"],
            wire::VERSION
        )));
    }
    let hello: Hello = serde_json::from_value(fields)
        .map_err(|cause| error(format!("its first message is malformed: {cause}")))?;
    match hello.unavailable {
        Some(reason) => Err(Fault::new(Cause::Unsupported, reason)),
        None => Ok(hello),
    }
}

/// The outer error means that the stream is out of step.
fn exchange(
    process: &mut Process,
    line: &[u8],
    program: &Program,
    id: u64,
    limit: Duration,
) -> Result<Reply, Fault> {
    let deadline = Instant::now() + limit;
    let mut parts: Vec<_> = program.inputs.iter().map(|input| &input.storage[..]).collect();
    parts.insert(0, line);
    // One write wakes the runner once.
    let joined =
        (parts.iter().map(|part| part.len()).sum::<usize>() <= PIPE_BYTES).then(|| parts.concat());
    for part in joined.as_deref().map_or(parts, |joined| vec![joined]) {
        process
            .send(part, deadline)
            .map_err(|stop| stopped(process, stop, limit, "before it had read the request"))?;
    }
    let line = process
        .line(deadline)
        .map_err(|stop| stopped(process, stop, limit, "without answering"))?;
    let (header, extra) =
        parse_header(&line, id).map_err(|message| Fault::new(Cause::Error, message))?;
    let mut answer =
        Answer { omitted: header.omitted, seconds: header.seconds, extra, ..Answer::default() };
    for output in header.outputs {
        let data = process.bytes(output.bytes as usize, deadline).map_err(|stop| {
            let place = format!(
                "after {} of the {} bytes of `{}`",
                process.unread().len(),
                output.bytes,
                output.name
            );
            stopped(process, stop, limit, &place)
        })?;
        answer
            .outputs
            .insert(output.name, Tensor { dtype: output.dtype, shape: output.shape, data });
    }
    if !process.unread().is_empty() {
        return Err(Fault::new(Cause::Error, stray(process.unread(), "past the end of its reply")));
    }
    let cause = match header.status {
        Status::Ok => return Ok(Ok(answer)),
        Status::Unsupported => Cause::Unsupported,
        Status::Rejected => Cause::Rejected,
        Status::Error => Cause::Error,
    };
    Ok(Err(Fault::new(cause, clipped(header.message.as_deref().unwrap_or("no message"), 2000))))
}

fn stopped(process: &mut Process, stop: Stop, limit: Duration, place: &str) -> Fault {
    match stop {
        Stop::Closed => {
            Fault::new(Cause::Crash, format!("the runner {} {place}", process.finish()))
        }
        Stop::Timeout => Fault::new(
            Cause::Timeout,
            format!("the runner used up its {} s {place}", rough(limit.as_secs_f64())),
        ),
        Stop::Flood => Fault::new(Cause::Error, stray(process.unread(), "without end")),
    }
}

/// Stops `runners` all at once, since each may take a while. One result for each.
pub fn stop_all<'a>(runners: impl IntoIterator<Item = &'a mut Runner>) -> Vec<Option<Fault>> {
    at_once(runners.into_iter().collect(), Runner::stop)
}
