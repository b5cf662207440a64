//! Kills, links, full disks and other runs do no harm to what is stored.

use std::time::Duration;

use crate::{DOUBLE, Project};

fn many(count: usize) -> Project {
    let project = Project::new();
    let lengths: Vec<_> = (1..=count).collect();
    let case = "run = \"y = mul(x, 2)\"\ninputs.x = { shape = [\"$n\", 50] }";
    project.write("cases/a.toml", format!("{case}\nmatrix.n = {lengths:?}"));
    project
}

#[test]
fn a_kill_at_any_moment_leaves_only_whole_files() {
    let project = many(150);
    // While goldens are being written.
    let run = project.start("verify -j 1", "log");
    assert!(crate::eventually(|| project.path("oracle/golden/a/n=20.safetensors").exists()));
    drop(run);
    let run = project.run("verify --frozen --runner cpu --json");
    let is_whole = |result: &serde_json::Value| {
        result["verdict"] == "exact" || result.to_string().contains("it does not exist")
    };
    assert!(run.json()["results"].as_array().unwrap().iter().all(is_whole), "{}", run.stdout);
    project.run("generate").expect(0, &[]);
    for step in 0..12 {
        project.shell("rm -r oracle/current/cpu; mkdir -p oracle/current/cpu").expect(0, &[]);
        let run = project.start("verify --runner cpu", "log");
        std::thread::sleep(Duration::from_millis(step * step + 10));
        drop(run);
        let compared =
            project.run("compare oracle/golden oracle/current/cpu --reports other --json");
        for result in compared.json()["results"].as_array().unwrap() {
            assert!(
                result["verdict"] == "exact" || result.to_string().contains("missing"),
                "{result}"
            );
        }
        if project.path("reports/summary.json").exists() {
            assert!(project.run("report").stderr.is_empty());
        }
    }
    let torn = "head -c 40 n=1.safetensors | tee .twinsor-killed >.twinsor-active";
    let mine = "echo mine >.twinsor-config; touch -d yesterday .twinsor-killed .twinsor-config";
    project.shell(&format!("cd oracle/golden/a; {torn}; {mine}")).expect(0, &[]);
    project.run("verify --runner cpu").expect(0, &["150/150 identical"]);
    let left = ["killed", "active", "config"]
        .map(|name| project.path(&format!("oracle/golden/a/.twinsor-{name}")).exists());
    assert_eq!(left, [false, true, true]);
}

#[test]
fn a_second_run_waits_for_what_the_first_is_writing() {
    let project = Project::with(&["waits"]);
    project.write("cases/b.toml", DOUBLE);
    let mut first = project.start("verify a/waits", "first");
    project.await_text("waiting", "waiting", 1);
    let mut same_reports = project.start("verify cases/b.toml --runner cpu", "second");
    let mut same_runner = project.start("verify cases/b.toml --reports other", "third");
    project.await_text("second", "waiting for another run that writes to reports", 1);
    project.await_text(
        "third",
        "waiting for another run that writes to oracle/current/scripted",
        1,
    );
    project.run("verify cases/b.toml --runner cpu --reports apart").expect(0, &["1/1 identical"]);
    project.write("go", "");
    for run in [&mut first, &mut same_reports, &mut same_runner] {
        assert!(run.0.wait().unwrap().success());
    }
    project.run("report --json").expect(0, &[]).has("b", "exact", "cpu");
}

#[test]
fn shards_run_side_by_side_in_one_project() {
    let project = Project::with(&["one", "two"]);
    let shard = |at| format!("BEHAVE=waits twinsor verify --shard {at}/2 --reports s{at} &");
    let mut both =
        project.command(&format!("({} {} wait) >log", shard(1), shard(2))).spawn().unwrap();
    project.await_text("waiting", "waiting", 2);
    project.write("go", "");
    both.wait().unwrap();
    project.run("merge s1 s2").expect(0, &["2/2 identical"]);
}

/// A real full disk where the system lets a user mount one, and else a limit on the size of files.
#[test]
fn a_full_disk_is_a_clear_error() {
    let project = many(40);
    project.run("generate").expect(0, &[]);
    let can_mount = project.shell("unshare -rm true").code == 0;
    for folder in ["oracle/current", "reports", "oracle/golden"] {
        let mount = format!("mkdir -p {folder}; mount -t tmpfs -o size=16k full {folder}");
        let (line, cause) = match can_mount {
            true => (format!("unshare -rm sh -c '{mount}; twinsor verify'"), "No space left"),
            false => ("trap '' XFSZ; ulimit -f 8; twinsor verify".into(), "File too large"),
        };
        project.shell(&line).expect(2, &["cannot write", cause]);
        assert_eq!(project.shell("find . -name '.twinsor-*' -o -name summary.json").stdout, "");
    }
    project.shell("twinsor verify --json >/dev/full").expect(2, &["cannot write to stdout"]);
    project.run("verify --frozen").expect(0, &["40/40 identical"]);
}

