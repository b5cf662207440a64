//! What a runner's author uses: the SDKs and their examples, `doctor`, `show --request` and `ops`.

mod doctor;
mod missing;
mod request;

use std::path::Path;

use crate::{DOUBLE, Project, python, repository};

/// The shell command that runs a Python file with this checkout's SDK. It has no double quotes.
pub fn with_sdk(file: impl AsRef<Path>) -> String {
    let (sdk, file) = (repository().join("sdk/python"), file.as_ref());
    format!("PYTHONPATH='{}' '{}' '{}'", sdk.display(), python(), file.display())
}

/// The shell command that starts the NumPy runner.
pub fn example() -> String {
    with_sdk(repository().join("examples/runner.py"))
}

#[test]
fn the_examples_keep_to_the_protocol_and_agree_with_pytorch() {
    let project = Project::new();
    let flags = "-std=c11 -Wall -Wextra -Werror -pedantic -O1";
    let source = repository().join("examples/runner.c");
    project.shell(&format!("cc {flags} '{}' -lm -o c", source.display())).expect(0, &[]);
    let layouts = "['contiguous', 'transposed', 'offset', 'stepped', 'broadcast', 'padded']";
    let matrix = format!("[matrix]\nshape = [[], [0, 2], [5], [2, 3, 4]]\nlayout = {layouts}");
    let x = "inputs.x = { shape = '$shape', layout = '$layout' }";
    project.write("cases/a.toml", format!("run = 'y = exp(exp(x))'\n{x}\n{matrix}"));
    project.write("cases/b.toml", "run = 'y = exp(x)'\ngrad = ['x']\ninputs.x.shape = [3]");
    for runner in [&example(), "example-runner", "./c"] {
        let run = project
            .run(&format!("doctor --exec \"{runner}\""))
            .expect(0, &["ok       announcement"]);
        assert!(!run.stdout.contains("warning"), "{}", run.stdout);
        let run =
            project.run(&format!("verify -j1 --exec \"{runner}\"")).expect(0, &["24/25 identical"]);
        assert!(run.last_line().ends_with("1 partial"), "{}", run.stdout);
    }
    project.write("benches/double.toml", DOUBLE);
    for runner in [&example(), "example-runner"] {
        project
            .run(&format!("bench --duration 0.01 --exec \"{runner}\""))
            .expect(0, &["1/1 identical"]);
    }
}

/// PyTorch under the SDK: whatever differs here is the SDK's fault.
#[test]
fn the_python_sdk_carries_gradients_lists_numbers_writes_and_bf16() {
    let project = Project::new();
    project.write("on_torch.py", include_str!("on_torch.py"));
    project.write("cases/a.toml", include_str!("on_torch.toml"));
    let verify = format!("verify -j1 --exec \"{}\"", with_sdk("on_torch.py"));
    project.run(&verify).expect(0, &["28/28 identical"]);
}
