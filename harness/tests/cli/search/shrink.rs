use super::{elements, only_call};
use crate::Project;

const LONG: &str = r#"
run = """
h = relu(mm(x, w))
t = tanh(reshape(h, [6, 2, 20]))
y = sum(mul(t, t), [2])
"""
outputs = ["y"]
inputs = { x = { shape = [6, 33], layout = "transposed" }, w.shape = [33, 40] }
tolerance = { scale = 2, runner.planted.flush_denormals = true }
"#;

impl Project {
    /// The file that shrinking the case `text` writes.
    fn shrunk(&self, name: &str, text: &str, flags: &str) -> toml::Table {
        self.write(&format!("cases/{name}.toml"), text);
        let arguments = format!("shrink cases/{name}.toml --out small/{name}.toml {flags}");
        self.on_planted(&arguments).expect(0, &["wrote small/"]);
        self.case_file(&format!("small/{name}.toml"))
    }
}

#[test]
fn a_wrong_op_in_a_long_program_ends_as_one_step_that_fails_anywhere() {
    let project = Project::planted("value");
    let case = project.shrunk("long", LONG, "--script report.py");
    assert_eq!(only_call(&case), "tanh(t1)");
    assert!(matches!(elements(&case, "t1")[..], [x] if x > 0.5), "{case}");
    assert_eq!(case["tolerance"]["scale"].as_float(), Some(2.0));
    assert_eq!(case["tolerance"]["runner"]["planted"]["flush_denormals"].as_bool(), Some(true));
    let files = ["cases/long.toml", "planted.py", "report.py", "small/long.toml", "twinsor.toml"];
    assert_eq!(project.all_files(), files);

    let parts = ["PyTorch gives t = tensor([", "planted gave t = ["];
    let printed = project.shell("$PYTHON report.py").expect(0, &parts).stdout;
    let right: f64 = printed.split(['[', ']']).nth(1).unwrap().parse().unwrap();
    assert!((right - elements(&case, "t1")[0].tanh()).abs() < 1e-6, "{printed}");
    project.write("cases/moved.toml", project.read("small/long.toml"));
    project.on_planted("verify moved --json").expect(1, &[]).has("moved", "different", "tanh");
    project.plant("");
    project.on_planted("verify moved").expect(0, &[]);
}

#[test]
fn lengths_and_layouts_that_matter_are_kept() {
    let project = Project::planted("tail inner");
    let case = project.shrunk("tail", "run = 'y = sum(x, [-1])'\ninputs.x.shape = [3, 1025]", "");
    let filled = "shape = [257]\nfill = 'const'\nvalue = 1.0";
    assert_eq!(case["inputs"]["x"].as_table(), Some(&filled.parse().unwrap()));

    let square = "run = 'y = mm(a, b)'\ninputs = { a.shape = [9, 9], b.shape = [9, 9] }";
    let case = project.shrunk("inner", square, "");
    assert_eq!([elements(&case, "a"), elements(&case, "b")], [[1.0; 3]; 2]);

    project.plant("strides");
    let view = "run = 'y = abs(x)'\ninputs.x = { shape = [3, 5, 7], layout = 'transposed' }";
    let case = project.shrunk("view", view, "");
    assert_eq!(case["inputs"]["x"]["layout"].as_str(), Some("transposed"));
    assert_eq!(elements(&case, "x").len(), 4);
}

#[test]
fn a_gross_error_stays_gross() {
    // It is 57% for 64 elements, and 2e-6, which still fails, for one. 8 are the least with 0.1%.
    let project = Project::planted("grows");
    let case = project.shrunk("a", "run = 'y = tanh(x)'\ninputs.x.shape = [64]", "");
    let result = project.on_planted("verify small/a.toml --json").expect(1, &[]).json();
    let elements = &result["results"][0]["differences"][0];
    assert!(elements["passing_rtol"].as_f64().unwrap() > 5e-4, "{case}");
    assert!(elements["count"].as_u64().unwrap() <= 10, "{case}");
}

#[test]
fn the_severity_and_the_cause_stay() {
    // The subnormal alone would be a smaller case, with an error that is as large a share.
    let text = |last| format!("run = 'y = tanh(x)'\ninputs.x.values = [1e-40, 0.3, 0.4, {last}]");
    let project = Project::planted("flushes zeroes");
    for (name, last, severity, count) in [("bug", 3.0, "wrong", 3), ("choice", 0.1, "imprecise", 1)]
    {
        let case = project.shrunk(name, &text(last), "");
        let run = project.on_planted(&format!("verify small/{name}.toml --json"));
        assert_eq!(run.json()["results"][0]["severity"], severity, "{case}");
        assert_eq!(elements(&case, "x").len(), count, "{case}");
    }
}

