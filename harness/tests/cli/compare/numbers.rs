//! Wrong numbers fail however small they are, and rounding noise passes.

use serde_json::json;

use super::{pairs, trees};
use crate::{Project, Run};

/// Each file's name starts with the verdict that it must get.
#[track_caller]
pub fn verdicts_are_as_named(project: &Project, count: usize) -> Run {
    let run = project.run("compare g c --json");
    let summary = run.json();
    let results = summary["results"].as_array().unwrap();
    let is_as_named = |result: &&serde_json::Value| {
        result["case"].as_str().unwrap().starts_with(result["verdict"].as_str().unwrap())
    };
    let others = json!(Vec::from_iter(results.iter().filter(|result| !is_as_named(result))));
    assert_eq!((others, results.len()), (json!([]), count));
    run
}

/// For each verdict: the kind of file, the golden and the current text.
fn texts(rows: &[(&str, &[[&str; 3]])]) {
    let project = Project::bare();
    for (verdict, files) in rows {
        for (at, [kind, golden, current]) in files.iter().enumerate() {
            project.write(&format!("g/{verdict}{at}.{kind}"), golden);
            project.write(&format!("c/{verdict}{at}.{kind}"), current);
        }
    }
    verdicts_are_as_named(&project, rows.iter().map(|(_, files)| files.len()).sum());
}

#[test]
fn the_default_is_scaled_to_the_values_of_an_array() {
    verdicts_are_as_named(&trees(include_str!("scales.py")), 43);
}

