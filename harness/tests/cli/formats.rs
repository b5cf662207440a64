//! What users stored with a release opens in every later one. The folders in `stored/` were
//! written by the release with that format, and are never changed or made again.

use crate::{Project, repository};

fn stored(format: u32) -> Project {
    let (project, folder) = (Project::bare(), repository().join("harness/tests/stored"));
    project.shell(&format!("cp -r '{}/{format}'/. .", folder.display())).expect(0, &[]);
    project
}

#[test]
fn summaries_of_format_1_still_serve_as_reports_shards_and_baselines() {
    let project = stored(1);
    let wrong = "all/gradient/n=3";
    for command in ["report --reports failed", "merge shards/1 shards/2"] {
        project.run(command).expect(1, &[]);
    }
    for report in
        ["failed/report.md", "failed/report.html", "failed/junit.xml", "reports/report.md"]
    {
        assert!(project.read(report).contains(wrong), "{report}");
    }
    let run = project.run("verify --frozen --json --baseline failed/summary.json").expect(0, &[]);
    assert_eq!(run.result(wrong)["change"], "fixed");
}

#[test]
fn a_summary_with_findings_still_serves_as_a_report_and_a_baseline() {
    let project = stored(2);
    project.run("report --reports failed").expect(1, &[]);
    assert!(project.read("failed/report.md").contains("wrong values"));
    let run = project.run("verify --frozen --json --baseline failed/summary.json").expect(0, &[]);
    assert_eq!(run.result("all/gradient/n=3")["change"], "fixed");
}

#[test]
fn a_project_of_each_format_still_verifies() {
    [1, 2].map(stored).iter().for_each(still_verifies);
}

fn still_verifies(project: &Project) {
    // Each golden holds a digest of its inputs, so this also pins every fill, layout and id.
    let run = project.run("verify --frozen --runner cpu --json").expect(0, &[]);
    let stored: serde_json::Value = serde_json::from_str(&project.read("summary.json")).unwrap();
    let is_identical = |verdict: &serde_json::Value| verdict == "exact" || verdict == "close";
    for old in stored["results"].as_array().unwrap() {
        let new = run.result(old["case"].as_str().unwrap());
        // The runner may have gained an op or a dtype since.
        assert!(
            is_identical(&new["verdict"])
                || (old["verdict"] == "unsupported" && new["verdict"] == "unsupported"),
            "{new}"
        );
        assert_eq!((&new["runner"], &new["ops"]), (&old["runner"], &old["ops"]));
    }
    assert_eq!(
        run.json()["results"].as_array().unwrap().len(),
        stored["results"].as_array().unwrap().len()
    );
}
