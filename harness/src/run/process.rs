//! A child process and its three pipes. No call here waits past its deadline.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::{Mutex, Once, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use twinsor_protocol::wire::MAX_LINE_BYTES;

/// Bytes of stderr that are kept, and the lines of them that a result shows.
const LOG_BYTES: usize = 1 << 14;
const LOG_LINES: usize = 20;

/// How often a silent child is checked for having died. Its pipes do not tell if its own children
/// hold them open.
const PULSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// How long a child gets to exit by itself.
const GRACE: Duration = Duration::from_secs(2);

/// The process groups to end if the harness is interrupted.
static LIVE: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

pub struct Process {
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
    /// What has come on stdout and is not taken yet.
    inbox: Vec<u8>,
    log: Vec<u8>,
    is_reaped: bool,
}

/// Why the bytes that were waited for did not come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Closed,
    Timeout,
    /// Too much came with no end of line.
    Flood,
}

impl Process {
    /// Starts `command` in a process group of its own, so that its children end with it.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        static HANDLER: Once = Once::new();
        HANDLER.call_once(|| drop(ctrlc::set_handler(interrupt)));
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        let mut live = LIVE.lock().unwrap_or_else(PoisonError::into_inner);
        let mut child = command.spawn()?;
        live.push(Pid::from_child(&child));
        drop(live);
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let process = Self {
            child,
            stdin,
            stdout,
            stderr,
            inbox: Vec::new(),
            log: Vec::new(),
            is_reaped: false,
        };
        let pipes = [
            process.stdin.as_ref().map(AsFd::as_fd),
            process.stdout.as_ref().map(AsFd::as_fd),
            process.stderr.as_ref().map(AsFd::as_fd),
        ];
        pipes.into_iter().flatten().try_for_each(|pipe| rustix::io::ioctl_fionbio(pipe, true))?;
        Ok(process)
    }

    pub fn send(&mut self, mut bytes: &[u8], deadline: Instant) -> Result<(), Stop> {
        while !bytes.is_empty() {
            match self.stdin.as_mut().ok_or(Stop::Closed)?.write(bytes) {
                Ok(count) => bytes = &bytes[count..],
                Err(_) if self.inbox.len() as u64 > MAX_LINE_BYTES => return Err(Stop::Flood),
                Err(error) if is_transient(&error) => self.wait(true, deadline)?,
                Err(_) => return Err(Stop::Closed),
            }
        }
        Ok(())
    }

    pub fn line(&mut self, deadline: Instant) -> Result<Vec<u8>, Stop> {
        let mut searched = 0;
        loop {
            if let Some(at) = self.inbox[searched..].iter().position(|byte| *byte == b'\n') {
                return self.bytes(searched + at + 1, deadline);
            }
            searched = self.inbox.len();
            if searched as u64 > MAX_LINE_BYTES {
                return Err(Stop::Flood);
            }
            self.wait(false, deadline)?;
        }
    }

    /// Memory grows with what arrives, not with `count`.
    pub fn bytes(&mut self, count: usize, deadline: Instant) -> Result<Vec<u8>, Stop> {
        while self.inbox.len() < count {
            self.wait(false, deadline)?;
        }
        let rest = self.inbox.split_off(count);
        Ok(std::mem::replace(&mut self.inbox, rest))
    }

    /// What has come on stdout by now and is not taken.
    pub fn unread(&mut self) -> &[u8] {
        self.receive();
        &self.inbox
    }

    /// The end of what has come on stderr since the last call.
    pub fn take_log(&mut self) -> String {
        self.receive();
        let text = String::from_utf8_lossy(&std::mem::take(&mut self.log)).into_owned();
        let lines: Vec<_> =
            text.trim_end().lines().map(|line| crate::text::clipped(line, 300)).collect();
        lines[lines.len().saturating_sub(LOG_LINES)..].join("\n")
    }

    pub fn has_exited(&self) -> bool {
        // It is left unreaped, so that the id of its group cannot pass to another process.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        self.is_reaped
            || !matches!(waitid(WaitId::Pid(Pid::from_child(&self.child)), options), Ok(None))
    }

    /// Closes its stdin and lets it exit, or else ends it. Says how it ended.
    pub fn finish(&mut self) -> String {
        self.stdin = None;
        let deadline = Instant::now() + GRACE;
        while !self.has_exited() && Instant::now() < deadline {
            self.inbox.clear();
            self.receive();
            std::thread::sleep(Duration::from_millis(1));
        }
        let has_exited = self.has_exited();
        self.kill();
        match self.child.wait().ok().filter(|_| has_exited) {
            Some(status) if status.signal().is_some() => {
                format!("was ended by {status}").replace("signal:", "signal")
            }
            Some(status) => format!("exited with code {}", status.code().unwrap_or_default()),
            None => "closed its pipe".into(),
        }
    }

    pub fn kill(&mut self) {
        if !std::mem::replace(&mut self.is_reaped, true) {
            let group = Pid::from_child(&self.child);
            let _ = kill_process_group(group, Signal::KILL);
            let _ = self.child.kill();
            LIVE.lock().unwrap_or_else(PoisonError::into_inner).retain(|live| *live != group);
            let _ = self.child.wait();
        }
    }

    /// Waits until more has come, or for room on stdin, or for one pulse.
    fn wait(&mut self, for_room: bool, deadline: Instant) -> Result<(), Stop> {
        let stdout = self.stdout.as_ref().ok_or(Stop::Closed)?;
        if Instant::now() > deadline {
            return Err(Stop::Timeout);
        }
        let mut pipes = vec![PollFd::new(stdout, PollFlags::IN)];
        pipes.extend(self.stderr.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
        pipes.extend(
            self.stdin.as_ref().filter(|_| for_room).map(|pipe| PollFd::new(pipe, PollFlags::OUT)),
        );
        let is_dead = poll(&mut pipes, Some(&PULSE)) == Ok(0) && self.has_exited();
        let before = self.inbox.len();
        self.receive();
        if is_dead && self.inbox.len() == before { Err(Stop::Closed) } else { Ok(()) }
    }

    fn receive(&mut self) {
        drain(&mut self.stdout, &mut self.inbox);
        drain(&mut self.stderr, &mut self.log);
        self.log.drain(..self.log.len().saturating_sub(LOG_BYTES));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.finish();
    }
}

/// Moves what is ready in `pipe` to `to`, and forgets the pipe once it has closed.
fn drain(pipe: &mut Option<impl Read>, to: &mut Vec<u8>) {
    const ROUND: u64 = 1 << 20;
    let Some(open) = pipe else { return };
    match open.take(ROUND).read_to_end(to) {
        Ok(count) if count as u64 == ROUND => {}
        Err(error) if is_transient(&error) => {}
        _ => *pipe = None,
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

fn interrupt() {
    // The lock is held to the end, so that no worker starts another runner.
    let live = LIVE.lock().unwrap_or_else(PoisonError::into_inner);
    for group in live.iter() {
        let _ = kill_process_group(*group, Signal::KILL);
    }
    std::process::exit(130);
}
