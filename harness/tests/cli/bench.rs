//! `twinsor bench`. The times that are checked here are scripted, never measured.

use serde_json::{Value, json};

use crate::{DOUBLE, Project, Run, python, repository};

/// With `scripted.py` in PyTorch's place as the peer too: on device 9, always right, and 8 ns a run.
fn with_scripted_peer(names: &[&str]) -> Project {
    let project = Project::with(names);
    project.configure(&peer("right"));
    project
}

fn peer(behaviour: &str) -> String {
    let env = format!("{{ BEHAVE = '{behaviour}', TIMES = '[8e-9]' }}");
    format!("[runners.pytorch]\ncommand = [{:?}, 'scripted.py']\ndevice = 9\nenv = {env}", python())
}

#[track_caller]
fn tested(run: &Run, case: &str, runner: &str) -> Value {
    let is_it =
        |one: &&Value| one["case"] == case && one["runner"] == runner && one["peer"] == false;
    let found = run.json()["results"].as_array().unwrap().iter().find(is_it).cloned();
    found.unwrap_or_else(|| panic!("no {case} on {runner} in {}", run.stdout))
}

#[test]
fn the_table_and_the_json_have_the_statistics_and_the_ratio() {
    let project = with_scripted_peer(&["one"]);
    let bench =
        |flags| project.shell(&format!("TIMES=[9e-9,1e-9,2e-9] twinsor bench a/one {flags}"));
    let table = "a/one
  runner          min      median   mean     max      runs  ratio  device
  pytorch (peer)  8.00 ns  8.00 ns  8.00 ns  8.00 ns  4     1.00x  device 9
  scripted        1.00 ns  2.00 ns  4.00 ns  9.00 ns  12    4.00x  device 2
";
    bench("--device 2 --threads 3").expect(0, &[table, "3 threads each", "1/1 identical"]);

    let run = bench("--json --threads 3 --peer-device 1").expect(0, &[]);
    let (own, peer) = (tested(&run, "a/one", "scripted"), &run.json()["results"][0]);
    let seconds = ["min", "median", "max"].map(|key| own["seconds"][key].as_f64());
    assert_eq!(seconds, [1e-9, 2e-9, 9e-9].map(Some));
    assert_eq!(
        json!([own["ratio"], own["verdict"], run.json()["threads"]]),
        json!([4.0, "exact", 3])
    );
    assert_eq!(
        json!([peer["runner"], peer["peer"], peer["device"]]),
        json!(["pytorch", true, "device 1"])
    );
}

#[test]
fn runners_take_turns_in_alternating_order_with_equal_threads() {
    let project = with_scripted_peer(&["one"]);
    project.run("bench a/one --device 2 --threads 3").expect(0, &[]);
    assert_eq!(project.read("turns.log"), "9 3 3\n2 3 3\n2 3 3\n9 3 3\n".repeat(2));
}

#[test]
fn only_a_result_that_is_right_in_every_round_has_a_time() {
    let failures = [
        ("goes_wrong", "different", "this is round 3"),
        ("wrong", "different", "\"index\":[2,3]"),
        ("writes_input", "different", "this is an input"),
        ("crash", "crash", "last words"),
        ("error", "error", "because"),
        ("unsupported", "unsupported", "because"),
    ];
    let project = with_scripted_peer(&[&failures.map(|(name, ..)| name)[..], &["right"]].concat());
    project.write("cases/half.toml", format!("grad = ['x']\n{DOUBLE}"));
    let run = project.run("bench cases --json").expect(1, &[]);
    let failures = failures.map(|(name, verdict, part)| (format!("a/{name}"), verdict, part));
    for (case, verdict, part) in [&failures[..], &[("half".into(), "partial", "omitted")]].concat()
    {
        let result = tested(&run, &case, "scripted");
        assert!(result["verdict"] == verdict && result.to_string().contains(part), "{result}");
        assert_eq!((result.get("seconds"), result.get("ratio")), (None, None), "{result}");
    }
    assert_eq!(tested(&run, "a/right", "scripted")["ratio"], 2.0);

    let run =
        project.run("bench a/wrong --threads 3").expect(1, &["no time, different", "worst at"]);
    assert!(!run.stdout.contains("4.00 ns"), "{}", run.stdout);
    let rerun = run.stdout.lines().find_map(|line| line.trim().strip_prefix("rerun: ")).unwrap();
    project.shell(rerun).expect(1, &["3 threads each", "0/1 identical"]);
}

