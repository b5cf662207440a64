//! Answers that the error budget must pass, and answers that it must not. The table is budgets.toml.

mod altered;

use serde_json::json;

use crate::{Project, repository};

#[test]
fn sound_answers_pass_and_faulty_ones_fail() {
    let table: toml::Table = include_str!("budgets.toml").parse().unwrap();
    let (project, mut answers, mut wanted) = (Project::new(), serde_json::Map::new(), Vec::new());
    for (name, entry) in table {
        let mut case = entry.as_table().unwrap().clone();
        let [form, right, wrong, warning, may_warn] =
            ["form", "right", "wrong", "warning", "may_warn"].map(|key| json!(case.remove(key)));
        let part = warning.as_str().or(may_warn.as_str()).map(String::from);
        for (kind, list) in [("right", right), ("wrong", wrong)] {
            for (at, values) in list.as_array().into_iter().flatten().enumerate() {
                let id = format!("{name}/{kind}{at}");
                project.write(&format!("cases/{id}.toml"), case.to_string());
                answers.insert(
                    id.clone(),
                    json!({ form[0].as_str().unwrap(): [form[1], form[2], values] }),
                );
                wanted.push((id, kind == "wrong", part.clone(), warning.is_null()));
            }
        }
    }
    project.write("answers.json", json!(answers).to_string());
    let run = project.run("verify --json").expect(1, &[]);
    let is_as_wanted =
        |(id, is_wrong, part, may_be_silent): &&(String, bool, Option<String>, bool)| {
            let result = run.result(id);
            let verdicts: &[&str] = if *is_wrong {
                &["different"]
            } else {
                &["exact", "close", "partial", "inconclusive"]
            };
            let warned = result.get("warnings").map(ToString::to_string);
            verdicts.contains(&result["verdict"].as_str().unwrap())
                && result["failed"] == *is_wrong
                && warned.map_or(*may_be_silent, |text| {
                    part.as_ref().is_some_and(|part| text.contains(part))
                })
        };
    let others: Vec<_> = wanted
        .iter()
        .filter(|one| !is_as_wanted(one))
        .map(|(id, ..)| run.result(id).to_string())
        .collect();
    assert!(others.is_empty(), "{}", others.join("\n"));
}

/// PyTorch squares an integer operand in its own dtype, and counts one element for `dim=[]`.
#[test]
fn gradients_that_pytorch_gets_wrong_are_judged_by_the_maths() {
    let project = Project::new();
    let angle = "run = 'y = atan2(x, a)'\ngrad = ['a']\n\
                 inputs = { x = { values = [220], dtype = 'u8' }, a.values = [2.0] }";
    project.write("cases/angle.toml", angle);
    let spread = "run = 'y = std(x, dim=[], correction=2)'\ngrad = ['x']\ninputs.x.shape = [4]";
    project.write("cases/spread.toml", spread);
    project.run("verify --runner cpu").expect(0, &["2/2 identical"]);
    project.run("verify --runner pytorch").expect(1, &["0/2 identical", "PyTorch's own answer"]);
}

/// PyTorch's kernel reads other memory there.
#[test]
fn the_median_along_a_broadcast_axis_is_the_repeated_element() {
    let project = Project::new();
    let case = "run = 'y, _ = median(expand(x, [5, 3]), 0)'\ninputs.x.values = [1.0, 2.0, 3.0]";
    project.write("cases/median.toml", case);
    let answers = json!({ "median": { "y": ["f32", [3], [1.0, 2.0, 3.0]] } });
    project.write("answers.json", answers.to_string());
    project.run("verify").expect(0, &["1/1 identical"]);
}

/// The values are those of the bug reports' inputs in PyTorch 2.15, or plain arithmetic.
#[test]
fn the_trigger_cases_ask_for_the_right_values() {
    let project = Project::new();
    project.write("cases/t.toml", std::fs::read(repository().join("cases/triggers.toml")).unwrap());
    let f32s = |shape: &[usize], values: &[f64]| json!({ "y": ["f32", shape, values] });
    let answers = json!({
        "t/llama.cpp-28956": f32s(&[2, 2, 1], &[1.0, 5.0, 13.0, 17.0]),
        "t/mlx-3912": f32s(&[50, 2], &[1040.0; 100]),
        "t/executorch-17848": f32s(&[12], &[1.0 / 12.0; 12]),
        "t/candle-1408": f32s(&[3], &[-0.0, 11.0, 100.0]),
        "t/burn-5373": f32s(&[2], &[20.0, 100.0]),
        "t/burn-1139": { "x.grad": ["f32", [1], [0.0]] },
        "t/onnxruntime-28463": f32s(&[4], &[-1.3416355, -0.4472118, 0.4472118, 1.3416355]),
        "t/mlx-1895": { "y": ["i64", [], [1]] },
        "t/tinygrad-14380": f32s(&[1], &[-1.0]),
        "t/llama.cpp-25032": { "short": ["i64", [], [1]], "long": ["i64", [], [0]] },
        "t/llama.cpp-13607": f32s(&[16, 16], &[-80000.0; 256]),
        "t/tinygrad-11848": { "y": ["bf16", [3], [1.0078125, 1.0, 1.015625]] },
        "t/wgpu-9578/op=remainder": { "y": ["i32", [2], [1, 767]] },
        "t/pytorch-22628": { "p": ["f32", [2], [-0.5, -1.0]] },
        "t/onnxruntime-29637": f32s(&[1, 1, 3], &[5.0, 2.0, 5.0]),
        "t/onnxruntime-16203": f32s(&[1, 1, 3], &[2.0 / 3.0, 1.0, 0.5]),
        "t/mlx-2835": f32s(&[1, 1, 1, 1], &[1.0]),
    });
    project.write("answers.json", answers.to_string());
    let ids: Vec<_> = answers.as_object().unwrap().keys().map(String::as_str).collect();
    let totals =
        &project.run(&format!("verify --json {}", ids.join(" "))).expect(0, &[]).json()["totals"];
    assert_eq!(
        ["exact", "close", "partial"]
            .map(|key| totals[key].as_u64().unwrap() as usize)
            .iter()
            .sum::<usize>(),
        ids.len()
    );
}
