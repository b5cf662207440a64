//! A runner that breaks costs one case.

use crate::Project;

#[test]
fn each_fault_costs_its_own_case_and_no_other() {
    let faults = [
        ("crash", "crash", "last words"),
        ("exits_leaving_a_child", "crash", "exited with code 3"),
        ("hang", "timeout", "used up its 3 s"),
        ("prints", "error", "debug: here"),
        ("claims_more", "error", "add up to 96"),
        ("claims_fewer_bytes", "error", "f32[3, 4] has 48"),
        ("sends_less", "timeout", "after 44 of the 48 bytes"),
        ("sends_more", "error", "past the end of its reply"),
        ("wrong_id", "error", "the reply is to request"),
        ("error", "error", "because"),
        ("floods_stderr", "exact", ""),
    ];
    let names: Vec<_> =
        faults.iter().flat_map(|(name, ..)| [name.to_string(), format!("after_{name}")]).collect();
    let project = Project::with(&names.iter().map(String::as_str).collect::<Vec<_>>());
    let run = project.run("verify --json --timeout 3 -j 1").expect(1, &[]);
    for (name, verdict, part) in faults {
        run.has(&format!("a/{name}"), verdict, part);
        run.has(&format!("a/after_{name}"), "exact", "");
    }
}

#[test]
fn an_earlier_answer_does_not_outlive_a_crash() {
    let project = Project::with(&["one"]);
    project.run("verify").expect(0, &[]);
    assert!(project.path("oracle/current/scripted/a/one.safetensors").exists());
    project.shell("BEHAVE=crash twinsor verify").expect(1, &["SIGSEGV", "stderr: last words"]);
    assert!(!project.path("oracle/current/scripted/a/one.safetensors").exists());
}

#[test]
fn a_named_runner_must_be_available() {
    let project = Project::with(&["one"]);
    project.run("verify --exec 'echo oops >&2; exit 7'").expect(2, &["exited with code 7", "oops"]);
    project
        .run(
            r#"verify --exec "echo '{\"protocol\":1,\"name\":\"x\",\"unavailable\":\"no card\"}'""#,
        )
        .expect(2, &["no card"]);
    project
        .run(r#"verify --exec "echo '{\"protocol\":2,\"name\":\"x\"}'""#)
        .expect(2, &["speaks protocol 2"]);
    project.run("verify --runner vulcan").expect(2, &["did you mean `vulkan`?"]);
    project.run("verify --runner cpu --device 5").expect(2, &["there is no device 5"]);
}

#[test]
fn a_runners_message_cannot_steer_the_terminal() {
    let run = Project::with(&["error"]).run("verify").expect(1, &["because \\u{1b}[2J"]);
    assert!(!run.stdout.contains('\x1b'));
}
