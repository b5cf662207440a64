//! Outputs that show random draws. Each element is read back as the draw that it shows, and the
//! draws are then held to their law.

mod law;
mod statistics;

use twinsor_core::element::{Number, bytes_at, count, describe, difference, unravel};
use twinsor_core::golden::{Family, Golden, Part};
use twinsor_core::outcome::{Comparison, Difference, Outcome, Property, Unchecked};
use twinsor_core::program::Role;
use twinsor_core::tolerance::Tolerance;
use twinsor_protocol::Tensor;

use self::law::Distribution;
use self::statistics::Sample;
use super::element::{Reference, Test, value};

/// What one output tells of the draws.
struct Reading {
    /// The output, with the golden's value wherever a draw explains the difference.
    explained: Tensor,
    /// The position of an element, the number of its draw, and the value drawn.
    draws: Vec<(usize, usize, Number)>,
}

/// `plain` compares a tensor with the golden, as if nothing were random.
pub fn against<'a>(
    outcome: &mut Outcome,
    golden: &Golden,
    name: &str,
    current: &Tensor,
    others: impl Fn(&str) -> Option<&'a Tensor>,
    tolerance: &Tolerance,
    plain: impl FnOnce(&mut Outcome, &Tensor) -> Comparison,
) -> Comparison {
    let laws = Distribution::all(golden);
    let Some(own) = read(golden, &laws, name, current, tolerance) else {
        return plain(outcome, current);
    };
    let used = match plain(outcome, &own.explained) {
        Comparison::Different(mut difference) => {
            let hint = "this is random: each element that is counted is right for no draw";
            (difference.hints, difference.property) =
                (vec![hint.into()], Some(Property::NotRandom));
            return Comparison::Different(difference);
        }
        Comparison::Close(used) => used,
        Comparison::Exact => 0.0,
    };
    let fails = |message| {
        Comparison::Different(Box::new(Difference::in_property(name, Property::NotRandom, message)))
    };
    let (mut earlier, mut later) = (Vec::new(), Vec::new());
    let place = golden.record.outputs.iter().position(|other| other == name);
    for (at, other) in golden.record.outputs.iter().enumerate().filter(|(_, own)| *own != name) {
        let reading = others(other).and_then(|found| read(golden, &laws, other, found, tolerance));
        if Some(at) < place { &mut earlier } else { &mut later }
            .extend(reading.map(|own| (other, own)));
    }

    let mut seen: Vec<Option<(&str, Number)>> =
        vec![None; laws.last().map_or(0, |law| law.numbers.end)];
    for (other, reading) in &earlier {
        reading
            .draws
            .iter()
            .for_each(|&(_, number, drawn)| _ = seen[number].get_or_insert((other, drawn)));
    }
    let (mut clashes, mut is_new) = (Vec::new(), false);
    for &(at, number, drawn) in &own.draws {
        is_new |= seen[number].is_none();
        let (first, known) = *seen[number].get_or_insert((name, drawn));
        clashes.extend((difference(known, drawn) != 0.0).then_some((at, first)));
    }
    if let Some(&(at, first)) = clashes.first() {
        let (index, count) = (unravel(at, &current.shape), clashes.len());
        let whom = if first == name {
            "elements that share their draw".into()
        } else {
            format!("`{first}`")
        };
        return fails(format!(
            "shows other draws than {whom} in {count} elements of {}, first at {index:?}",
            describe(current)
        ));
    }

    let shows = |reading: &Reading, law: &Distribution| {
        reading.draws.iter().any(|(_, number, _)| law.numbers.contains(number))
    };
    let mut sample = Sample::default();
    for law in &laws {
        let drawn: Vec<_> =
            seen[law.numbers.clone()].iter().map(|one| one.map(|(_, drawn)| drawn)).collect();
        match law.ranks(&drawn) {
            Ok(ranks) => sample.add(law, ranks, shows(&own, law)),
            Err(impossible) => match own
                .draws
                .iter()
                .find(|(_, number, _)| *number == law.numbers.start + impossible.first)
            {
                Some((at, _, drawn)) => {
                    let (index, drawn) = (unravel(*at, &current.shape), drawn.show(current.dtype));
                    let (count, kind, law) = (impossible.count, describe(current), law.describe());
                    return fails(format!(
                        "has {count} elements of {kind} that {law} cannot give: the first is {drawn}, at {index:?}"
                    ));
                }
                // An earlier output has failed for it.
                None => return Comparison::Close(used),
            },
        }
    }
    if let Some(finding) = is_new.then(|| sample.finding()).flatten() {
        return fails(format!("is not random as it should be: {finding}"));
    }
    for (law, (count, needed)) in laws.iter().zip(sample.sizes()) {
        if count < needed && shows(&own, law) && !later.iter().any(|(_, other)| shows(other, law)) {
            let reason = format!(
                "{} needs about {needed} draws to be tested, so use a larger tensor",
                law.describe()
            );
            let reasons = [(reason, own.draws.len())].into();
            outcome.unchecked.push(Unchecked {
                output: name.into(),
                of: self::count(current),
                reasons,
                is_most: true,
            });
            break;
        }
    }
    Comparison::Close(used)
}

/// `None` if the output shows no draws, or has another form than the golden.
fn read(
    golden: &Golden,
    laws: &[Distribution],
    name: &str,
    current: &Tensor,
    tolerance: &Tolerance,
) -> Option<Reading> {
    let (numbers, own) = (golden.part(name, Part::Draws)?, golden.tensors.get(name)?);
    if (own.dtype, &own.shape) != (current.dtype, &current.shape) {
        return None;
    }
    let test =
        |name: &str| Some(Test::new(Reference::of(golden, name, current, tolerance)?.0, tolerance));
    let sides = test(name).zip(test(&Role::Flipped.of(name)));
    let (mut reading, size) =
        (Reading { explained: current.clone(), draws: Vec::new() }, own.dtype.size());
    for at in 0..count(current) {
        let (number, found) = (value(numbers, at), Number::at(current, at));
        let law = laws.iter().find(|law| number >= 0.0 && law.numbers.contains(&(number as usize)));
        let (Some(law), number) = (law, number as usize) else { continue };
        let drawn = match &sides {
            Some((same, flipped)) if law.law.family == Family::Bernoulli => {
                let passes = |test: &Test, value| test.distance(at, value).passes();
                let (is_same, is_flipped) = (passes(same, found), passes(flipped, found));
                // Which draws count must not depend on how they fall.
                let is_telling = !passes(same, Number::at(flipped.reference.golden, at))
                    && !passes(flipped, Number::at(own, at));
                let drawn = law.golden_side(number) != is_flipped;
                reading.draws.extend((is_telling && is_same != is_flipped).then_some((
                    at,
                    number,
                    Number::Int(drawn.into()),
                )));
                if is_same || !is_flipped {
                    continue;
                }
                None
            }
            _ => Some(found),
        };
        reading.draws.extend(drawn.map(|drawn| (at, number, drawn)));
        reading.explained.data[at * size..][..size].copy_from_slice(bytes_at(own, at));
    }
    Some(reading)
}
