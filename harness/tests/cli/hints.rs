//! The hints that take more than two tensors: the program, or another run.

use serde_json::json;

use crate::{DOUBLE, Project};

#[test]
fn poison_is_named_only_if_the_result_changes_with_it() {
    let case = "run = 'y = abs(x)'\ninputs.x = { shape = [3, 4], layout = 'stepped' }";
    let project = Project::planted("dense");
    project.write("cases/a.toml", case);
    project.on_planted("verify").expect(1, &["hint: poison is read"]);

    // The same NaN, but of the kernel's own making.
    project.plant("invalid");
    let run = project.on_planted("verify").expect(1, &["hint: the golden is finite here"]);
    assert!(!run.stdout.contains("poison"), "{}", run.stdout);
}

#[test]
fn a_special_value_at_the_end_of_an_input_is_no_tail() {
    let project = Project::new();
    for (last, has_hint) in [("0.5", true), ("inf", false)] {
        let inputs = format!("inputs.x.values = [2.0, 3.0, 0.25, 0.75, {last}]");
        project.write("cases/a.toml", format!("run = 'y = clamp(x, 0, 1)'\n{inputs}"));
        let answers = json!({ "a": { "y": ["f32", [5], [1.0, 1.0, 0.25, 0.75, 0.875]] } });
        project.write("answers.json", answers.to_string());
        let run = project.run("verify").expect(1, &["differs in 1 of the 5"]);
        assert_eq!(run.stdout.contains("only the tail"), has_hint, "{}", run.stdout);
    }
}

#[test]
fn an_omitted_gradient_is_no_cause_of_wrong_values() {
    let project = Project::new();
    project.write("cases/a.toml", format!("{DOUBLE}grad = ['x']\n[[case]]\nname = 'wrong'"));
    let printed = project.run("verify").expect(1, &["not compared: `x.grad` is omitted"]).stdout;
    assert!(printed.find("differs in").unwrap() < printed.find("omitted").unwrap(), "{printed}");
    let headline = "message=\"y differs in 1 of the 12";
    assert!(project.read("reports/junit.xml").contains(headline));
    let result = project.run("verify --json").result("a/wrong");
    assert_eq!(result["omitted"], json!(["`x.grad` is omitted: lazy"]));
    assert!(result["message"].is_null(), "{result}");
}
