//! Models with caches, and models that are too large for one request.

use super::{project, with_eps};

const CASE: &str = "imported/models/step.toml";

/// Stands before the runner `cpu`, and prints the bytes of each request.
const COUNTING: &str = "
import json, subprocess, sys
with subprocess.Popen(['twinsor-cpu'], stdin=subprocess.PIPE) as runner, open('sizes', 'a') as sizes:
    for line in sys.stdin.buffer:
        size = json.loads(line)['payload']
        print(size, file=sizes, flush=True)
        runner.stdin.write(line + sys.stdin.buffer.read(size))
        runner.stdin.flush()
";

#[test]
fn a_decoding_step_is_imported_with_its_cache_and_verified_in_pieces() {
    let project = project();
    project.write("decoder.py", include_str!("../../../../examples/models/decoder.py"));
    project.run("import model decoder.py:step").expect(0, &[]);
    let text = project.read(CASE);
    assert!(text.contains("key = \"cache_layers_3\", shape = [2, 8, 5, 64]"), "{text}");

    project.write("counting.py", COUNTING);
    project
        .run(&format!("verify {CASE} --exec \"$PYTHON counting.py\""))
        .expect(0, &["1/1 identical"]);
    let sizes: Vec<u64> = project.read("sizes").lines().map(|line| line.parse().unwrap()).collect();
    let weights = project.path("imported/models/step.safetensors").metadata().unwrap().len();
    assert!(sizes.iter().sum::<u64>() > weights * 9 / 10, "{sizes:?}");
    assert!(sizes.iter().all(|size| *size < weights * 3 / 4), "{sizes:?}");

    for block in [0, 3] {
        let (weight, layer) =
            (format!("blocks_{block}_norm_weight"), format!("`blocks.{block}.norm`"));
        let run = with_eps(&project, CASE, &weight, "0.05", "--frozen");
        run.expect(1, &[&format!("first diverges in layer {layer}"), "every other is right"]);
    }
    // This reads the golden whole, and sends the model in one request.
    project.run(&format!("show {CASE} --frozen")).expect(0, &["blocks"]);

    let golden = project.path("oracle/golden/models/step.safetensors");
    let mut bytes = std::fs::read(&golden).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(&golden, bytes).unwrap();
    project.run(&format!("verify {CASE} --frozen")).expect(1, &["checksum does not match"]);
}

#[test]
fn steps_that_are_right_alone_make_up_for_budgets_that_outgrow_the_whole_run() {
    let project = project();
    // Rounding the product loses the phase.
    let case = r#"
run = """
angles = mul(mul(x, 0.9), 1.1)
waves = sin(angles)
y = layer_norm(waves, [64], w)
"""
inputs.x = { shape = [4, 64], dtype = "bf16", mean = 5000.0, std = 500.0 }
inputs.w = { shape = [64], dtype = "bf16" }
"#;
    project.write("cases/whole.toml", format!("alone = false{case}"));
    project.write("cases/alone.toml", format!("alone = true{case}"));
    // Here the phase is lost within a step that is judged alone.
    let nested = case.replace("sin(angles)", "sin(mul(angles, 0.7))");
    project.write("cases/nested.toml", format!("alone = true{nested}"));
    let run = project.run("verify --json").expect(1, &["budgets outgrow the values of 2 results"]);
    run.has("whole", "inconclusive", "");
    run.has("nested", "inconclusive", "`waves.alone`");
    project.run("verify alone").expect(0, &["1/1 identical"]);
    with_eps(&project, "alone", "w", "0.05", "").expect(1, &["first diverges in step 4 of 4"]);
}

#[test]
fn flags_for_hugging_face_models_are_not_ignored_for_others() {
    let project = project();
    project.run("import model tiny.py:tiny --decode").expect(2, &["--decode does not go with"]);
    project.run("import model tiny.py:tiny --tokens 0").expect(2, &["--tokens"]);
    project.run("import model .").expect(2, &["nor a folder with a config.json"]);
}
