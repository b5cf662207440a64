//! The `llm::` ops, which a case calls without defining them.

use crate::Project;

const SWIGLU: &str =
    "run = 'y = llm::swiglu(a, b)'\ninputs = { a.shape = [4, 9], b.shape = [4, 9] }\n";

fn project(formula: &str) -> Project {
    let project = Project::new();
    project.write("cases/a.toml", SWIGLU);
    let runner = format!(
        "import numpy as np\nfrom twinsor_runner import serve\n\
         serve('mine', {{'llm::swiglu': lambda gate, up: {formula}}})"
    );
    project.write("mine.py", runner);
    project
}

#[test]
fn a_runner_only_names_its_kernel() {
    let verify = "verify --exec 'python3 mine.py'";
    project("gate / (1 + np.exp(-gate)) * up").with_sdk(verify).expect(0, &["1/1 identical"]);
    project("up / (1 + np.exp(-up)) * gate").with_sdk(verify).expect(1, &["1 different"]);
}

#[test]
fn a_case_that_defines_the_name_keeps_its_own_op() {
    let project = project("gate * up");
    let own = "[ops.'llm::swiglu']\nschema = '(Tensor gate, Tensor up) -> Tensor'\n\
               reference = 'y = mul(gate, up)'";
    project.write("cases/a.toml", format!("{SWIGLU}{own}"));
    project.with_sdk("verify --exec 'python3 mine.py'").expect(0, &["1/1 identical"]);
}

#[test]
fn a_near_name_is_suggested() {
    let project = project("gate");
    for typed in ["llm::swiglue", "swiglu"] {
        project.write("cases/a.toml", SWIGLU.replace("llm::swiglu", typed));
        project.run("list").expect(2, &["did you mean `llm::swiglu`?"]);
    }
}

#[test]
fn a_shrunk_case_and_its_script_run_by_themselves() {
    let project = project("gate * up");
    let shrink = "twinsor shrink a --exec 'python3 mine.py' --out cases/b.toml --script report.py";
    let sdk = crate::repository().join("sdk/python");
    let path = "PATH=\"$(dirname \"$PYTHON\"):$PATH\"";
    project.shell(&format!("{path} PYTHONPATH='{}' {shrink}", sdk.display())).expect(0, &[]);
    project.shell("$PYTHON -I report.py").expect(0, &["PyTorch gives y"]);
    let case = project.read("cases/b.toml");
    assert!(case.contains("llm::swiglu(") && !case.contains("[ops"), "{case}");
}
