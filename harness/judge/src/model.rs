//! Where in a model a runner first goes wrong.

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::IndexSet;
use twinsor_core::answer::Answer;
use twinsor_core::case::operands;
use twinsor_core::outcome::{Difference, NAMED, Outcome};
use twinsor_core::program::{Program, Role, Twins};
use twinsor_core::text::counted;
use twinsor_protocol::Step;

/// What the comparisons say of each step.
struct Evidence<'a> {
    program: &'a Program,
    /// For each result, of the run or of a twin, its step and that step's place in the run.
    makers: HashMap<&'a str, (usize, &'a Step)>,
    compared: HashSet<&'a str>,
    wrong: HashSet<&'a str>,
    /// Those of which most would have passed as anything.
    loose: HashSet<&'a str>,
}

impl<'a> Evidence<'a> {
    fn new(program: &'a Program, answer: &Answer, outcome: &'a Outcome) -> Self {
        let mut makers = HashMap::new();
        for (at, step) in program.steps.iter().enumerate() {
            makers.extend(step.results.iter().map(|name| (name.as_str(), (at, step))));
        }
        for twin in program.twins().into_iter().flat_map(|twins| &twins.steps) {
            for name in &twin.results {
                let at = Role::Alone.base(name).and_then(|own| Some(makers.get(own)?.0));
                makers.extend(at.map(|at| (name.as_str(), (at, twin))));
            }
        }
        let compared = program.compared().filter(|name| answer.outputs.contains_key(*name));
        let loose = outcome.unchecked.iter().filter(|one| 2 * one.count() > one.of);
        let loose = loose.map(|one| one.output.as_str()).collect();
        let wrong = outcome.differences.iter().map(|one| one.output.as_str()).collect();
        Self { program, makers, compared: compared.map(String::as_str).collect(), wrong, loose }
    }

    /// The steps that may have made `output` wrong: its own, and those before it whose results
    /// nothing shows. Also whether it is made from a result that is wrong already.
    fn suspects(&self, output: &'a str) -> (BTreeSet<usize>, bool) {
        let mut steps = BTreeSet::from_iter(self.program.step_of(output));
        let (mut pending, mut seen, mut is_inherited) = (vec![output], HashSet::new(), false);
        while let Some(name) = pending.pop() {
            let Some((at, step)) = self.makers.get(name) else { continue };
            steps.insert(*at);
            for operand in operands(step).into_iter().filter(|own| seen.insert(*own)) {
                is_inherited |= self.wrong.contains(operand);
                pending.extend((!self.compared.contains(operand)).then_some(operand));
            }
        }
        (steps, is_inherited)
    }

    fn place(&self, steps: &BTreeSet<usize>) -> String {
        let one = |at: &usize| place(self.program, *at);
        let more = (steps.len() > NAMED).then(|| "a later one".into());
        Vec::from_iter(steps.iter().take(NAMED).map(one).chain(more)).join(", or ")
    }

    /// What each step does on the golden's inputs, given those that `first` diverge.
    fn alone(&self, twins: &'a Twins, first: &BTreeSet<usize>) -> String {
        let twinned: HashSet<_> =
            twins.outputs.iter().filter_map(|own| Role::Alone.base(own)).collect();
        let own = self.program.compared().map(String::as_str);
        let own = own.filter(|name| self.compared.contains(name) && !twinned.contains(name));
        let (mut blamed, mut judged) = (Vec::new(), HashSet::new());
        for name in own.filter(|name| self.makers.contains_key(name)) {
            match (self.suspects(name), self.wrong.contains(name)) {
                ((_, true), _) => {}
                ((steps, false), true) => blamed.push(steps),
                _ if self.loose.contains(name) => {}
                // Only its own step is cleared, which may hide what an earlier one gets wrong.
                _ => judged.extend([self.makers[name].0]),
            }
        }
        blamed.sort();
        judged.extend(blamed.iter().flatten());
        let rest = self.program.steps.len() - judged.len();
        let places: IndexSet<_> = blamed.iter().map(|steps| self.place(steps)).collect();
        let named: Vec<_> = places.iter().take(NAMED).map(String::as_str).collect();
        let found = match (places.len(), rest) {
            (0, 0) => {
                "hint: each step is right on the golden's inputs, so look at what one leaves \
                 for the next: strides, or a buffer that is used again"
                    .into()
            }
            (0, _) => "no step is found wrong on the golden's inputs".into(),
            (1, 0) if first.len() == 1 && blamed[0] == *first => {
                "on the golden's inputs, this step is wrong and every other is right".into()
            }
            (count, _) => format!(
                "wrong on the golden's inputs, in {}: {}{}",
                counted(count, "place"),
                named.join("; "),
                if count > NAMED { "; ..." } else { "" }
            ),
        };
        match rest {
            0 => found,
            _ => format!("{found}\n{} could not be judged alone", counted(rest, "step")),
        }
    }
}

