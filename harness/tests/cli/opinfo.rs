//! `twinsor import opinfo`. OpInfo takes seconds to load, so each test checks much.

use std::collections::BTreeSet;
use std::fs;

use crate::{Project, repository};

fn ids(project: &Project, selection: &str) -> Vec<String> {
    project
        .run(&format!("list {selection}"))
        .expect(0, &[])
        .stdout
        .lines()
        .map(Into::into)
        .collect()
}

#[test]
fn samples_become_cases_that_run_only_on_request() {
    let project = Project::with(&["right"]);
    let ops = "--op F.softmax --op softsign --op T --op t --op linalg.eigh --op fft.hfft2 \
               --op bernoulli --op empty_like --op linalg.eig --op embedding";
    project.run(&format!("import opinfo {ops}")).expect(
        0,
        &["with gradients", "draws random numbers", "uninitialised", "PyTorch leaves open"],
    );
    let file = |name: &str| project.read(&format!("imported/opinfo/{name}.toml"));
    // A composite op stays whole, and a number takes the overload for Scalars.
    assert!(file("softmax").contains("run = \"y = softmax(x, dim=0)\"\ngrad = [\"x\"]\n"));
    assert!(file("nn.functional.softsign").contains("add.Scalar(abs, other=1)"));
    assert!(file("Tensor.T").contains("numpy_T(x)") && file("t").contains("y = t(x)"));
    // Over three axes, its result depends on a lazy conjugate.
    assert!(file("fft.hfft2").contains("dim=[-3, -2, -1]"));
    assert!(file("linalg.eigh").contains("outputs = [\"linalg_eigh[0]\", \"y\"]"));
    for name in ["bernoulli", "empty_like", "linalg.eig"] {
        assert!(!project.path(&format!("imported/opinfo/{name}.toml")).exists());
    }
    let status = project.shell("git init -q && git status --porcelain --untracked-files=all");
    assert!(!status.expect(0, &["cases/a.toml"]).stdout.contains("imported"));

    assert_eq!(ids(&project, ""), ["a/right"]);
    let imported = ids(&project, "imported");
    assert_eq!(ids(&project, "cases imported")[1..], imported);
    assert_eq!(ids(&project, "opinfo"), imported);
    assert_eq!(ids(&project, "cases imported --tag opinfo"), imported);
    assert_eq!(ids(&project, "imported/opinfo/t.toml"), ids(&project, "opinfo/t/"));
    assert_eq!(ids(&project, "opinfo/softmax/1"), ["opinfo/softmax/1"]);
    project.run("list cases imported --tag opinf").expect(2, &["did you mean `opinfo`?"]);

    let run = project.run("verify opinfo --runner pytorch -j 1").expect(0, &[]);
    assert!(run.last_line().starts_with(&format!("{0}/{0} identical", imported.len())));
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);

    // A run of all of cases/ leaves their goldens and their expectations alone.
    let listed = "[[unsupported]]\nreason = \"none\"\nid = \"opinfo\"\nop = \"t\"\n\n\
                  [[unsupported]]\nreason = \"not imported here\"\nid = \"models/bert\"\n";
    project.write("oracle/expected/scripted.toml", listed);
    project.shell("twinsor verify && twinsor expect --runner scripted").expect(0, &[]);
    assert!(project.path("oracle/golden/opinfo/softmax/1.safetensors").exists());
    assert_eq!(project.read("oracle/expected/scripted.toml"), listed);

    // A second import restores what is missing, bit for bit, and keeps all that is the user's.
    let (softmax, t) = (file("softmax"), file("t"));
    let data = || fs::read_dir(project.path("imported/opinfo/data")).unwrap().count();
    let (edited, mine) = (file("fft.hfft2") + "# mine\n", crate::DOUBLE);
    project.write("imported/opinfo/fft.hfft2.toml", &edited);
    project.write("imported/opinfo/copy.toml", &t);
    project.write("imported/opinfo/relu.toml", mine);
    project.write("imported/opinfo/data/mine.safetensors", "mine");
    fs::remove_file(project.path("imported/opinfo/softmax.toml")).unwrap();
    let inputs = data();
    project
        .run("import opinfo --op softmax --op fft.hfft2 --op nn.functional.relu")
        .expect(0, &["fft.hfft2.toml is left as it is"]);
    assert_eq!(["softmax", "t", "copy"].map(file), [softmax, t.clone(), t]);
    assert_eq!(["fft.hfft2", "relu"].map(file), [&edited, mine]);
    assert!(data() >= inputs && project.read("imported/opinfo/data/mine.safetensors") == "mine");
    assert!(ids(&project, "imported").len() > imported.len());
}

#[test]
fn a_missing_package_or_a_wrong_name_is_explained() {
    let project = Project::new();
    project.run("import opinfo --op sofmax").expect(2, &["`sofmax`", "did you mean `softmax`?"]);
    project.write("hidden/expecttest.py", "raise ModuleNotFoundError(name='expecttest')");
    let run = project.shell("PYTHONPATH=hidden twinsor import opinfo");
    assert!(!run.expect(2, &["pip install expecttest"]).stderr.contains("Traceback"));
    assert!(!project.path("imported").exists());
}

/// An op that the library has and that is listed all the same could be lost unnoticed.
#[test]
fn the_library_is_excused_only_from_ops_that_it_lacks() {
    let suite = Project::bare().shell(&format!("cd {:?} && twinsor list --json", repository()));
    let suite = suite.expect(0, &[]).json();
    // The library declines these as a whole.
    let is_complex =
        |id: &str| ["linalg/fft", "dtypes/complex"].iter().any(|own| id.starts_with(own));
    let has: BTreeSet<_> = (suite.as_array().unwrap().iter())
        .filter(|case| !is_complex(case["case"].as_str().unwrap()))
        .flat_map(|case| case["ops"].as_array().unwrap())
        .map(|op| op.as_str().unwrap())
        .collect();
    let path = repository().join("oracle/expected/shared/tensor-library.toml");
    let file: toml::Table = fs::read_to_string(&path).unwrap().parse().unwrap();
    let entries = file["unsupported"].as_array().unwrap().iter();
    let listed = entries.filter_map(|entry| entry.get("op")?.as_array()).flatten();
    let listed: BTreeSet<_> = listed.map(|op| op.as_str().unwrap()).collect();
    assert!(listed.contains("linalg_svd"));
    let both: Vec<_> = listed.intersection(&has).collect();
    assert!(both.is_empty(), "take {both:?} out of {}", path.display());
}

#[test]
fn an_imported_folder_does_not_hide_the_ids_of_a_case_file_of_its_name() {
    let (project, case) = (Project::bare(), "run = 'y = exp(x)'\ninputs.x.shape = [2]");
    project.write("twinsor.toml", "");
    project.write("cases/models.toml", format!("[[case]]\nname = 'own'\n{case}"));
    project.write("imported/models/other.toml", case);
    assert_eq!(ids(&project, "models/own"), ["models/own"]);
    assert_eq!(ids(&project, "models/oth"), ["models/other"]);
}
