//! Starts the runners that take part, and tells which can.

use std::collections::BTreeSet;
use std::path::PathBuf;

use twinsor_core::answer::{Cause, Fault};
use twinsor_core::case::escape;
use twinsor_core::diagnostic::{Diagnostic, Diagnostics};
use twinsor_protocol::wire::Hello;
use twinsor_report::RunnerInfo;

use super::{Launch, Runner, loaded};
use crate::parallel::at_once;

/// A runner that has said hello.
pub struct AvailableRunner {
    pub name: String,
    pub launch: Launch,
    pub hello: Hello,
    /// The programs and shared libraries of its own that it had loaded by then.
    pub libraries: BTreeSet<PathBuf>,
    /// The arguments that choose it again.
    pub arguments: String,
}

/// A runner that cannot work here.
pub struct UnavailableRunner {
    pub name: String,
    pub fault: Fault,
    is_required: bool,
}

#[derive(Default)]
pub struct RunnerSet {
    pub available: Vec<AvailableRunner>,
    /// Their processes, in the same order.
    pub runners: Vec<Runner>,
    pub unavailable: Vec<UnavailableRunner>,
}

/// A runner before it is started. One from `--exec` has no name until it says hello.
pub struct Candidate {
    pub name: Option<String>,
    pub launch: Result<Launch, String>,
    pub arguments: String,
    pub is_required: bool,
}

pub fn not_installed(name: &str) -> String {
    format!("no twinsor-{name} beside twinsor or on PATH")
}

impl RunnerSet {
    /// Starts all the candidates at once.
    pub fn start(candidates: Vec<Candidate>) -> Self {
        let start = |candidate: &Candidate| {
            let launch = candidate
                .launch
                .clone()
                .map_err(|reason| Fault::new(Cause::Unsupported, reason))?;
            let mut runner = Runner::new(launch.clone());
            runner.start().map(|hello| (launch, hello, runner))
        };
        let started = at_once(candidates.iter().collect(), start);
        let mut set = Self::default();
        for (Candidate { name, arguments, is_required, .. }, started) in
            candidates.into_iter().zip(started)
        {
            match started {
                Ok((launch, hello, runner)) => {
                    let name = name.unwrap_or_else(|| set.free_name(&hello.name));
                    let libraries = runner.pid().map(loaded::libraries).unwrap_or_default();
                    set.available.push(AvailableRunner {
                        name,
                        launch,
                        hello,
                        libraries,
                        arguments,
                    });
                    set.runners.push(runner);
                }
                Err(fault) => {
                    // One of ours that breaks on starting is no mere absence, and must not look green.
                    let is_required = is_required || fault.cause != Cause::Unsupported;
                    set.unavailable.push(UnavailableRunner {
                        name: name.unwrap_or(arguments),
                        fault,
                        is_required,
                    });
                }
            }
        }
        set
    }

    pub fn describe(&self) -> Vec<RunnerInfo> {
        let present = self.available.iter().map(|runner| {
            let hello = runner.hello.clone();
            RunnerInfo {
                name: runner.name.clone(),
                version: hello.version,
                device: hello.device,
                driver: hello.driver,
                unavailable: None,
            }
        });
        let absent = self.unavailable.iter().map(|absent| RunnerInfo {
            name: absent.name.clone(),
            unavailable: Some(absent.fault.message.clone()),
            ..RunnerInfo::default()
        });
        present.chain(absent).collect()
    }

    /// Reports the absent runners that the run cannot do without.
    pub fn require(&self, to: &mut Diagnostics) {
        // As after `cargo install`, where a list of our runners' absences would not help.
        let is_not_installed = |absent: &UnavailableRunner| {
            !absent.is_required && absent.fault.message == not_installed(&absent.name)
        };
        if self.available.is_empty()
            && !self.unavailable.is_empty()
            && self.unavailable.iter().all(is_not_installed)
        {
            let help = "add one with [runners.NAME] in twinsor.toml, or name one with --exec\n\
                        `twinsor init` writes a starter";
            return to.push(Diagnostic::new("there is no runner").help(help));
        }
        let is_fatal =
            |absent: &&UnavailableRunner| absent.is_required || self.available.is_empty();
        for UnavailableRunner { name, fault, .. } in self.unavailable.iter().filter(is_fatal) {
            let error =
                Diagnostic::new(format!("the runner `{name}` is unavailable: {}", fault.message));
            let is_unprovided = fault.log.contains("No module named 'twinsor_runner'")
                || (fault.log.is_empty()
                    && fault.message.contains(".venv/bin/python")
                    && fault.cause != Cause::Unsupported);
            to.push(
                error.help(match fault.log.as_str() {
                    _ if is_unprovided => {
                        "`twinsor setup` provides .venv/bin/python, which has twinsor_runner;\n\
                     any other Python needs PYTHONPATH=.twinsor/sdk as well"
                            .into()
                    }
                    "" => "`twinsor devices` lists the runners and what they find".into(),
                    log => format!("its stderr ends:\n{log}"),
                }),
            );
        }
    }

    /// A folder's name, from what a runner calls itself.
    fn free_name(&self, own: &str) -> String {
        let name = if own.is_empty() { "exec".into() } else { escape(own) };
        let numbered = (2..).map(|number| format!("{name}-{number}"));
        let is_free = |name: &String| {
            self.available.iter().all(|runner| !runner.name.eq_ignore_ascii_case(name))
        };
        [name.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
    }
}