/// The budgets of a deep model's whole run outgrow its values, soonest in half precision. A result
/// is checked all the same if its step is judged alone, as the case asks.
pub fn rely_on_twins(program: &Program, outcome: &mut Outcome) {
    let Some(twins) = program.twins().filter(|twins| !twins.are_optional) else { return };
    let twinned: HashSet<_> =
        twins.outputs.iter().filter_map(|own| Role::Alone.base(own)).collect();
    // What is unchecked in a twin stays listed under the twin's own name.
    let whole = outcome.unchecked.extract_if(.., |one| twinned.contains(one.output.as_str()));
    let loose: Vec<_> = whole.filter(|one| one.is_most).collect();
    if let Some(first) = loose.first().and_then(|one| program.step_of(&one.output)) {
        outcome.warnings.push(format!(
            "the whole run's budgets outgrow the values of {}, first in {}; those are checked \
             by their steps alone",
            counted(loose.len(), "result"),
            place(program, first),
        ));
    }
}

fn place(program: &Program, at: usize) -> String {
    let call = format!("step {} of {}, {}", at + 1, program.steps.len(), program.steps[at].op);
    match program.layers().get(at).map(String::as_str) {
        None => call,
        Some("") => format!("the model's own forward ({call})"),
        Some(layer) => format!("layer `{layer}` ({call})"),
    }
}

/// Of the steps that the case has not asked to take alone, keeps those that show something new.
pub fn without_repeats(mut outcome: Outcome) -> Outcome {
    let wrong: HashSet<_> = outcome.differences.iter().map(|one| one.output.clone()).collect();
    outcome.differences.retain_mut(|one| {
        let Some(base) = Role::Alone.base(&one.output) else { return true };
        one.hints.push(format!("this is `{base}`, computed from the golden's earlier results"));
        !wrong.contains(base)
    });
    outcome
}

/// Puts the differences in the order of the steps, and says which layer has the first.
pub fn locate(program: &Program, answer: &Answer, mut outcome: Outcome) -> Outcome {
    let is_twin = |one: &Difference| Role::Alone.is(&one.output);
    // Within a step, what was found on its own comes first, as it is the more exact account.
    let number = |one: &Difference| one.step.as_ref().map_or(usize::MAX, |step| step.number);
    outcome.differences.sort_by_key(|one| (number(one), !is_twin(one)));
    let evidence = Evidence::new(program, answer, &outcome);
    let Some(first) = outcome.differences.first().filter(|one| one.step.is_some()) else {
        return outcome;
    };
    let first = evidence.suspects(&first.output).0;
    let mut lines = vec![format!("first diverges in {}", evidence.place(&first))];
    if first.len() > 1 {
        lines.push("hint: to tell these apart, give each result a name and compare it".into());
    }
    if let Some(twins) = program.twins() {
        lines.push(evidence.alone(twins, &first));
        let whole = outcome.differences.iter().find(|one| !is_twin(one));
        match whole.map(|one| evidence.suspects(&one.output).0) {
            None => lines.push("the whole run stays within its wider budgets".into()),
            Some(steps) if steps.is_empty() || steps.last() == first.last() => {}
            Some(steps) => lines.push(format!(
                "the whole run first leaves its wider budgets in {}",
                evidence.place(&steps)
            )),
        }
    }
    outcome.message = format!("{}\n{}", lines.join("\n"), outcome.message).trim_end().into();
    outcome
}
