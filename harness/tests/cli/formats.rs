//! What users stored with a release opens in every later one. The folders in `stored/` were
//! written by the release with that format, and are never changed or made again.

use crate::{Project, repository};

#[test]
fn a_project_of_format_1_still_verifies() {
    let project = Project::bare();
    project
        .shell(&format!("cp -r '{}'/. .", repository().join("harness/tests/stored/1").display()))
        .expect(0, &[]);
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
