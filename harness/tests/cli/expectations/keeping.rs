//! `expect` takes out only what a run has shown to be untrue.

use super::FILE;
use crate::Project;

#[test]
fn an_entry_stays_for_cases_that_were_not_compared() {
    let project = Project::with(&["right", "unsupported", "crash"]);
    let typed = "\
# Ticket 1.
[[known]]
reason = 'declined today'
id = 'a/unsupported'

[[known]]
reason = 'not run'
id = ['opinfo/mul/0', 'external/b']

[[partial]]
reason = 'declined or broken today'
id = ['a/unsupported', 'a/crash']

[[unsupported]]
reason = 'broken today, or not run'
id = ['a/crash', 'a/elsewhere']
";
    project.write(FILE, typed);
    for selection in ["", "a/right a/unsupported a/crash"] {
        project.run(&format!("expect --runner scripted {selection}")).expect(1, &["removed: 0"]);
        assert!(project.read(FILE).starts_with(typed), "{}", project.read(FILE));
    }
    project.write(FILE, typed);
    let run = project.shell("BEHAVE=unsupported twinsor expect --runner scripted");
    run.expect(2, &["nothing was compared on scripted"]);
    assert_eq!(project.read(FILE), typed);
}

#[test]
fn narrowing_and_removing_keep_the_other_cases_and_the_comments() {
    let project = Project::with(&["right", "other", "unsupported"]);
    let typed = "\
# What this runner gets wrong.

# Goes with its entry.
[[known]]
reason = 'mended'
id = 'a/other'

[[known]]
reason = 'partly mended'
id = [
    'opinfo/mul/0', # Seen in May.
    'a/*',
] # Ticket 2.

[[unsupported]]
reason = 'declined'
op = 'mul'
";
    project.write(FILE, typed);
    project.run("expect --runner scripted").expect(0, &["narrowed: 1, removed: 1"]);
    let wanted = "\
# What this runner gets wrong.

[[known]]
reason = 'partly mended'
# Seen in May.
id = [\"opinfo/mul/0\", \"a/unsupported\"] # Ticket 2.

[[unsupported]]
reason = 'declined'
op = 'mul'
";
    assert_eq!(project.read(FILE), wanted);
    project.run("verify").expect(0, &["2/2 identical"]);
}