#[test]
fn times_that_cannot_be_true_are_refused() {
    let project = with_scripted_peer(&["one"]);
    for (times, code, cause) in [
        ("[-1]", 1, "a negative time"),
        ("[1e6]", 1, "another unit"),
        ("[\"1\"]", 1, "the reply is malformed"),
        ("[]", 2, "does not time programs"),
    ] {
        project.shell(&format!("TIMES='{times}' twinsor bench a/one")).expect(code, &[cause]);
    }
    let run = project.shell("TIMES=[0] twinsor bench a/one --json").expect(0, &[]);
    assert_eq!(tested(&run, "a/one", "scripted").get("ratio"), None);
}

#[test]
fn a_wrong_peer_gives_no_ratio() {
    let project = Project::with(&["one"]);
    project.configure(&peer("wrong"));
    let wanted = ["DIFFERENT a/one on pytorch", "4     -", "PyTorch has no time for 1 case"];
    project.run("bench a/one").expect(1, &wanted);
}

#[test]
fn expectations_excuse_a_failure_but_give_it_no_time() {
    let project = with_scripted_peer(&["right", "wrong", "unsupported"]);
    project.write("oracle/expected/scripted.toml", "[[known]]\nid = 'a/wrong'\nreason = 'a bug'");
    project.run("bench cases").expect(0, &["no time, known: a bug", "no time, unsupported"]);
    project.run("bench a/wrong a/unsupported").expect(2, &["nothing was timed"]);
}

#[test]
fn benches_run_only_when_asked_for_and_keep_their_ids_and_goldens() {
    let project = with_scripted_peer(&["one"]);
    project.run("bench").expect(2, &["there is no folder benches"]);
    project.write("benches/one.toml", DOUBLE);
    project.write("benches/two.toml", DOUBLE);
    project.run("bench").expect(0, &["benches/one\n", "benches/two\n", "2/2 identical"]);
    for target in ["one", "benches/one", "benches/one.toml", "--exclude two"] {
        project.run(&format!("bench {target}")).expect(0, &["benches/one\n", "1/1 identical"]);
    }
    let has_golden =
        |name| project.path(&format!("oracle/golden/benches/{name}.safetensors")).exists();
    std::fs::remove_file(project.path("benches/two.toml")).unwrap();
    project.run("verify").expect(0, &["1/1 identical"]);
    project.run("bench").expect(0, &[]);
    assert_eq!(["one", "two"].map(has_golden), [true, false]);
    project.run("verify benches/one --frozen").expect(0, &["1/1 identical"]);
}

#[test]
fn bad_usage_names_its_cause() {
    let project = Project::with(&["one"]);
    project.write(
        "cases/invalid.toml",
        "run = 'y = reshape(x, [5])'\nraises = true\ninputs.x.shape = [4]",
    );
    for (arguments, cause) in [
        ("a/one --threads 0", "1..=1024"),
        ("a/one --duration 0", "seconds above zero"),
        ("a/one --peer-device 99", "there is no device 99"),
        ("nothing", "no case matches `nothing`"),
        ("invalid", "there is nothing to time"),
    ] {
        project.run(&format!("bench {arguments}")).expect(2, &[cause]);
    }
}

/// A run that saw an earlier one's writes or gradients would give a wrong answer.
#[test]
fn pytorch_and_tch_start_each_timed_run_afresh() {
    let project = Project::new();
    for (name, case) in [
        ("gradient", "run = 'y = exp(mul(x, x))'\ngrad = ['x']\ninputs.x.shape = [5]"),
        ("in_place", "run = 'add_(x, 1)'\ninputs.x.shape = [5]"),
        ("lists", "run = ['p = split(x, 2)', 'y = cat([p[1], x])']\ninputs.x.shape = [4]"),
        (
            "statistics",
            "run = 'y = batch_norm(x, None, None, m, s, training=True)'\ninputs = { x.shape = [4, 3], m.shape = [3], s = { shape = [3], abs = true } }",
        ),
    ] {
        project.write(&format!("benches/{name}.toml"), case);
    }
    let run = project.run("bench --runner tch --threads 2 --duration 0.02 --json").expect(0, &[]);
    let results = run.json()["results"].as_array().unwrap().clone();
    let timed = results.iter().filter(|one| one["seconds"]["runs"].as_u64() >= Some(4));
    let timed: Vec<_> = timed.map(|one| format!("{} {}", one["runner"], one["case"])).collect();
    assert_eq!(timed.iter().filter(|one| one.contains("pytorch")).count(), 4, "{}", run.stdout);
    assert!(timed.contains(&r#""tch" "benches/gradient""#.into()), "{}", run.stdout);
}

#[test]
fn the_shipped_benches_are_valid() {
    let run =
        Project::bare().shell(&format!("cd '{}' && twinsor list benches", repository().display()));
    let names = ["add", "exp", "layer_norm", "matmul", "softmax", "sum"]
        .map(|op| format!("benches/{op}\n"));
    run.expect(0, &names.each_ref().map(String::as_str));
}
