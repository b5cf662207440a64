//! The real binary in throwaway projects. These need the runners and PyTorch: run `./just test`.

mod bad_input;
mod bench;
mod budgets;
mod commands;
mod compare;
mod custom;
mod dtypes;
mod expectations;
mod faults;
mod files;
mod findings;
mod formats;
mod goldens;
mod hints;
mod huge;
mod install;
mod libraries;
mod limits;
mod models;
mod opinfo;
mod ops;
mod random;
mod reporting;
mod reruns;
mod script;
mod sdk;
mod search;
mod starters;
mod training;
mod verify;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde_json::Value;

/// A case that `scripted.py` can answer, less its name.
const DOUBLE: &str = "run = \"y = mul(x, 2)\"\ninputs.x = { shape = [3, 4], fill = \"ramp\" }\n";

struct Project(tempfile::TempDir);

struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// The Python that has PyTorch and NumPy.
fn python() -> String {
    std::env::var("PYO3_PYTHON").expect("`./just setup` sets this")
}

impl Project {
    /// A folder with no twinsor.toml.
    fn bare() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A project whose one runner is `scripted.py`.
    fn new() -> Self {
        let project = Self::bare();
        project.write("scripted.py", include_str!("scripted.py"));
        project.configure("");
        project
    }

    fn configure(&self, more: &str) {
        let runner = format!("[runners.scripted]\ncommand = [{:?}, \"scripted.py\"]", python());
        self.write("twinsor.toml", format!("default_runners = [\"scripted\"]\n{runner}\n{more}"));
    }

    /// With cases/a.toml, whose cases tell the runner by their names how to behave.
    fn with(names: &[&str]) -> Self {
        let project = Self::new();
        let cases: String =
            names.iter().map(|name| format!("[[case]]\nname = \"{name}\"\n")).collect();
        project.write("cases/a.toml", format!("{DOUBLE}{cases}"));
        project
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), contents).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    /// A shell line in which `twinsor` is the binary under test.
    fn command(&self, line: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_twinsor")).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).env("PATH", path).env("PYTHON", python()).current_dir(&self.0);
        // The sitecustomize.py there spares each oracle the import of PyTorch.
        shell.env("PYTHONPATH", repository().join("harness/tests/cli/warm"));
        shell.env("TESTS_PID", std::process::id().to_string());
        shell
    }

    fn shell(&self, line: &str) -> Run {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stderr.contains("panicked"), "{stderr}");
        Run { code: output.status.code().unwrap(), stdout, stderr }
    }

    fn run(&self, arguments: &str) -> Run {
        self.shell(&format!("twinsor {arguments}"))
    }

    /// Starts `twinsor` in the background, with all that it prints going to the file `log`.
    fn start(&self, arguments: &str, log: &str) -> Background {
        self.write(log, "");
        Background(self.command(&format!("exec twinsor {arguments} >>{log} 2>&1")).spawn().unwrap())
    }

    /// Waits until `part` stands in `file` that many times, and gives the text.
    #[track_caller]
    fn await_text(&self, file: &str, part: &str, times: usize) -> String {
        let text = || fs::read_to_string(self.path(file)).unwrap_or_default();
        assert!(
            eventually(|| text().matches(part).count() >= times),
            "no {part:?} in:\n{}",
            text()
        );
        text()
    }
}

struct Background(Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The limit only keeps a test that fails from hanging.
fn eventually(holds: impl Fn() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    holds()
}

impl Run {
    /// Checks the exit code, and that each of `parts` was printed.
    #[track_caller]
    fn expect(self, code: i32, parts: &[&str]) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert_eq!(self.code, code, "{all}");
        for part in parts {
            assert!(all.contains(part), "no {part:?} in:\n{all}");
        }
        self
    }

    fn last_line(&self) -> &str {
        self.stdout.lines().last().unwrap_or_default()
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("{}{}", self.stdout, self.stderr))
    }

    #[track_caller]
    fn result(&self, case: &str) -> Value {
        let found = self.json()["results"]
            .as_array()
            .unwrap()
            .iter()
            .find(|result| result["case"] == case)
            .cloned();
        found.unwrap_or_else(|| panic!("no {case} in {}", self.stdout))
    }

    /// Checks one result's verdict, and that `part` is somewhere in it.
    #[track_caller]
    fn has(&self, case: &str, verdict: &str, part: &str) {
        let result = self.result(case);
        assert!(
            result["verdict"] == verdict && result.to_string().contains(part),
            "wanted {verdict} and {part:?}: {result}"
        );
    }
}
