//! `shrink` and `fuzz`, against the faults that are planted in a small runner.

mod fuzz;
mod shrink;

use crate::{Project, Run, python, repository};

impl Project {
    /// A project whose runner `planted` has these faults.
    pub fn planted(faults: &str) -> Self {
        let project = Self::bare();
        project.write("planted.py", include_str!("search/planted.py"));
        project.plant(faults);
        project
    }

    pub fn plant(&self, faults: &str) {
        let (python, sdk) = (python(), repository().join("sdk/python"));
        let command = format!("exec {python} planted.py {faults}");
        let runner = format!("command = {command:?}\nenv.PYTHONPATH = {sdk:?}");
        self.write("twinsor.toml", format!("[runners.planted]\n{runner}"));
    }

    pub fn on_planted(&self, arguments: &str) -> Run {
        self.run(&format!("{arguments} --runner planted"))
    }

    /// Every file, from the root.
    fn all_files(&self) -> Vec<String> {
        let found = self
            .shell("find . -name .twinsor -prune -o -type f -print | cut -c3- | LC_ALL=C sort")
            .stdout;
        found.lines().map(String::from).collect()
    }

    fn case_file(&self, file: &str) -> toml::Table {
        self.read(file).parse().unwrap()
    }
}

/// The elements of the input `name`, which must be spelled out.
fn elements(case: &toml::Table, name: &str) -> Vec<f64> {
    fn flat(value: &toml::Value) -> Vec<f64> {
        value.as_array().map_or_else(
            || vec![value.as_float().unwrap()],
            |items| items.iter().flat_map(flat).collect(),
        )
    }
    flat(&case["inputs"][name]["values"])
}

/// The one line of `run`, from its op on.
fn only_call(case: &toml::Table) -> &str {
    let run = case["run"].as_str().unwrap();
    assert_eq!(run.lines().count(), 1, "{run}");
    run.split_once(" = ").unwrap().1
}
