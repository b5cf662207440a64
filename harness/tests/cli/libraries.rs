//! How the shipped runners for outside libraries find their Python. `just verify-onnxruntime` runs
//! a real one.

use crate::{Project, Run};

/// Adds a Python environment, with a `jax` that says where it lies and exits, or with none.
fn add_environment(project: &Project, folder: &str, has_jax: bool) {
    project.shell(&format!("$PYTHON -m venv --without-pip {folder}")).expect(0, &[]);
    if has_jax {
        let stand_in = format!("raise SystemExit('the jax of {folder}')");
        let install = format!(
            "cd {folder}/lib/python*/site-packages && touch jaxlib.py && echo \"{stand_in}\" > jax.py"
        );
        project.shell(&install).expect(0, &[]);
    }
}

fn start_jax(project: &Project, variables: &str) -> Run {
    let unset = "unset VIRTUAL_ENV CONDA_PREFIX TWINSOR_PYTHON";
    project.shell(&format!("{unset}; {variables} twinsor doctor --runner jax 2>&1"))
}

#[test]
fn the_most_deliberate_python_that_has_the_library_runs_it() {
    let project = Project::new();
    for folder in [".venv", "active", "variable", "configured"] {
        add_environment(&project, folder, true);
    }
    add_environment(&project, "empty", false);
    let uses = |variables, folder| {
        start_jax(&project, variables).expect(2, &[&format!("the jax of {folder}")]);
    };
    uses("", ".venv");
    uses("VIRTUAL_ENV=$PWD/empty", ".venv");
    uses("VIRTUAL_ENV=$PWD/active", "active");
    uses("VIRTUAL_ENV=$PWD/active TWINSOR_PYTHON=variable/bin/python", "variable");
    project.configure("[runners.jax]\npython = \"configured\"");
    uses("TWINSOR_PYTHON=variable/bin/python", "configured");
}

#[test]
fn a_named_python_without_the_library_is_told_what_to_install() {
    let project = Project::new();
    add_environment(&project, ".venv", true);
    add_environment(&project, "empty", false);
    // A folder of the project's is not the library.
    project.write("jax/notes.txt", "");
    start_jax(&project, "TWINSOR_PYTHON=empty")
        .expect(2, &["empty/bin/python has no jax.", "pip install jax"]);
    start_jax(&project, "TWINSOR_PYTHON=gone/python").expect(2, &["gone/python does not start"]);
}

#[test]
fn they_run_only_when_named_and_only_they_take_a_python() {
    let project = Project::new();
    project.write("twinsor.toml", "");
    let listed = project.run("devices");
    assert!(listed.stdout.contains("cpu") && !listed.stdout.contains("jax"), "{}", listed.stdout);
    project.run("doctor --runner onnxruntim").expect(2, &["did you mean `onnxruntime`"]);
    project.configure("python = \".venv\"");
    project.run("devices").expect(2, &["`python` is for the shipped runners: jax,"]);
}
