//! Training cases: sound trainers pass, and a wrong one is told its first wrong step.

use std::fs;

use serde_json::{Value, json};
use twinsor_protocol::wire::{self, Hello, ReplyHeader, Status};

use crate::{Project, Run, python, repository};

const LINE: &str = "run = 'loss = mse_loss(linear(x, w), y)'\n\
    [inputs]\n\
    x = { file = 'data.csv', columns = ':-1' }\n\
    y = { file = 'data.csv', columns = [-1] }\n\
    w = { values = [[0.5, -0.25]] }\n\
    [train]\n\
    parameters = ['w']\n\
    loss = 'loss'\n\
    optimizer = 'sgd'\n\
    lr = 0.125\n\
    steps = 3\n\
    batches = { inputs = ['x', 'y'], size = 2 }\n";

const DATA: &str = "1,2,0.5\n-1.5,0,2\n0.25,1,-1\n";

/// With cases/line.toml, which fits a line to cases/data.csv.
fn line() -> Project {
    let project = Project::new();
    project.write("cases/line.toml", LINE);
    project.write("cases/data.csv", DATA);
    project
}

/// Each result that is not identical, as its optimizer and the place of its first difference.
fn divergences(run: &Run) -> Vec<String> {
    let summary = run.json();
    let wrong = summary["results"].as_array().unwrap().iter().filter(|one| one["failed"] == true);
    let place = |result: &Value| {
        assert_eq!(result["verdict"], "different", "{result}");
        let (_, optimizer) = result["case"].as_str().unwrap().split_once('=').unwrap();
        let at = &result["differences"][0]["training"];
        let named = format!("step {} of 4", at["step"]);
        assert!(result["message"].as_str().unwrap().contains(&named), "{result}");
        let free = if at["free_run"] == true { " free" } else { "" };
        format!("{optimizer} {} {}{free}", at["step"], at["part"].as_str().unwrap())
    };
    let mut places: Vec<_> = wrong.map(place).collect();
    places.sort();
    places
}

/// One test, so that the goldens are made once.
#[test]
fn the_shipped_xor_cases_pass_a_sound_trainer_and_name_the_first_step_of_each_fault() {
    let project = Project::new();
    project.write("trainer.py", include_str!("trainer.py"));
    project
        .write("cases/xor.toml", fs::read(repository().join("cases/training/xor.toml")).unwrap());
    let trainer = |faults: &str| format!("--exec '{} trainer.py {faults}'", python());
    let verify = |faults: &str| project.run(&format!("verify -j1 --json {}", trainer(faults)));
    assert_eq!(verify("").expect(0, &[]).json()["totals"]["close"], 8);

    let adams = ["adam", "adam_decay", "adam_eps", "adamw"];
    let all = [&adams[..], &["dampening", "nesterov", "sgd", "sgd_decay"]].concat();
    let each_caught = |faults, optimizers: &[&str], place| {
        let places: Vec<_> = optimizers.iter().map(|name| format!("{name} {place}")).collect();
        assert_eq!(divergences(&verify(faults)), places, "{faults}");
    };
    each_caught("no_bias_correction", &adams, "1 parameter");
    each_caught("eps_in_root", &adams, "1 parameter");
    // With the default eps and no small gradient, this is less than rounding: hence `adam_eps`.
    let misplaced = divergences(&verify("eps_before_correction"));
    assert!(misplaced.contains(&"adam_eps 1 parameter".into()), "{misplaced:?}");
    each_caught("no_zero_grad", &all, "2 gradient");
    each_caught("coupled_decay", &["adamw"], "1 state");
    each_caught("decoupled_decay", &["adam_decay"], "1 state");
    each_caught("dampened_start", &["dampening"], "1 state");
    each_caught("no_nesterov", &["nesterov"], "1 parameter");
    // These are right in any one step. Their second update is wrong, and so is the loss after it.
    each_caught("no_zero_grad ignores_old_gradients", &all, "3 loss free");
    each_caught("frozen_count", &[&adams[..], &["dampening", "nesterov"]].concat(), "3 loss free");
    verify("frozen_count").has("xor/optimizer=adam", "different", "each step is right on its own");

    // A runner that cannot load a state is judged as far as it goes, and is never identical.
    assert_eq!(verify("no_resuming").json()["totals"]["partial"], 8);
    each_caught("no_resuming no_zero_grad", &all, "3 loss free");

    let wrong = format!("xor/optimizer=sgd_decay {}", trainer("no_zero_grad"));
    let message = "training first diverges in step 2 of 4: the gradient `w1.grad`";
    project.run(&format!("verify {wrong}")).expect(1, &[message, "step2:w1.grad"]);
    project.run(&format!("show {wrong}")).expect(0, &["1     identical", "2     w1.grad differs"]);
}

