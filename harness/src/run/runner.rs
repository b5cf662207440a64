//! The harness's side of the protocol: one runner, restarted whenever it falls out of step.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use twinsor_protocol::wire::{self, Hello, RequestHeader, Status};
use twinsor_protocol::{Tensor, Timing};

use super::process::{Process, Stop};
use super::reply::{Answer, Cause, Fault, Reply, Tensors, parse_header, stray};
use super::{Launch, Program};
use crate::text::{clipped, rough};

/// A short limit for cases must still leave time to import PyTorch or open a device.
const LEAST_START_TIME: Duration = Duration::from_secs(20);

/// Starts in a row that may fail before the runner is given up.
const MAX_FAILED_STARTS: usize = 3;

pub struct Runner {
    launch: Launch,
    process: Option<Process>,
    requests: u64,
    /// The case that this process answered last.
    previous: Option<String>,
    failed_starts: Vec<Fault>,
    /// Whether it is PyTorch, which computes a custom op by its reference.
    is_pytorch: bool,
}

impl Runner {
    /// The process starts when it is first needed.
    pub fn new(launch: Launch) -> Self {
        Self {
            launch,
            process: None,
            requests: 0,
            previous: None,
            failed_starts: Vec::new(),
            is_pytorch: false,
        }
    }

    /// Starts the process and reads its first message. The cause is `Unsupported` if the runner
    /// itself says that it is unavailable.
    pub fn start(&mut self) -> Result<Hello, Fault> {
        (self.process, self.previous) = (None, None);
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
        self.is_pytorch = hello.name == "pytorch";
        Ok(hello)
    }

    /// `golden` has what the steps that are taken on their own start from.
    pub fn run(&mut self, case: &str, program: &Program, golden: &Tensors) -> Reply {
        match (program.course(), &program.alone) {
            (Some(course), _) => course
                .ask(golden, |part| self.ask("train", case, &part.calling(program), json!({}))),
            (_, Some(alone)) => self.ask("ops", case, &alone.join(program, golden)?, json!({})),
            _ => self.ask("ops", case, program, json!({})),
        }
    }

    pub fn time(&mut self, case: &str, program: &Program, timing: Timing) -> Reply {
        let answer = self.request("bench", case, program, Some(timing), Value::Null)?;
        Ok(Answer { is_timed: true, ..answer })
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
        let extra = if self.is_pytorch { program.with_references(extra) } else { extra };
        self.requests += 1;
        let header = RequestHeader { timing, ..program.header(self.requests, kind, case) };
        let mut header = json!(header);
        if let (Some(fields), Value::Object(extra)) = (header.as_object_mut(), extra) {
            fields.extend(extra);
        }
        // The time that the runner is told to spend is not held against it.
        let spent = timing.map_or(0.0, |timing| timing.warmup + timing.duration);
        let limit = self.launch.timeout + Duration::from_secs_f64(spent);
        let exchanged =
            exchange(&mut process, &format!("{header}\n"), program, self.requests, limit);
        let log = process.take_log();
        let previous = self.previous.replace(case.into());
        let reply = match exchanged {
            // After an error the device may be lost, and the next case must not pay for that.
            Ok(Err(fault))
                if fault.cause == Cause::Error && matches!(kind, "ops" | "bench" | "train") =>
            {
                Err(fault)
            }
            Ok(reply) => {
                self.process = Some(process);
                reply
            }
            Err(mut fault) => {
                process.kill();
                if let (Cause::Crash, Some(previous)) = (fault.cause, previous) {
                    fault.message += &format!("; the case before was {previous}");
                }
                Err(fault)
            }
        };
        reply.map_err(|fault| Fault { log, ..fault })
    }

    /// A process that is waiting for a request.
    fn ready(&mut self) -> Result<Process, Fault> {
        if let Some(mut process) = self.process.take() {
            if process.unread().is_empty() && !process.has_exited() {
                process.take_log();
                return Ok(process);
            }
            process.kill();
        }
        if self.failed_starts.len() < MAX_FAILED_STARTS {
            match self.start().map(|_| self.process.take()) {
                Ok(Some(process)) => {
                    self.failed_starts.clear();
                    return Ok(process);
                }
                other => self.failed_starts.extend(other.err()),
            }
        }
        let last = self.failed_starts.last().cloned().unwrap_or(Fault::new(Cause::Crash, ""));
        Err(Fault {
            cause: Cause::Crash,
            message: format!("the runner does not start: {}", last.message),
            ..last
        })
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
    line: &str,
    program: &Program,
    id: u64,
    limit: Duration,
) -> Result<Reply, Fault> {
    let deadline = Instant::now() + limit;
    for part in
        [line.as_bytes()].into_iter().chain(program.inputs.iter().map(|input| &input.storage[..]))
    {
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
