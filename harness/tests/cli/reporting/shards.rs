//! `verify --shard` and `merge`.

use super::{FILES, planted, stored, without_goldens};
use crate::Project;

fn shard(project: &Project, index: usize, count: usize, more: &str) {
    let run = project.run(&format!("verify --shard {index}/{count} --reports s{index} {more}"));
    assert!(run.code < 2, "{}", run.stderr);
}

#[test]
fn a_merge_elsewhere_gives_the_files_of_one_run() {
    let project = planted(&["half", "strides", "error"]);
    let whole = project.run("verify").expect(1, &[]);
    (1..=3).for_each(|index| shard(&project, index, 3, ""));

    let elsewhere = Project::bare();
    elsewhere.shell(&format!("cp -r '{}'/s? .", project.0.path().display())).expect(0, &[]);
    assert_eq!(elsewhere.run("merge s3 s1 s2/summary.json").expect(1, &[]).stdout, whole.stdout);
    for file in FILES.map(|file| format!("reports/{file}")) {
        assert!(elsewhere.read(&file) == project.read(&file), "{file} differs");
    }
    assert!(stored(&elsewhere, "details.json")["failures"].to_string().contains("portrait"));
    let line = "merge s1 s2 s3 --reports again --baseline reports --regressions-only";
    elsewhere.run(line).expect(0, &["no change"]);
}

#[test]
fn that_holds_for_more_failures_than_keep_their_details() {
    let project = Project::new();
    // Without goldens every case fails, and the oracle is not needed.
    let lengths: Vec<_> = (1..=1100).rev().collect();
    project.write(
        "cases/a.toml",
        format!("run = 'y = neg(x)'\ninputs.x.shape = ['$n']\nmatrix.n = {lengths:?}"),
    );
    project.run("verify --frozen --reports whole").expect(1, &["1100 oracle_error"]);
    (1..=2).for_each(|index| shard(&project, index, 2, "--frozen"));
    project.run("merge s1 s2").expect(1, &[]);
    for file in FILES {
        project.shell(&format!("cmp whole/{file} reports/{file}")).expect(0, &[]);
    }
    let details = stored(&project, "details.json");
    assert_eq!(details["failures"].as_object().unwrap().len(), 1001);
    assert!(project.read("reports/report.md").contains("# x: f32[1]\n"));
}

#[test]
fn a_shard_makes_only_its_own_goldens() {
    let project = without_goldens(&[]);
    let run = project.run("verify --shard 2/5 --runner good -j1 --json").expect(0, &[]);
    let mut cases: Vec<_> = (run.json()["results"].as_array().unwrap().iter())
        .map(|result| format!("./{}.safetensors\n", result["case"].as_str().unwrap()))
        .collect();
    cases.sort();
    assert_eq!(cases.len(), 10);
    let made = project.shell("cd oracle/golden; find . -type f | LC_ALL=C sort");
    assert_eq!(made.stdout, cases.concat());
    project.run("verify --shard 0/2").expect(2, &["from 1 to N"]);
}

#[test]
fn an_empty_shard_passes_and_is_still_needed() {
    let project = planted(&[]);
    let one = "'a/scale/dtype=f32,layout=contiguous,shape=[2,3]'";
    shard(&project, 1, 2, one);
    project.run(&format!("verify --shard 2/2 --reports s2 {one}")).expect(0, &["0/0 identical"]);
    project.run("merge s1").expect(2, &["shard 2/2 is missing"]);
    project.run("merge s1 s2").expect(0, &["2/2 identical"]);
}

#[test]
fn missing_repeated_and_damaged_shards_are_refused() {
    let project = planted(&[]);
    (1..=3).for_each(|index| shard(&project, index, 3, ""));
    project.run("merge s1 s2 s3").expect(0, &["96/96 identical"]);
    project.shell("cp -r reports whole; cp -r s1 copy").expect(0, &[]);
    project.run("merge s2").expect(2, &["shards are missing: 1/3, 3/3"]);
    assert!(!project.path("reports/report.md").exists(), "a refusal leaves an older green report");
    project.run("merge s1 s2 s3 copy").expect(2, &["shard 1/3 is repeated, in s1 and copy"]);
    project.run("merge s1 s2 s3 whole").expect(2, &["whole is not a shard"]);
    project.run("merge s1 s2 s4").expect(2, &["cannot read s4"]);
    project.run("merge s1 s2 --reports s1").expect(2, &["shard 3/3 is missing"]);
    project.run("merge s1 s2 s3").expect(0, &[]);
    project
        .shell("sed -i 3d s3/summary.json; twinsor merge s1 s2 s3")
        .expect(2, &["from another run"]);
    project.shell("rm s2/details.json; twinsor merge s1 s2").expect(2, &["s2/details.json"]);
}

#[test]
fn shards_of_different_runs_are_refused() {
    let project = planted(&[]);
    shard(&project, 1, 2, "--frozen");
    let refuses = |second: &str, why: &str| {
        project.shell(&format!("{second} --reports s2"));
        project.run("merge s1 s2").expect(2, &["s1 and s2 are not of one run", why]);
    };
    let second = "twinsor verify --frozen --shard 2/2";
    refuses("twinsor verify --frozen --shard 2/3", "the number of shards is 2 in one, and 3");
    refuses("twinsor verify --shard 2/2", "PyTorch is frozen in one");
    refuses(&format!("{second} --runner good"), "the choice of runners");
    refuses(&format!("DEVICE=other {second}"), "(version 0.3, other)");
    refuses(&format!("{second} --op mul"), "the number of cases is 48 in one, and 12");
    refuses(&format!("{second} --atol 9"), "tolerances");
    project.write("oracle/expected/mine.toml", "");
    refuses(second, "expectations files");
    std::fs::remove_file(project.path("oracle/expected/mine.toml")).unwrap();
    project.write("cases/a.toml", project.read("cases/a.toml").replace("x, 2", "x, 3"));
    refuses(second, "their cases differ");
}

#[test]
fn shards_of_different_builds_are_refused() {
    let project = planted(&[]);
    let loads = "import ctypes, kernels.gemm\nctypes.CDLL('./libmine.so')\n";
    project.write("runner.py", format!("{loads}{}", project.read("runner.py")));
    project.write("kernels/gemm.py", "from tuning import TILE\n");
    project.write("tuning.py", "TILE = 8\n");
    let build = |value: u8| {
        format!("echo 'int f() {{ return {value}; }}' | cc -shared -xc - -o libmine.so")
    };
    project.shell(&build(1)).expect(0, &[]);
    for (change, part) in [
        ("echo >>runner.py", "the runner.py of good"),
        ("echo >>kernels/gemm.py", "the gemm.py of good"),
        ("echo >>tuning.py", "the tuning.py of good"),
        (&build(2), "the libmine.so of good"),
        ("echo 'env.FAST = \"1\"' >>twinsor.toml", "[runners.mine]"),
    ] {
        shard(&project, 1, 2, "");
        project.shell(change).expect(0, &[]);
        shard(&project, 2, 2, "");
        project.run("merge s1 s2").expect(2, &[&format!("different builds, since {part} differs")]);
    }
    // The same files in another place are the same build.
    let elsewhere = Project::bare();
    elsewhere.shell(&format!("cp -r '{}'/. .", project.0.path().display())).expect(0, &[]);
    shard(&elsewhere, 1, 2, "");
    elsewhere.run("merge s1 s2").expect(0, &[]);
}
