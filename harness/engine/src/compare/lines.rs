//! Compares text line by line. Numbers are compared as numbers, and spacing is not compared.
//!
//! Tokens take many times the room of their text, so none is kept: each pass reads the text anew.

use twinsor_core::outcome::{Outcome, Verdict};

use super::diff::{are_same, differences, in_step};
use super::series::Series;
use super::tensors::FILE;
use super::tokens::{Lines, numbers};
use super::{AdapterSettings, Compared, FileResult, Side, csv, ellipsis, json, text};

pub(super) fn compare(mut sides: [Side; 2], settings: &AdapterSettings) -> Compared {
    let [golden, current] = sides.each_mut().map(|side| {
        twinsor_table::decode(&std::mem::take(&mut side.bytes))
            .map_err(|cause| side.unreadable(cause))
    });
    let texts = [golden?, current?];
    let is_rewrapped = settings.adapter == "text" && text::is_rewrapped(&texts);
    let parse = match settings.adapter {
        "csv" => csv::lines,
        "json" => json::lines,
        _ if is_rewrapped => text::unwrapped,
        _ => text::lines,
    };
    let read = |at: usize| -> Lines {
        let side = &sides[at];
        Box::new(parse(&texts[at]).map(|line| line.map_err(|cause| side.unreadable(cause))))
    };
    let test @ (tolerance, is_scaled) = &settings.without_budget(None);
    // Most files match without what their series allow, which takes two more passes.
    let is_settled = match texts[0] == texts[1] {
        true => read(0).all(|line| line.is_ok()),
        false => in_step([0, 1].map(read)).all(|pair| pair.is_ok_and(|own| are_same(&own, test))),
    };
    let mut found = None;
    if !is_settled {
        let (golden, current) = (Series::measure(read(0))?, Series::digits_only(read(1))?);
        found = differences([golden.apply(read(0)), current.apply(read(1))], test)?;
    }
    let gap = || {
        let message = format!(
            "{} leaves elements out with `...`, so they are not compared\n\
             save the array with np.save, or print all of it",
            ellipsis::find(&texts[0], read(0))?.place()
        );
        Some(Outcome::new(Verdict::Inconclusive, message))
    };
    let mut outcome = found.or_else(gap).unwrap_or_default();
    outcome.judged_by(tolerance);
    let order = "the lines wrap differently, so the numbers are compared in their order";
    outcome.warnings.extend(is_rewrapped.then(|| order.into()));
    if !is_scaled {
        let (mut hidden, mut all) = (0, 0);
        for line in read(0) {
            for number in numbers(&mut line?.tokens) {
                (hidden, all) = (hidden + usize::from(number.hides_zero(tolerance)), all + 1);
            }
        }
        outcome.unchecked.extend(twinsor_judge::near_zero(FILE, hidden, all));
    }
    let is_empty = read(0).next().is_none();
    Ok(FileResult { is_empty, ..outcome.into() })
}
