//! Imported models, steps on their own, and ports that only dump tensors.

mod alone;
mod decoders;
mod ports;

use super::{Project, Run};

const CASE: &str = "imported/models/tiny.toml";

fn project() -> Project {
    let project = Project::bare();
    project.write("twinsor.toml", "default_runners = [\"cpu\"]");
    project.write("tiny.py", include_str!("../../../examples/models/tiny.py"));
    project.write("wrong_eps.py", include_str!("../../../examples/models/wrong_eps.py"));
    project
}

fn with_eps(project: &Project, case: &str, weight: &str, eps: &str, flags: &str) -> Run {
    let runner = format!("$PYTHON wrong_eps.py {weight} {eps} twinsor-cpu");
    project.run(&format!("verify {case} --exec \"{runner}\" {flags}"))
}

/// One test, since an import and a golden take seconds each.
#[test]
fn a_model_goes_from_its_function_to_the_layer_at_fault() {
    let project = project();
    project.run("import model tiny.py:tiny").expect(0, &["to run it: twinsor verify imported/"]);
    let text = project.read(CASE);
    assert!(text.contains("\"blocks.1.norm\" = [\"layer_norm_2\"]"), "{text}");
    assert!(text.contains("relu(") && !text.contains("_("), "{text}");
    let tied = ["embed.weight", "head.weight"].map(|key| text.contains(key));
    assert!(tied[0] != tied[1], "{text}");

    project.write(CASE, format!("# mine\n{text}"));
    project.run("import model tiny.py:tiny").expect(2, &["tiny.toml exists already", "--force"]);
    assert!(project.read(CASE).starts_with("# mine"));
    project.run(&format!("verify {CASE}")).expect(0, &["1/1 identical"]);
    project.run("list").expect(2, &["there are no cases"]);

    let planted = |flags| with_eps(&project, CASE, "blocks_1_norm_weight", "1e-3", flags);
    planted("").expect(1, &["first diverges in layer `blocks.1.norm`", "every other is right"]);
    let first = &planted("--json").result("models/tiny")["differences"][0];
    assert_eq!(first["step"]["layer"], "blocks.1.norm");
    project.run("report").expect(1, &["layer `blocks.1.norm`"]);

    project.write("user.py", include_str!("models.py"));
    project.shell("$PYTHON user.py").expect(0, &[]);
    ports::check(&project);
    archives_are_imported(&project);
}

fn archives_are_imported(project: &Project) {
    project.run("import model awkward.pt2 --out cases/a.toml").expect(0, &["cases/a.safetensors"]);
    project.write("map.toml", "[files]\nawkward = \"\"");
    project.run("compare --map map.toml a.toml .").expect(0, &["1 of 1"]);
    project.run("import model on_a_card.pt2 --out cases/card.toml").expect(0, &[]);
    project.run("compare --map map.toml card.toml .").expect(0, &["1 of 1"]);
    project.run("import model training.pt2").expect(2, &["dropout draws random numbers", "eval()"]);
    assert!(!project.path("imported/models/training.safetensors").exists());
}

#[test]
fn a_step_on_its_own_shows_what_the_whole_run_hides() {
    let project = project();
    // `shifted` loses the low bits of `x`, so all that follows has wide budgets.
    let case = r#"
run = """
shifted = add(mul(x, 1.1), 1000)
back = sub(shifted, 1000)
y = layer_norm(back, [16], w)
"""
layers = { first = ["shifted", "back"], "second.norm" = ["y"] }
inputs = { x = { shape = [4, 16] }, w = { shape = [16] } }
"#;
    project.write("cases/whole.toml", case);
    project.write("cases/alone.toml", format!("alone = true{case}"));
    project.run("verify").expect(0, &["2/2 identical"]);
    let run = with_eps(&project, "", "w", "5e-5", "--json").expect(1, &[]);
    run.has("whole", "close", "");
    run.has(
        "alone",
        "different",
        "first diverges in layer `second.norm` (step 4 of 4, layer_norm)",
    );
    run.has("alone", "different", "the whole run stays within its wider budgets");
}

#[test]
fn mistakes_are_refused_before_python_starts() {
    let project = project();
    project.run("import model tiny.py").expect(2, &["names no function", "tiny.py:FUNCTION"]);
    project.run("import model gone.pt2").expect(2, &["cannot read gone.pt2"]);
    project.run("import model tiny.py:tiny --out cases").expect(2, &["does not end in .toml"]);
    project.write("mine.safetensors", "weights");
    project.run("import model tiny.py:tiny --out mine.toml").expect(2, &["exists already"]);
    assert_eq!(project.read("mine.safetensors"), "weights");

    for (keys, part) in [
        ("alone = true\nrun = \"y = relu_(exp(x))\"", "`alone` does not go with `relu_`"),
        ("run = \"y = exp(x)\"\nlayers.a = [\"z\"]", "`run` does not assign `z`"),
        ("run = \"y = exp(x)\"\nlayers.a.b = [\"y\"]", "needs quotes"),
        ("run = \"y = exp(x)\"\nlayers = { a = \"y\", b = \"y\" }", "is in `a` already"),
    ] {
        project.write("cases/a.toml", format!("{keys}\ninputs.x = {{ shape = [2] }}"));
        project.run("list").expect(2, &[part]);
    }
}
