//! A failure that is known, or that a baseline holds, may not get worse.

use serde_json::{Value, json};

use super::FILE;
use crate::Project;

const Y: [f64; 4] = [2.0, 4.0, 6.0, 8.0];
const Z: [f64; 4] = [-2.0, -4.0, -6.0, -8.0];

/// With the case `two`, whose outputs are `Y` and `Z`, beside one that passes.
fn two_outputs() -> Project {
    let project = Project::with(&["right"]);
    let case = "run = ['y = mul(x, 2)', 'z = neg(y)']\ninputs.x.values = [1.0, 2.0, 3.0, 4.0]";
    project.write("cases/two.toml", case);
    project
}

/// A list is the elements of a vector, a number the length of one, and `null` omits the output.
fn answer(project: &Project, [y, z]: &[Value; 2]) {
    let tensor = |values: &Value| match values.as_u64() {
        Some(length) => json!(["f32", [length], vec![0; length as usize]]),
        None => json!(["f32", [4], values]),
    };
    let outputs = [("y", y), ("z", z)].into_iter().filter(|(_, values)| !values.is_null());
    let outputs: Value = outputs.map(|(name, values)| (name, tensor(values))).collect();
    project.write("answers.json", json!({ "two": outputs }).to_string());
}

#[test]
fn each_way_of_getting_worse_fails_again() {
    let y = |values: Value| [values, json!(Z)];
    let nan = || y(json!([2, 4, 6, "nan"]));
    let both = || y(json!([2, 4, 6.5, "nan"]));
    let changes = [
        (y(json!([2, 4, 6, 9])), y(json!([2, 4, 7, 9])), Some("has 2 wrong elements")),
        (y(json!([2, 4, 6, 9])), y(json!([2, 4, 6, 10])), Some("off by 2, and the bound is 1.5")),
        (y(json!([2, 4, 6, 9])), nan(), Some("1 error with a NaN or an infinity")),
        (y(json!([2, 4, 7, 9])), y(json!([2, 4, 6, 9.125])), None),
        (nan(), y(json!([12345, 12345, 12345, 12345])), Some("has 4 wrong elements")),
        (nan(), y(json!([2, 4, 6, 12345])), Some("off by 12337")),
        (nan(), y(json!([2, 4, 6, 8.5])), None),
        (nan(), y(json!(5)), Some("`y` has the wrong shape")),
        (nan(), [json!(Y), json!([-2, -4, -6, "nan"])], Some("`z` has 1 wrong element")),
        (nan(), [json!([2, 4, 6, "nan"]), Value::Null], Some("`z` is omitted")),
        (both(), y(json!([2, 4, 600, "nan"])), Some("off by 594")),
        (both(), y(json!([2, 4, "inf", "nan"])), Some("2 errors with a NaN")),
        (y(json!(5)), [json!(5), json!([0, 0, 0, 0])], Some("`z` has 4 wrong elements")),
        (
            [json!([2, 4, 6, 800]), json!([-2, -4, -6, -9])],
            [json!([2, 4, 6, 800]), json!([-2, -4, -6, -99])],
            Some("`z` is off by 91"),
        ),
    ];
    let project = two_outputs();
    for (before, now, excess) in changes {
        answer(&project, &before);
        project.run("verify -j1 --reports old").expect(1, &[]);
        let held = "verify -j1 --baseline old --regressions-only";
        project.run(held).expect(0, &[]);
        answer(&project, &now);
        assert_eq!(project.run(held).code, i32::from(excess.is_some()), "{before:?} to {now:?}");

        answer(&project, &before);
        project.run("expect -j1 --runner scripted --reason bug").expect(0, &[]);
        project.run("verify -j1").expect(0, &["1 known"]);
        answer(&project, &now);
        project.run("verify -j1").expect(excess.is_some().into(), excess.as_slice());
        std::fs::remove_file(project.path(FILE)).unwrap();
    }
}

