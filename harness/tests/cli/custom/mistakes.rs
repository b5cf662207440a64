//! Mistakes in `ops` and `prepare`, which are found before anything runs.

use crate::Project;

const SCHEMA: &str = "(Tensor x, float eps=0.5) -> Tensor";

/// Checks that the one error of the file `text` has `message`, and points at `marked`.
#[track_caller]
fn refused(text: &str, message: &str, marked: &str) {
    let project = Project::new();
    project.write("cases/a.toml", text);
    let errors = project.run("list").expect(2, &[message]).stderr;
    let lines: Vec<_> = errors.lines().collect();
    let at = lines.iter().position(|line| line.ends_with('^')).unwrap();
    let carets = lines[at].find('^').unwrap()..lines[at].len();
    assert_eq!(lines[at - 1].get(carets), Some(marked), "{errors}");
    assert_eq!(errors.matches("error: ").count(), 1, "{errors}");
}

fn file(run: &str, schema: &str, reference: &str) -> String {
    format!(
        "run = '{run}'\ninputs.x.shape = [2]\n[ops.'my::f']\nschema = '{schema}'\nreference = '{reference}'\n"
    )
}

#[test]
fn a_schemas_mistake_is_pointed_at() {
    for (schema, message, marked) in [
        ("(Tenser x) -> Tensor", "did you mean `Tensor`?", "Tenser"),
        ("(x: Tensor) -> Tensor", "the type comes before the name", "x"),
        ("(Tensor x float eps) -> Tensor", "expected `,` or `)`", "f"),
        ("(Tensor x, int x) -> Tensor", "two arguments `x`", "x"),
        ("(Tensor x, int n=0.5) -> Tensor", "the default of `n` must be an integer", "0.5"),
        ("(Tensor x, Tensor b=None) -> Tensor", "ends in `?`", "None"),
        ("(Tensor x) -> Tensor, Tensor", "several results go in brackets", ","),
        ("(Tensor x) -> None", "ends in `-> ()`", "None"),
        ("(Tensor x) -> str", "cannot be compared", "str"),
        ("(Tensor x) -> Tensor(a!)", "no argument is marked `(a)`", "Tensor(a!)"),
        ("my::g(Tensor x) -> Tensor", "this is the schema of `my::f`", "my::g"),
    ] {
        refused(&file("y = my::f(x)", schema, "exp(x)"), message, marked);
    }
}

#[test]
fn a_call_is_held_to_the_schema() {
    for (run, message, marked) in [
        ("y = my::f(x, epss=1)", "did you mean `eps`?", "epss=1"),
        ("y = my::f(x, x)", "`eps` of `my::f` must be a number", "x"),
        ("y = my::f()", "needs the argument `x`", "my::f"),
        ("a, b = my::f(x)", "returns 1 result here, not 2", "a"),
        ("y = my::ff(x)", "did you mean `my::f`?", "my::ff"),
        ("y = f(x)", "did you mean `my::f`?", "f"),
        ("y = your::attention(x)", "define it in [ops.\"your::attention\"]", "your::attention"),
        ("return exp(x)", "only the reference of a custom op returns", "return"),
    ] {
        refused(&file(run, SCHEMA, "exp(x)"), message, marked);
    }
}

#[test]
fn a_reference_is_held_to_the_schema() {
    for (reference, message, marked) in [
        ("add(x, epss)", "did you mean `eps`?", "epss"),
        ("softmax(x, eps)", "must be an integer", "eps"),
        ("max(x, 0)", "has 1 result, but its reference gives 2", "max"),
        ("return split(x, 1)", "result 1 must be one tensor", "return"),
        ("return x; exp(x)", "comes after `return`", "exp"),
        ("my::f(x)", "calls itself", "'my::f'"),
        ("", "this reference is empty", "''"),
        ("absent.py:f", "cannot read cases/absent.py", "'absent.py:f'"),
        ("some.py", "names no function", "'some.py'"),
    ] {
        refused(&file("y = my::f(x)", SCHEMA, reference), message, marked);
    }
    refused(&file("my::f(x)", "(Tensor(a!) x) -> ()", "exp(x)"), "no line writes", "'exp(x)'");
    // Also where nothing calls it.
    refused(&file("y = exp(x)", SCHEMA, "sigmiod(x)"), "did you mean `sigmoid`?", "sigmiod");
}

#[test]
fn keys_are_checked() {
    let sound = file("y = my::f(x)", SCHEMA, "exp(x)");
    refused(&sound.replace("reference", "referense"), "did you mean `reference`?", "referense");
    refused(&sound.replace("schema", "description"), "has no `schema`", "'my::f'");
    refused(&sound.replace("my::f", "exp"), "needs a namespace", "'exp'");
    refused(&format!("{sound}grad = ['x']"), "move `grad` above", "grad");
    let writing = file("my::f(exp(x))", "(Tensor! x) -> ()", "neg_(x)");
    refused(&format!("alone = true\n{writing}"), "`alone` does not go with `my::f`", "alone");

    let prepared = "prepare = 'q = exp(w)'\nrun = 'y = neg(q)'\ninputs.w.shape = [2]\n";
    refused(&format!("{prepared}grad = ['w']"), "only `prepare` reads `w`", "'w'");
    refused(&prepared.replace("y =", "q ="), "`q` is already taken", "q");
    refused(
        "run = 'y = neg(w)'\n[inputs]\nw.shape = [2]\nprepare = 'q = exp(w)'",
        "move `prepare`",
        "prepare",
    );
}

#[test]
fn a_tolerance_for_an_op_that_no_case_runs_gets_a_warning() {
    let project = Project::new();
    let case = file("y = my::halve(x)", SCHEMA, "mul(x, eps)").replace("my::f", "my::halve");
    project.write("cases/a.toml", format!("tolerance.op.'my::halv'.ulps = 0\n{case}"));
    project.write("cases/b.toml", "run = 'y = neg(x)'\ninputs.x.shape = [2]");
    project.configure("[tolerance.op]\n'my::halve'.scale = 1\n'my::havle'.scale = 1");
    let warnings =
        ["a.toml:1 sets a tolerance for `my::halv`", "`my::havle`", "did you mean `my::halve`?"];
    let whole = project.run("generate").expect(0, &warnings).stderr;
    assert_eq!(whole.matches("no case runs it").count(), 2, "{whole}");
    // The cases that are left out may run it.
    assert!(!project.run("generate cases/b.toml").expect(0, &[]).stderr.contains("my::"));
}