#[test]
fn the_default_is_scaled_to_each_column_key_and_label() {
    let different = [
        ["txt", "2e-7 5e-7 8e-7", "0 0 0"],
        ["txt", "0 0 0", "2e-6 5e-6 8e-6"],
        ["txt", "2e-7 5e-7 8e-7 40.5", "-2e-7 -5e-7 -8e-7 40.5"],
        ["txt", "0.0000020 0.0000050", "0.0000 0.0000"],
        ["txt", "step 7 loss 2.5 lr 3e-8", "step 7 loss 2.5 lr 0"],
        ["txt", "loss 0.693 lr 0.001", "loss 0.693 lr 0.000"],
        ["txt", "1 2.5 3e-8\n2 2.4 2e-8\n3 2.3 1e-8", "1 2.5 0\n2 2.4 0\n3 2.3 0"],
        ["txt", "w:\n1.5 2.5 3.5 4.5\ngrad:\n2e-8", "w:\n1.5 2.5 3.5 4.5\ngrad:\n-2e-8"],
        ["csv", "step,loss,lr\n1,2.5,3e-8", "step,loss,lr\n1,2.5,0"],
        ["csv", "key,value\na,1.5\nb,2.5\nlr,3e-8", "key,value\na,1.5\nb,2.5\nlr,0"],
        ["json", r#"{"a":1.5,"b":2.5,"eps":1e-8}"#, r#"{"a":1.5,"b":2.5,"eps":1e-12}"#],
        ["csv", "norm,max,mean\n1.5,2.5,0.001234567", "norm,max,mean\n1.5,2.5,0.001239567"],
        ["json", r#"{"a":1.5,"decay":0}"#, r#"{"a":1.5,"decay":5e-6}"#],
        ["json", "[-1e9,-1e9,-1e9,2e-6]", "[-1e9,-1e9,-1e9,0]"],
        ["json", r#"[{"a":1.5,"g":2e-7},{"a":2.5}]"#, r#"[{"a":1.5,"g":0},{"a":2.5}]"#],
    ];
    let close = [
        ["txt", "1.5 0 2.5", "1.5 1e-9 2.5"],
        ["txt", "1.5 3e-8 2.5", "1.5 -6e-8 2.5"],
        ["txt", "norm 1.5 sum 0", "norm 1.5 sum 1e-9"],
        ["txt", "0.5000 0.0000 0.7000", "0.50001 0.00003 0.69998"],
        ["csv", "a,b\n1.5,0\n2.5,0", "a,b\n1.5,1e-9\n2.5,0"],
        ["csv", "norm,max,mean\n1.5,2.5,0.001234567", "norm,max,mean\n1.5,2.5,0.001234967"],
        ["csv", "a\n1.5\n3e-8\n2.5", "a\n1.5\n0\n2.5"],
        ["json", r#"{"a":[1.5,3e-8,2.5],"b":0}"#, r#"{"a":[1.5,-1e-8,2.5],"b":1e-9}"#],
        ["json", r#"{"eps":1e-8}"#, r#"{"eps":9.99999993922529e-09}"#],
    ];
    texts(&[("different", &different), ("close", &close)]);
}

#[test]
fn digits_excuse_only_what_a_printer_has_cut_off() {
    let different = [
        ["json", "[0.731]", "[0.732]"],
        ["json", "[0.25]", "[0.2549]"],
        ["txt", "3.000e-04 2.345e+00", "0.000e+00 2.345e+00"],
        ["txt", "0.000e+00 2.345e+00", "3.000e-04 2.345e+00"],
        ["txt", "2000000", "2000001.0"],
        ["txt", "2000001.0", "2000000"],
        ["txt", "2000000", "2.000001e6"],
        ["json", "[9007199254740993]", "[9007199254740992.0]"],
        ["csv", "id\n7.0\n2000000.0", "id\n7.0\n2000001.0"],
        ["csv", "p\n0.3333333333\n0.25", "p\n0.3333333333\n0.254"],
        ["txt", "loss 0,7", "loss 0,07"],
        ["txt", "-0,7", "0,7"],
        ["txt", "2,5e-06", "2,50e-07"],
        ["txt", "1,0e-06", "1,0e-09"],
        ["txt", "1.234,5", "1.235,5"],
        ["txt", "v1.05", "v1.5"],
        ["tsv", "a\tb\n1\t0,7", "a\tb\n1\t0,007"],
        ["csv", "a,b\n1,\"0,7\"", "a,b\n1,\"0,07\""],
        ["csv", "loss\n0,7", "loss\n0,07"],
        ["csv", "-0,7", "0,7"],
    ];
    let close = [
        ["txt", "3", "3.0000002"],
        ["txt", "[1,2,3]", "[1, 2.0, 3]"],
        ["txt", "-0, 1", "0, 1"],
        ["csv", "a,b\n-0,1", "a,b\n0,1"],
        ["csv", "x\n0.5\n4000000.0", "x\n0.5\n4000001.0"],
    ];
    texts(&[("different", &different), ("close", &close)]);
}

#[test]
fn a_printed_array_may_wrap_anywhere_but_keeps_its_shape() {
    let different = [
        ["txt", "[[1 2 3]\n [4 5 6]]", "[[1 2]\n [3 4]\n [5 6]]"],
        ["txt", "[[1 2]\n [3 4]]", "[1 2\n 3 4]"],
        ["txt", "[1 2\n 3]", "[1 2 3 4]"],
        ["txt", "[1.5 2.5\n 3.5]", "tensor([1.5000,\n 2.5000, 3.5010])"],
        ["txt", "array([1], dtype=int8)", "array([1], dtype=int16)"],
        ["txt", "tensor([1.], scale=0.5)", "tensor([1.], scale=0.25)"],
        ["txt", "a: [1]\nb: [2]", "b: [1]\na: [2]"],
        ["txt", "[0,5]", "[0,05]"],
        ["txt", "[1.1258 2.5]", "tensor([1.1562, 2.5000], dtype=torch.bfloat16)"],
        ["txt", "1 2 3\n4 5 6", "1 2\n3 4\n5 6"],
        ["txt", "1 2\n3", "1\n2 3"],
        ["txt", "1 2\n3", "1\n2\n4"],
        ["txt", "[a b\nc]", "[a\nb c]"],
    ];
    let close = [
        ["txt", "x = [1. 2.\n 3.] ok", "x = [1.\n  2. 3.] ok"],
        ["txt", "[[[1 2]]\n\n [[3\n 4]]]", "[[[1,2]],[[3,4]]]"],
        [
            "txt",
            "[0.33333334 nan\n -inf]",
            "tensor([0.3333,\n nan, -inf], device='cuda:0',\n grad_fn=<A>)",
        ],
        ["txt", "w: array([[1.5],\n [2.5]], shape=(2, 1), dtype=float32)", "w: [[1.5], [2.5]]"],
        ["txt", "tensor([1.], scale=0.5)", "tensor([1.],\n scale=0.5)"],
        ["txt", "[ True\n False]", "[True, False]"],
        ["txt", "1.5 2.5 3.5\n4.5", "1.5 2.5\n3.5 4.5"],
        ["txt", "[1.1278 2.5]", "tensor([1.1250, 2.5000], dtype=torch.bfloat16)"],
        ["txt", "1, 2, 3, 4", "1\n2\n3\n4"],
    ];
    texts(&[("different", &different), ("close", &close)]);
}

#[test]
fn long_texts_are_compared_in_little_memory() {
    let project = trees(
        "
import json
x = np.random.default_rng(0).normal(size=(3, 120_000)).round(6)
for side in 'gc':
    np.savetxt(f'{side}/a.csv', x, '%.6f', ','); json.dump({'x': x.tolist()}, open(f'{side}/a.json', 'w'))
    x[2, 40_000] = 77",
    );
    // Kept as tokens, these would take over 300 MB.
    for (file, place) in [
        ("a.csv", "1 of 3 lines, first at row 3: current 77.0"),
        ("a.json", "1 of 360000 lines, first at $.x[2][40000]: current 77.0"),
    ] {
        project
            .shell(&format!("ulimit -d 200000; twinsor compare g/{file} c/{file}"))
            .expect(1, &[place]);
    }
}

#[test]
fn an_array_that_is_printed_with_gaps_is_never_identical() {
    let project = trees(
        "
big = np.arange(3000.).reshape(50, 60)
for side in 'gc':
    print(big, file=open(f'{side}/inconclusive.txt', 'w'))
    print(repr(big[:, :1].repeat(30, 0)), file=open(f'{side}/inconclusive_column.log', 'w'))
    print('{\"x\": \"%s\"}' % big.ravel(), file=open(f'{side}/inconclusive.json', 'w'))
    print('Loading...', x, 'saving ... done', sep='\\n', file=open(f'{side}/exact.txt', 'w'))
    print(big + (side == 'c'), file=open(f'{side}/different.txt', 'w'))",
    );
    verdicts_are_as_named(&project, 5);
    project.run("compare g/inconclusive.txt c/inconclusive.txt").expect(1, &["line 1 leaves"]);
}

#[test]
fn a_tolerance_that_is_set_brings_no_other_and_counts_what_it_hides() {
    let project = pairs(&[("a.txt", b"2e-6 0.0 1.5", b"0 0.0 1.5")]);
    let make = "import numpy as np; x = np.ones(5_000_000, 'f4'); x[:3] = 2e-6, 2e-6, 0; \
        np.save('g/a', x); np.save('g/b', x[:9]); x[0] = 0; np.save('c/a', x); np.save('c/b', x[:9])";
    project.shell(&format!("$PYTHON -c \"{make}\"")).expect(0, &[]);
    project.run("compare g c --rtol 0.1").expect(1, &["0/3 identical"]);
    let run = project.run("compare g c --atol 1e-5 --json").expect(0, &[]);
    for (file, count, of) in [("a.txt", 1, 3), ("a.npy", 2, 5_000_000)] {
        let unchecked = &run.result(file)["unchecked"][0];
        let reasons = json!({ "within the tolerance of zero": count });
        assert_eq!((&unchecked["reasons"], &unchecked["of"]), (&reasons, &json!(of)));
    }
    for file in ["a.txt", "a.npy", "b.npy"] {
        run.has(file, "close", "atol 1e-5, set by the command line");
    }
}
