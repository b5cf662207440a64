//! Custom ops and `prepare`.

mod examples;
mod mistakes;
mod shipped;
mod stale;

use serde_json::{Value, json};

use crate::{Project, Run, repository};

impl Project {
    /// With the SDK, and with `python3` being the one that has NumPy.
    fn with_sdk(&self, arguments: &str) -> Run {
        let sdk = repository().join("sdk/python");
        let path = "PATH=\"$(dirname \"$PYTHON\"):$PATH\"";
        self.shell(&format!(
            "{path} PYTHONPATH='{}':\"$PYTHONPATH\" twinsor {arguments} -j1",
            sdk.display()
        ))
    }
}

/// Declines everything, and logs the first line of each request.
const LISTENER: &str = "--exec 'python3 listener.py'";

fn project(cases: &str) -> Project {
    let project = Project::new();
    project.write("cases/a.toml", cases);
    project.write("cases/references.py", include_str!("custom/references.py"));
    project.write("listener.py", include_str!("custom/listener.py"));
    project.write("runner.py", include_str!("custom/runner.py"));
    project
}

fn request(project: &Project, case: &str) -> Value {
    let log = project.read("requests.log");
    let mut requests = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    requests.find(|request| request["case"] == case).unwrap_or_else(|| panic!("no {case}"))
}

fn names(request: &Value) -> Vec<&str> {
    let inputs = request["inputs"].as_array().unwrap().iter();
    inputs.map(|input| input["name"].as_str().unwrap()).collect()
}

#[test]
fn a_custom_op_is_one_step_and_what_is_prepared_is_an_input() {
    let project = project(include_str!("custom/sound.toml"));
    let run = project.with_sdk("verify --runner pytorch --json").expect(0, &[]);
    for result in run.json()["results"].as_array().unwrap() {
        assert!(result["verdict"] == "exact" && result["warnings"].is_null(), "{result}");
    }
    assert_eq!(run.stderr, "");
    // The runner's values are worked out without PyTorch, and it has to do without PyTorch here.
    project.write("fake/torch/__init__.py", "raise ImportError('imported after all')");
    let verify = "twinsor verify --frozen --exec '$PYTHON runner.py' --tag numpy";
    let sdk = repository().join("sdk/python");
    project
        .shell(&format!("LIBTORCH=fake/torch PYTHONPATH='{}' {verify}", sdk.display()))
        .expect(0, &["11/11 identical"]);
    project.run("compare oracle/golden oracle/current/pytorch").expect(0, &[]);

    project.with_sdk(&format!("verify --frozen {LISTENER}")).expect(2, &["unsupported"]);
    assert!(!project.read("requests.log").contains("reference"));
    let [x, w] = ["x", "w"].map(|name| json!({ "tensor": name }));
    assert_eq!(
        request(&project, "a/defaults")["steps"][0]["args"],
        json!({ "x": x, "bias": null, "gain": 2.0, "dims": [-1], "dtype": { "dtype": "f64" } })
    );
    let step = &request(&project, "a/in_place")["steps"][0];
    assert_eq!(
        json!([step["op"], step["overload"], step["results"], step["mutates"]]),
        json!(["my::accumulate", "default", [], ["x"]])
    );
    assert_eq!(step["args"]["terms"], json!([w, w]));

    let prepared = request(&project, "a/prepared");
    assert_eq!(names(&prepared), ["x", "wt", "y.seed"]);
    assert_eq!(prepared["inputs"][1]["strides"], json!([2, 3]));
    assert_eq!(prepared["outputs"], json!(["y", "wt.grad", "x", "wt"]));
    assert_eq!(names(&request(&project, "a/prepared_list")), ["parts.0", "parts.1"]);
    let filled = request(&project, "a/prepared_in_place");
    assert_eq!((names(&filled), &filled["inputs"][0]["offset"]), (vec!["x"], &json!(3)));

    project
        .run("show a/prepared_list --runner cpu --frozen")
        .expect(0, &["prepared by PyTorch", "return max(x), parts"]);
    project.run("list --op my::accumulate").expect(0, &["a/in_place"]);
    project.run("list --op my::acumulate").expect(2, &["did you mean `my::accumulate`?"]);
    project.run("list --op accumulate").expect(2, &["did you mean `my::accumulate`?"]);
    project.run("ops").expect(0, &["my::accumulate"]);
}