#[test]
fn the_one_runner_that_fails_needs_no_name() {
    let project = Project::planted("value");
    let planted = project.read("twinsor.toml");
    let other = planted.replace("runners.planted", "runners.other");
    let configure = |planted: &str, other: &str| {
        let runners = "default_runners = ['other', 'planted']";
        project.write("twinsor.toml", format!("{runners}\n{planted}\n{other}"));
    };
    let sound = |runner: &str| runner.replace(".py value", ".py");
    project.write("cases/a.toml", "run = 'y = tanh(x)'\ninputs.x.values = [0.1, 2.0]");
    configure(&planted, &other);
    project.run("shrink a --out b.toml").expect(2, &["fails on other, planted", "--runner other"]);
    configure(&sound(&planted), &sound(&other));
    project.run("shrink a --out b.toml").expect(2, &["passes on other; a passes on planted"]);
    configure(&planted, &sound(&other));
    project.run("shrink a --out b.toml").expect(0, &["shrinking a on planted", "--runner planted"]);
}

#[test]
fn crashes_errors_and_timeouts_are_shrunk_and_stay_what_they_are() {
    let text = "run = 'y = abs(neg(relu(x)))'\ninputs.x = { shape = [4], last = 500.0 }";
    let faults = [("crash", "", 1), ("error other_error", "", 3), ("hang", "--timeout 0.4", 2)];
    for (faults, flags, count) in faults {
        let case = Project::planted(faults).shrunk("a", text, flags);
        assert_eq!(only_call(&case), "neg(t0)");
        assert_eq!(elements(&case, "t0").len(), count, "{faults}: {case}");
    }
}

#[test]
fn an_invalid_program_stays_invalid() {
    let text =
        "run = 'y = mm(neg(a), b)'\nraises = true\ninputs = { a.shape = [4, 5], b.shape = [7, 3] }";
    let case = Project::planted("lenient").shrunk("a", text, "");
    assert_eq!((only_call(&case), case["raises"].as_bool()), ("mm(t0, b)", Some(true)));
    assert_eq!(elements(&case, "t0").len() + elements(&case, "b").len(), 3);
}

#[test]
fn a_wrong_gradient_is_traced_to_its_step() {
    let project = Project::bare();
    project.write("twinsor.toml", "");
    project.write("gradient.py", include_str!("gradient.py"));
    let text = "run = 'y = sum(mul(sigmoid(exp(x)), w))'\ngrad = ['x', 'w']\n\
                inputs = { x.shape = [5, 4], w.shape = [4] }";
    project.write("cases/a.toml", text);
    let oracle = crate::repository().join("oracle");
    let runner = format!("--exec 'PYTHONPATH={} $PYTHON gradient.py'", oracle.display());
    let run = project.run(&format!("shrink a --out b.toml --script b.py {runner}"));
    run.expect(0, &["t0.grad differs in 1 of the 1 elements"]);
    assert_eq!(only_call(&project.case_file("b.toml")), "sigmoid(t0)");
    project.shell("$PYTHON b.py").expect(0, &["PyTorch gives t0.grad = tensor(["]);
}

#[test]
fn custom_ops_keep_their_references_and_prepared_values_become_inputs() {
    let project = Project::planted("value");
    project.write("cases/ops/scaled.py", "def scaled(x, by):\n    return x.tanh() * by\n");
    for (name, reference) in [("lines", "mul(tanh(x), by)"), ("python", "ops/scaled.py:scaled")] {
        let text = format!(
            "prepare = 'p = sort(abs(x))'\nrun = 'y = neg(my::scaled(p[0], 2.0))'\ninputs.x.shape = [3, 9]\n\
             ops.'my::scaled' = {{ schema = '(Tensor x, float by) -> Tensor', reference = '{reference}' }}"
        );
        let case = project.shrunk(name, &text, &format!("--script {name}.py"));
        assert_eq!(only_call(&case), "my::scaled(p_0, 2.0)");
        assert!(elements(&case, "p_0").len() == 1 && !case.contains_key("prepare"), "{case}");
        project.shell(&format!("$PYTHON {name}.py")).expect(0, &["PyTorch gives"]);
    }
}

#[test]
fn what_cannot_be_shrunk_is_refused_and_nothing_is_written() {
    let project = Project::planted("");
    let text = "run = 'y = $f(x)'\ninputs.x.shape = [2]\nmatrix.f = ['tanh', 'erf']";
    project.write("cases/a.toml", text);
    project.write("taken.toml", "mine");
    let before = project.all_files();
    for (arguments, parts) in [
        ("a --out b.toml", &["`a` means 2 cases", "a/f=erf"][..]),
        ("a/f=tanh --out taken.toml", &["taken.toml exists"]),
        ("a/f=tanh --out b.toml --script taken.toml", &["taken.toml exists"]),
        ("a/f=tanh --out b.txt", &["ends in .toml"]),
        ("a/f=tanh --out b.toml --runner cpu", &["one runner"]),
        ("a/f=tanh --out b.toml", &["a/f=tanh passes on planted"]),
        ("a/f=erf --out b.toml", &["planted declines a/f=erf"]),
    ] {
        project.on_planted(&format!("shrink {arguments}")).expect(2, parts);
    }
    assert_eq!((project.all_files(), project.read("taken.toml")), (before, "mine".into()));
}
