//! `twinsor compare CASE DUMPS`. oracle/tests/test_ports.py tries the precisions and the faults.

use super::super::Project;

const CASE: &str = "imported/models/tiny.toml";

/// Its keys are not in execution order.
const MAP: &str = r#"[files]
t5 = ""
t4.npy = "blocks.2.norm"
"t3.npy" = { layer = "blocks.1", permute = [0, 2, 1, 3] }
t2 = { layer = "blocks.1.qkv", permute = [1, -1, 0] }
t1 = { layer = "blocks.0", reshape = [2, -1, 8] }
t0 = "embed"
"#;

const GOLDEN: &str = "oracle/golden/models/tiny.safetensors";

/// In a project where `CASE` is imported and verified, and models.py has run.
pub fn check(project: &Project) {
    dumps_need_no_map(project);
    maps_have_patterns_slices_and_steps(project);
    a_golden_says_what_it_cannot_see(project);
    mistakes_in_a_map_are_never_green(project);
}

fn dumps_need_no_map(project: &Project) {
    project.run(&format!("compare {CASE} wrong --write-map found.toml")).expect(
        1,
        &[
            "first differs in layer `blocks.1.qkv` (t2.npy)",
            "right up to layer `blocks.0` (t1.npy)",
            "no dump tells these apart: `blocks.1.norm`, `blocks.1.qkv`",
            "5 of 6 dumps identical",
        ],
    );
    assert!(project.read("reports/report.html").contains("\"layer\":\"blocks.1.qkv\""));
    project.run(&format!("compare {CASE} right --write-map found.toml")).expect(2, &["exists"]);
    project.run(&format!("compare {CASE} right --map found.toml")).expect(0, &["6 of 6"]);

    project.write("damaged/t0.npy", b"\x93NUMPY");
    let run =
        project.run(&format!("compare {CASE} damaged")).expect(2, &["cannot read damaged/t0"]);
    assert!(!run.stdout.contains("first differs"));
    project.run(&format!("compare {CASE} right --precision int7")).expect(2, &["int8"]);
}

fn maps_have_patterns_slices_and_steps(project: &Project) {
    let map = r#"[files]
"last-{n}" = { layer = "blocks.{n}", slice = ":, -1" }
"mixed-{n}" = { layer = "blocks.{n}", step = "scaled_dot_product_attention" }
"#;
    project.write("map.toml", map);
    // The logits are not among them.
    project.run(&format!("compare {CASE} parts.npz --map map.toml")).expect(
        1,
        &["INCONCLUSIVE", "6 of 6 mapped files identical", "the last output is not covered"],
    );
    let frozen = format!("compare {CASE} parts.npz --map map.toml --frozen");
    project.run(&frozen).expect(1, &["the last output is not covered"]);
    project.run(&format!("{frozen} --up-to blocks.2")).expect(0, &["6 of 6"]);
}

fn a_golden_says_what_it_cannot_see(project: &Project) {
    project.write("map.toml", MAP);
    let lines = ["first differs in layer `blocks.1.qkv` (t2.npy)", "any fault after the first"];
    project.run(&format!("compare --map map.toml {GOLDEN} wrong")).expect(1, &lines);
    project.run(&format!("compare {GOLDEN} wrong")).expect(1, &lines);
    project.run(&format!("compare --map map.toml {GOLDEN} right")).expect(
        0,
        &["6 of 6 mapped files identical", "not covered: blocks.0.norm,", "could not be seen"],
    );
    project.run(&format!("compare {GOLDEN} right --precision f16")).expect(2, &["model to run"]);

    let starter =
        project.run(&format!("show {CASE} --layers")).expect(0, &["f32[2, 5, 24]"]).stdout;
    let compare = || project.run(&format!("compare --map map.toml {GOLDEN} right"));
    project.write("map.toml", &starter);
    compare().expect(2, &["maps no file"]);
    project.write("map.toml", starter.replace("# \"output.npy\"", "t5"));
    compare().expect(0, &["1 of 1", "5 files not in the map"]);
}

fn mistakes_in_a_map_are_never_green(project: &Project) {
    for (line, code, part) in [
        ("gone = \"blocks.0\"", 2, "cannot read right/gone.npy"),
        ("\"gone{n}\" = \"blocks.{n}\"", 2, "no such dump"),
        ("\"t{n}\" = \"blocks.{m}\"", 2, "`{m}` is not in the file's name"),
        ("\"t{n}\" = \"blocks.{n}\"", 2, "no layer `blocks.3`"),
        ("t4 = \"blocks.2.nrm\"", 2, "did you mean `blocks.2.norm`?"),
        ("t4 = \"blocks.1.norm\"", 1, "first differs in layer `blocks.1.norm`"),
        ("t4 = { layer = \"blocks.2.norm\", output = 1 }", 2, "output = 0 is f32[2, 5, 8]"),
        ("t4 = { layer = \"blocks.2.norm\", permut = [0] }", 2, "did you mean `permute`?"),
        ("t4 = { layer = \"blocks.2.norm\", permute = [0, 0, 1] }", 2, "each axis once"),
        ("t4 = { layer = \"blocks.2.norm\", permute = [1, 0] }", 1, "does not permute"),
        ("t4 = { layer = \"blocks.2.norm\", reshape = [3, -1] }", 1, "does not reshape"),
        ("t4 = { layer = \"blocks.2.norm\", slice = \"::2\" }", 2, "with no step"),
        ("t4 = { layer = \"blocks.2.norm\", slice = \":, 5\" }", 1, "which has no [:, 5]"),
        ("t4 = { layer = \"blocks.2\", step = \"ad\" }", 2, "did you mean `add`?"),
        ("t4 = { laeyr = \"embed\" }", 2, "did you mean `layer`?"),
        ("embed = \"t4.npy\"", 2, "the file goes on the left"),
        ("t4 = {}", 2, "a module path"),
        ("t2 = \"blocks.1.qkv\"", 1, "it is [24, 2, 5], and the layer's is [2, 5, 24]"),
    ] {
        project.write("map.toml", format!("[files]\nt0 = \"embed\"\nt5 = \"\"\n{line}\n"));
        project.run(&format!("compare --map map.toml {CASE} right --frozen")).expect(code, &[part]);
    }
}