/// The losses of 2,000 epochs of Adam on XOR, or `None` if the runner has no device.
fn xor_losses(runner: &str) -> Option<Vec<f32>> {
    let drawn = |count: usize, from: usize| (from..from + count).map(|at| (at as f32 * 2.4).sin());
    let tensors: [(_, _, Vec<f32>); 6] = [
        ("x", vec![4, 2], vec![0., 0., 0., 1., 1., 0., 1., 1.]),
        ("target", vec![4, 1], vec![0., 1., 1., 0.]),
        ("w1", vec![8, 2], drawn(16, 1).collect()),
        ("b1", vec![8], drawn(8, 20).map(|x| x / 2.0).collect()),
        ("w2", vec![1, 8], drawn(8, 30).map(|x| x / 3.0).collect()),
        ("b2", vec![1], vec![0.0]),
    ];
    let inputs = tensors.iter().map(|(name, shape, values)| {
        json!({ "name": name, "dtype": "f32", "shape": shape, "offset": 0, "bytes": 4 * values.len(),
            "strides": twinsor_protocol::contiguous_strides(shape) })
    });
    let payload: Vec<_> = tensors.iter().flat_map(|x| &x.2).flat_map(|x| x.to_le_bytes()).collect();
    let step = |result, op, operands: &[(&str, &str)]| {
        let args = operands.iter().map(|(key, name)| (*key, json!({ "tensor": name })));
        json!({ "op": op, "overload": "default", "results": [result], "args": Value::from_iter(args) })
    };
    let mut steps = [
        step("a", "linear", &[("input", "x"), ("weight", "w1"), ("bias", "b1")]),
        step("b", "relu", &[("self", "a")]),
        step("c", "linear", &[("input", "b"), ("weight", "w2"), ("bias", "b2")]),
        step("y", "sigmoid", &[("self", "c")]),
        step("loss", "mse_loss", &[("self", "y"), ("target", "target")]),
    ];
    steps[4]["args"]["reduction"] = 1.into();
    let adam = json!({ "name": "adam", "lr": 0.01, "betas": [0.9, 0.999], "eps": 1e-8, "weight_decay": 0 });
    let header = json!({
        "id": 1, "kind": "train", "case": "xor", "payload": payload.len(),
        "inputs": Value::from_iter(inputs), "steps": steps, "outputs": ["loss"],
        "training": { "parameters": ["w1", "b1", "w2", "b2"], "loss": "loss", "optimizer": adam,
            "done": 0, "batches": vec![json!({}); 2000] },
    });

    let (project, mut request) = (Project::bare(), Vec::new());
    wire::write_message(&mut request, &header, [&payload[..]]).unwrap();
    project.write("request", request);
    project.shell(&format!("twinsor-{runner} < request > reply")).expect(0, &[]);
    let mut reply = &fs::read(project.path("reply")).unwrap()[..];
    let mut line = || wire::read_line(&mut reply).unwrap().unwrap();
    if serde_json::from_slice::<Hello>(&line()).unwrap().unavailable.is_some() {
        return None;
    }
    let header: ReplyHeader = serde_json::from_slice(&line()).unwrap();
    assert_eq!(header.status, Status::Ok, "{runner}: {:?}", header.message);
    Some(reply.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
}

#[test]
fn xor_converges_in_2000_epochs_on_each_backend() {
    for runner in ["cpu", "tch", "vulkan", "cuda-sim", "cuda"] {
        let Some(losses) = xor_losses(runner) else {
            assert_eq!(runner, "cuda", "only a GPU may be missing");
            continue;
        };
        // No model without a hidden layer gets below 1/8. At 1/1000, no row is off by even 0.07.
        assert_eq!(losses.len(), 2000);
        assert!(losses[0] > 0.125 && losses[1999] < 1e-3, "{runner}: {}", losses[1999]);
    }
}

#[test]
fn batches_reach_every_runner_in_order_and_every_command_copes() {
    let project = line();
    let ours = "--runner cpu --runner tch --runner vulkan --runner cuda-sim --runner pytorch";
    project.run(&format!("verify {ours}")).expect(0, &["5/5 identical"]);
    // Rows 1 and 2 have errors of -0.5 and -2.75, which take `w` to [0.046875, -0.125]. Then row 3
    // alone has an error of 0.88671875.
    let shown = ["3 steps that change w", "\"lr\":0.125", "3.90625", "0.78627", "3     identical"];
    project.run("show line --runner cpu").expect(0, &shown);
    let listed = &project.run("list --json").json()[0]["train"];
    assert_eq!((&listed["steps"], &listed["optimizer"]["name"]), (&json!(3), &json!("sgd")));
    project.run("bench cases/line.toml --runner cpu").expect(2, &["training is not timed"]);
    project.run("compare oracle/golden oracle/current/cpu").expect(0, &["1/1 identical"]);

    project.run("ops --runner cpu").expect(0, &["mse_loss  1      1/1"]);
    for (file, changed) in
        [("line.toml", LINE.replace("0.125", "0.25")), ("data.csv", DATA.replace("-1\n", "3\n"))]
    {
        let (file, before) = (format!("cases/{file}"), project.read(&format!("cases/{file}")));
        project.write(&file, changed);
        project.run("ops --runner cpu").expect(0, &["1 stale"]);
        project.run("verify --frozen --runner cpu").expect(1, &["the case has changed"]);
        project.write(&file, before);
        project.run("verify --frozen --runner cpu").expect(0, &["1/1 identical"]);
    }

    let example = crate::sdk::example();
    project.run(&format!("verify --json --exec \"{example}\"")).has("line", "unsupported", "");

    // The golden's digest covers the inputs' bytes, so each of these must give the very same.
    for data in [
        format!("\u{feff}Measurements\n\na,b,c\n{DATA}\n").replace('\n', "\r\n"),
        format!("a;b;c\n{}", DATA.replace(',', ";").replace('.', ",").replace('\n', "\n\n")),
    ] {
        project.write("cases/data.csv", data);
        project.run("verify --frozen --runner cpu").expect(0, &["1/1 identical"]);
    }
}

#[test]
fn an_optimizer_from_a_matrix_keeps_its_options() {
    let project = line();
    let values = "[{ name = 'sgd', lr = 0.5 }, { name = 'labelled', optimizer = 'sgd', lr = 0.5 }]";
    let case = LINE.replace("'sgd'", "'$optimizer'");
    project.write("cases/line.toml", format!("{case}[matrix]\noptimizer = {values}"));
    let listed = project.run("list --json").expect(0, &[]).json();
    assert_eq!([0, 1].map(|at| listed[at]["train"]["optimizer"]["lr"].clone()), [0.5, 0.5]);
}

#[test]
fn mistakes_in_a_train_table_are_named() {
    let project = line();
    for (right, wrong, message) in [
        ("['w']", "['v']", "`v` is not an input"),
        ("['w']", "['w', 'w']", "`w` is listed twice"),
        ("['w']", "[]", "this list is empty"),
        ("[[0.5, -0.25]]", "[[1, 2]], dtype = 'i32'", "`w` is i32, which has no gradient"),
        ("loss = 'loss'\n", "", "[train] needs `loss`"),
        ("loss = 'loss'", "loss = 'los'", "did you mean `loss`?"),
        ("'sgd'", "'sgdd'", "did you mean `sgd`?"),
        ("lr = 0.125", "lr = -1", "line.toml:10"),
        ("lr = 0.125", "eps = 0.1", "sgd has no `eps`"),
        ("lr = 0.125", "momentun = 0.9", "did you mean `momentum`?"),
        ("lr = 0.125", "nesterov = true", "`nesterov` needs a `momentum`"),
        ("'sgd'", "{ name = 'adam', betas = [0.9, 1.0] }", "at least 0 and below 1"),
        ("steps = 3", "steps = 0", "one or more"),
        ("steps = 3", "epochs = 9223372036854775807", "a case has at most"),
        ("steps = 3", "steps = 3\nepochs = 1", "`epochs` does not go with `steps`"),
        ("size = 2", "size = 4, drop_last = true", "3 rows do not fill a batch of 4"),
        ("['x', 'y']", "['x', 'w']", "`w` is a parameter, not data"),
        ("file = 'data.csv', columns = [-1]", "shape = [5, 1]", "`y` has 5 rows"),
        ("[inputs]", "grad = ['w']\n[inputs]", "`grad` does not go with [train]"),
        ("[-1]", "[3]", "3 is outside this file's 3 columns"),
        ("[-1]", "-1, one_hot = 3", "0.5 is not a whole number from 0 to 2"),
        ("[-1]", "-1, dtype = 'i64'", "column 3: 0.5 is not a whole number"),
    ] {
        assert!(LINE.contains(right), "{right}");
        project.write("cases/line.toml", LINE.replace(right, wrong));
        project.run("list").expect(2, &[message, "line.toml:"]);
    }
}

#[test]
fn a_bad_cell_is_named_by_its_row_and_column() {
    let project = line();
    for cell in ["", "n/a", "O.5"] {
        project.write("cases/data.csv", format!("a,b,c\n1,2,3\n\n4,{cell},6\n"));
        project.run("list").expect(2, &["data.csv", "row 4, column 2"]);
    }
}

#[test]
fn a_loss_that_cannot_be_trained_is_the_oracles_error() {
    let project = line();
    project.write("cases/line.toml", LINE.replace(", y)", ", y, reduction=\"none\")"));
    project.write("cases/unused.toml", LINE.replace("x, w", "x, x").replace(", y)", ", sum(y))"));
    let run = project.run("verify -j1 --json --runner cpu").expect(1, &[]);
    run.has("line", "oracle_error", "reduce it with `mean` or `sum`");
    run.has("unused", "oracle_error", "no gradient for the parameter `w`");
}