#[test]
fn a_faulty_reference_is_the_oracles_error() {
    let project = project(include_str!("custom/faulty.toml"));
    project.write("cases/unclosed.py", "def f(x):\n    return (x\n");
    project.write("cases/drawn.py", "import torch\nW = torch.rand(3)\nf = lambda x: x * W\n");
    let run = project.with_sdk(&format!("verify --json {LISTENER}")).expect(1, &[]);
    let faults = [
        ("f=two", "has 1 result, but its reference gives 2"),
        ("f=nothing", "is None, not a tensor"),
        ("f=array", "is a ndarray, not a tensor"),
        ("f=writes", "writes to `x`, which its schema does not mark"),
        ("f=misspelled", "raises AttributeError at references.py:"),
        ("f=refuses", "raises ValueError at references.py:"),
        ("f=exits", "raises SystemExit"),
        ("f=noisy", "gives other results each time"),
        ("f=noisy_in_numpy", "gives other results each time"),
        ("f=needs_more", "does not fit the schema of `my::f`: missing a required argument"),
        ("f=absent", "references.py has no function `absent`"),
        ("f=unclosed", "unclosed.py cannot be loaded: SyntaxError at unclosed.py:2"),
        ("f=drawn", "gives other results each time"),
        ("f=random_lines", "depends on the random numbers of `rand` through `add`"),
        ("f=writing_lines", "writes to `x`, which its schema does not mark"),
    ];
    for (point, message) in faults {
        run.has(&format!("a/plain/{point}"), "oracle_error", message);
    }
    for (case, message) in [
        ("slip_is_no_rejection", "raises AttributeError"),
        ("write_is_no_rejection", "writes to an argument"),
        ("swapped", "`b` and `a` come in another order"),
        ("not_in_place", "shares the storage of `x`"),
        ("prepare_fails", "PyTorch cannot run `prepare`"),
        ("prepare_is_random", "draws random numbers"),
        ("integer_gradient", "`prepare` makes `q` i8, which has no gradient"),
    ] {
        run.has(&format!("a/{case}"), "oracle_error", message);
    }
    // Only this case got as far as the runner.
    assert_eq!(project.read("requests.log").lines().count(), 1);
    project
        .with_sdk("verify leaves_pytorch --frozen --exec 'python3 runner.py'")
        .expect(0, &["calls `numpy`, and what is computed outside PyTorch has no error budget"]);
}

#[test]
fn editing_a_reference_or_what_it_imports_refreshes_the_golden() {
    let project = project("");
    let case = |reference: &str| {
        format!(
            "run = 'y = my::scale(x)'\ninputs.x.values = [1]\n\
             ops.'my::scale' = {{ schema = '(Tensor x) -> Tensor', reference = '{reference}' }}"
        )
    };
    let source = "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/../../lib')\n\
                  def f(x):\n    from mine.factor import FACTOR\n    return x * FACTOR\n";
    project.write("cases/a.toml", case("mul(x, 2)"));
    project.write("cases/b/f.py", source);
    project.write("cases/b/first.toml", case("f.py:f"));
    project.write("cases/b/second.toml", case("f.py:f"));
    project.write("lib/mine/factor.py", "FACTOR = 2\n");
    // A namesake, which must not be taken for the other.
    project.write("cases/c/f.py", source);
    project.write("cases/c/mine/factor.py", "FACTOR = 3\n");
    project.write("cases/c/mine/__init__.py", "");
    project.write("cases/c/own.toml", case("f.py:f"));
    // It doubles twice, then writes `FACTOR = 3` while the oracle lives on, and triples.
    project.with_sdk("verify --exec 'python3 runner.py'").expect(0, &["4/4 identical"]);
    assert!(!project.path("lib/mine/__pycache__").exists());

    let frozen = |stale: &[(&str, &str)]| {
        let run = project.with_sdk(&format!("verify --frozen --json {LISTENER}"));
        for case in ["a", "b/first", "b/second", "c/own"] {
            match stale.iter().find(|(id, _)| *id == case) {
                Some((_, why)) => run.has(case, "oracle_error", why),
                None => run.has(case, "unsupported", ""),
            }
        }
    };
    let imported = ("b/first", "lib/mine/factor.py, which a reference reads, has changed");
    frozen(&[imported]);
    project.write("lib/mine/factor.py", "FACTOR = 3\r\n");
    project.write("cases/b/f.py", source.replace('\n', "\r\n"));
    frozen(&[imported]);
    project.write("cases/a.toml", case("mul(x, 3)"));
    project.write("cases/c/f.py", source.replace("x * FACTOR", "x / FACTOR"));
    frozen(&[imported, ("a", "or a reference has changed"), ("c/own", "a reference has changed")]);
    project.run("generate -j1").expect(0, &["3 goldens made", "1 already fresh"]);
    project.shell("rm -r lib").expect(0, &[]);
    frozen(&[]);
}