#[test]
fn a_read_only_folder_is_a_clear_error() {
    let project = Project::with(&["one"]);
    project.run("verify").expect(0, &[]);
    // root is bound by modes only without this capability.
    let drop = "$(test $(id -u) != 0 || echo setpriv --bounding-set -dac_override --inh-caps -dac_override)";
    for (folder, command) in [
        ("reports", "verify"),
        ("oracle/current/scripted/a", "verify"),
        ("oracle/golden/a", "generate --force"),
    ] {
        let line = format!("chmod a-w {folder}; BEHAVE=wrong {drop} twinsor {command}");
        project.shell(&line).expect(2, &[&format!(" {folder}/"), "ermission denied"]);
        project.shell(&format!("chmod u+w {folder}")).expect(0, &[]);
    }
}

#[test]
fn no_name_and_no_link_leads_outside() {
    let project = Project::with(&["../../../outside/x", "/abs", "..", "one"]);
    project.write("cases/gone.toml", DOUBLE);
    project.run("verify").expect(0, &["5/5 identical"]);
    let prepare = "rm cases/gone.toml; mkdir outside; cp oracle/golden/gone.safetensors outside";
    project
        .shell(&format!("{prepare}; cp outside/gone.safetensors outside/one.safetensors"))
        .expect(0, &[]);
    let outside = || project.shell("cksum outside/*; ls -AR outside").stdout;
    let before = outside();

    // A link to a file is replaced, and one to a folder is not pruned.
    let links = "for tree in golden current/scripted; do ln -s $PWD/outside oracle/$tree/old; \
        ln -sf $PWD/outside/one.safetensors oracle/$tree/a; done";
    project.shell(links).expect(0, &[]);
    project.run("verify").expect(0, &["4/4 identical"]);
    assert_eq!(outside(), before);
    for link in [
        "oracle/current/scripted/a",
        "oracle/current/scripted",
        "reports/verdicts",
        "oracle/golden/a",
    ] {
        project.shell(&format!("rm -r {link}; ln -s $PWD/outside {link}")).expect(0, &[]);
        project.shell("BEHAVE=crash twinsor verify").expect(2, &[&format!("{link} is a link")]);
        project.shell(&format!("rm {link}")).expect(0, &[]);
        assert_eq!(outside(), before);
    }
    // The trees themselves may lie elsewhere.
    project
        .shell("mv oracle/golden disk; ln -s ../disk oracle/golden; twinsor verify")
        .expect(0, &[]);

    let hello = r#"echo {\"protocol\":1,\"name\":\"../../outside\"}; $PYTHON scripted.py | (read a; read a; cat)"#;
    project.run(&format!("verify --exec '{hello}'")).expect(0, &["%2E.%2F..%2Foutside"]);
    assert_eq!(outside(), before);
}

#[test]
fn a_file_that_a_command_did_not_write_again_is_no_pass() {
    let project = Project::bare();
    let pair = "[pairs.p]\ngolden = 'g'\ncurrent = 'c'\ncurrent_command = 'test -e lazy || cp -p g/a.txt c'";
    project.write("twinsor.toml", pair);
    project.write("g/a.txt", "1");
    project.write("c/a.txt", "1");
    project.run("compare").expect(0, &["1/1 identical"]);
    project.write("lazy", "");
    project.run("compare").expect(1, &["from an earlier run", "0/1 identical"]);
}

#[test]
fn a_file_that_cannot_be_written_whole_is_not_left() {
    let project = Project::new();
    let run = project.shell("trap '' XFSZ; ulimit -f 0; twinsor new tanh");
    run.expect(2, &["cannot write cases/tanh.toml"]);
    assert_eq!(project.shell("find cases -type f").stdout, "");
    project.run("new tanh").expect(0, &[]);
    project.write("cases/tanh.toml", "mine");
    project.run("new tanh").expect(2, &["cannot create cases/tanh.toml"]);
    assert_eq!(project.read("cases/tanh.toml"), "mine");
}

#[test]
fn a_file_of_the_users_in_a_tree_stops_the_run_and_stays() {
    let project = Project::with(&["one"]);
    for (tree, command) in [
        ("golden", "twinsor generate --force"),
        ("golden", "twinsor verify"),
        ("current/scripted", "twinsor verify"),
        ("current/scripted", "BEHAVE=crash twinsor verify"),
    ] {
        let file = format!("oracle/{tree}/a/one.safetensors");
        project.write(&file, "my weights");
        project.shell(command).expect(2, &[&file, "not Twinsor's"]);
        assert_eq!(project.read(&file), "my weights");
        project.shell(&format!("rm {file}")).expect(0, &[]);
    }
    let copy = "oracle/golden/a/kept.safetensors";
    project
        .shell(&format!("cp oracle/golden/a/one.safetensors {copy}; twinsor verify"))
        .expect(0, &[]);
    assert!(project.path(copy).exists());
}