#[test]
fn a_rejection_and_wrong_values_do_not_stand_for_each_other() {
    let project = Project::with(&["right", "one"]);
    let run = |how: &str, line: &str| project.shell(&format!("BEHAVE={how} twinsor {line}"));
    for (before, now) in [("wrong", "rejected"), ("rejected", "wrong"), ("wrong", "crash")] {
        project.write(FILE, "");
        run(before, "verify a/one --reports old").expect(1, &[]);
        let held = "verify a/one --baseline old --regressions-only";
        run(now, held).expect(1, &["1 regression"]);
        run(before, "expect --runner scripted --reason bug a/one").expect(0, &[]);
        run(before, "verify a/one --json").has("a/one", "known", "");
        run(now, "verify a/one").expect(1, &["worse than known"]);
    }
}

#[test]
fn an_entry_with_no_bounds_allows_one_wrong_element_until_expect_gives_it_some() {
    let project = two_outputs();
    let typed = "# Ticket 7.\n[[known]]\nreason = 'the tail' # or so\nop = 'neg'\n\n# The end.\n";
    project.write(FILE, typed);
    answer(&project, &[json!(Y), json!([-2, -4, -6, "nan"])]);
    project.run("verify").expect(0, &["1 known"]);
    for z in [json!([12345, 12345, 12345, 12345]), json!(5), json!([-2, -4, 0, "nan"])] {
        answer(&project, &[json!(Y), z]);
        project.run("verify").expect(1, &["an entry with no bounds", "`twinsor expect` gives it"]);
    }
    project.run("expect --runner scripted").expect(0, &["added: 0", "given bounds: 1"]);
    let bounds = "'neg'\noutputs.z = { max_bad = 2, max_not_finite = 1, max_error = 1e1 }\n";
    assert_eq!(project.read(FILE), typed.replace("'neg'\n", bounds));
    project.run("verify").expect(0, &["1 known"]);

    // Only a reason widens them.
    answer(&project, &[json!(Y), json!([-2, 0, 0, "nan"])]);
    project.run("expect --runner scripted").expect(1, &["given bounds: 0", "not listed"]);
    project.write(FILE, "[[known]]\nreason = 'a'\nid = 'two'\noutputs.'*' = { max_bda = 1 }");
    project.run("verify").expect(2, &["did you mean `max_bad`?"]);
}

#[test]
fn a_baseline_of_the_first_release_holds_a_nan_to_its_count() {
    let project = two_outputs();
    let held = "verify --baseline old.json --regressions-only";
    for y in [json!([2, 4, 6, "nan"]), json!([2, 4, 0, "nan"])] {
        answer(&project, &[y, json!(Z)]);
        let mut old = project.run("verify --json").json();
        let difference = old["results"][1]["differences"][0].as_object_mut().unwrap();
        difference.remove("errors").unwrap();
        project.write("old.json", old.to_string());
        project.run(held).expect(0, &[]);
        answer(&project, &[json!([2, 1e30, 1e30, 1e30]), json!(Z)]);
        project.run(held).expect(1, &["1 regression"]);
    }
}

#[test]
fn a_baseline_sees_growth_that_a_wide_entry_allows() {
    let project = two_outputs();
    project.write(FILE, "[[known]]\nreason = 'a'\nid = 'two'\nmax_error = 100");
    answer(&project, &[json!([2, 4, 6, 0]), json!(Z)]);
    project.run("verify --reports old").expect(0, &[]);
    project.run("verify --baseline old").expect(0, &["no change"]);
    answer(&project, &[json!([0, 0, 0, 0]), json!(Z)]);
    project.run("verify --baseline old").expect(1, &["two on scripted is known, was known"]);
}

#[test]
fn one_cases_bounds_do_not_widen_anothers() {
    let project = two_outputs();
    project.write("cases/wrong.toml", crate::DOUBLE);
    answer(&project, &[json!([0, 0, 0, 1000]), json!(Z)]);
    project.run("expect --runner scripted --reason bug").expect(0, &["added: 2"]);
    project.shell("ERROR=2 twinsor verify").expect(1, &["1 different, 1 known"]);
}
