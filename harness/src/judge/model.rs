//! Where in a model a runner first goes wrong.

use super::{Difference, NAMED, Outcome};
use crate::run::{Alone, Answer, Program};
use crate::text::counted;

/// Puts the differences in the order of the steps, and says which layer has the first.
pub fn locate(program: &Program, answer: &Answer, outcome: &mut Outcome) {
    let is_twin = |one: &Difference| Alone::original(&one.output).is_some();
    // Within a step, what was found on its own comes first, as it is the more exact account.
    let number = |one: &Difference| one.step.as_ref().map_or(usize::MAX, |step| step.number);
    outcome.differences.sort_by_key(|one| (number(one), !is_twin(one)));
    let place = |one: &Difference| {
        let step = one.step.as_ref()?;
        let call = format!("step {} of {}, {}", step.number, program.steps.len(), step.op);
        Some(match &step.layer {
            Some(layer) => format!("layer `{layer}` ({call})"),
            None if program.layers.is_empty() => call,
            None => format!("the model's own forward ({call})"),
        })
    };
    let Some(first) = outcome.differences.first().and_then(place) else { return };
    let mut lines = vec![format!("first diverges in {first}")];

    let is_answered = |alone: &&Alone| alone.outputs.iter().all(|n| answer.outputs.contains_key(n));
    if let Some(alone) = program.alone.as_ref().filter(is_answered) {
        let has_twin = |one: &Difference| {
            alone.outputs.iter().any(|name| Alone::original(name) == Some(&one.output))
        };
        let own = outcome.differences.iter().filter(|one| !has_twin(one));
        let own: indexmap::IndexSet<_> = own.filter_map(place).collect();
        let named: Vec<_> = own.iter().take(NAMED).map(String::as_str).collect();
        lines.push(match own.len() {
            0 => "hint: each step is right on the golden's inputs, so look at what one leaves for \
                  the next: strides, or a buffer that is used again"
                .into(),
            1 if own.contains(&first) => {
                "on the golden's inputs, this step is wrong and every other is right".into()
            }
            count => format!(
                "wrong on the golden's inputs, {}: {}{}",
                counted(count, "step"),
                named.join("; "),
                if count > NAMED { "; ..." } else { "" }
            ),
        });
        match outcome.differences.iter().find(|one| !is_twin(one)) {
            None => lines.push("the whole run stays within its wider budgets".into()),
            Some(one) => lines.extend(
                (place(one).filter(|at| *at != first))
                    .map(|at| format!("the whole run first leaves its wider budgets in {at}")),
            ),
        }
    }
    outcome.message = format!("{}\n{}", lines.join("\n"), outcome.message).trim_end().into();
}
