//! Whether ranks are uniform and independent.
//!
//! Each test but one counts independent events, and takes Chernoff's bound on the chance of such a
//! count, which holds at every size and for unequal probabilities. The union bound joins the tests.

use std::collections::HashMap;
use std::ops::Range;

use twinsor_core::case::Random;
use twinsor_core::golden::Family;

use super::law::{Distribution, Rank};

/// At most this share of sound outputs fails: half by the counts, and half by a repeat.
pub const FALSE_ALARMS: f64 = 1e-9;

/// Enough evidence for any likely number of tests, in nats. It tells how many draws are too few.
const ENOUGH: f64 = 30.0;

/// Repeats are sought among ranks that are cut to this many levels.
const LEVELS: f64 = 256.0;

#[derive(Clone, Copy)]
struct Draw {
    /// The ranks that its value stands for.
    cell: Rank,
    /// Where its own uniform number lies. That of a discrete value is drawn here.
    place: Rank,
    split: f64,
}

struct Group {
    name: String,
    is_mask: bool,
    slack: f64,
    shape: Vec<usize>,
    numbers: Range<usize>,
    /// Whether the output that is being judged shows it.
    is_judged: bool,
}

/// The draws of all laws in turn, where an output shows them.
#[derive(Default)]
pub struct Sample {
    draws: Vec<Option<Draw>>,
    groups: Vec<Group>,
}

/// How often something has happened: surely, possibly, and as expected.
#[derive(Clone, Copy, Default)]
struct Tally {
    trials: usize,
    least: usize,
    most: usize,
    expected: f64,
}

impl Tally {
    /// One trial: whether each of the draws lies below its threshold.
    fn add(&mut self, draws: &[(&Draw, f64)]) {
        self.trials += 1;
        self.least += usize::from(draws.iter().all(|(draw, limit)| draw.place.high < *limit));
        self.most += usize::from(draws.iter().all(|(draw, limit)| draw.place.low < *limit));
        self.expected += draws.iter().map(|(_, limit)| limit).product::<f64>();
    }

    fn nearest(&self) -> f64 {
        self.expected.clamp(self.least as f64, self.most as f64)
    }

    /// Minus the logarithm of the bound on its chance.
    fn evidence(&self) -> f64 {
        let term = |found: f64, expected: f64| {
            if found > 0.0 { found * (found / expected).ln() } else { 0.0 }
        };
        let (all, found) = (self.trials as f64, self.nearest());
        term(found, self.expected) + term(all - found, all - self.expected)
    }
}

/// The strongest evidence so far, and how many tests it was chosen from.
#[derive(Default)]
struct Worst {
    evidence: f64,
    message: String,
    tests: usize,
}

impl Worst {
    fn add(&mut self, tally: Tally, subject: impl FnOnce() -> String, event: &str) {
        self.tests += 1;
        if tally.evidence() > self.evidence {
            let (found, all, expected) = (tally.nearest(), tally.trials, tally.expected);
            self.evidence = tally.evidence();
            self.message = format!(
                "{found} of {all} {} {event}, where about {expected:.0} should be",
                subject()
            );
        }
    }

    fn is_beyond_chance(&self, tests: usize) -> bool {
        // Each test has two sides.
        self.evidence > (4.0 * tests.max(1) as f64 / FALSE_ALARMS).ln()
    }
}

impl Sample {
    pub fn add(&mut self, law: &Distribution, ranks: Vec<Option<Rank>>, is_judged: bool) {
        let (mut random, slack) =
            (Random::new("ranks", law.numbers.start as u64, ""), law.law.slack);
        let widened = |low: f64, high: f64| Rank { low: low - slack, high: high + slack };
        for (at, rank) in ranks.into_iter().enumerate() {
            let share = random.unit();
            self.draws.push(rank.map(|Rank { low, high }| {
                let point = low + share * (high - low);
                let place =
                    if law.is_discrete() { widened(point, point) } else { widened(low, high) };
                Draw { cell: widened(low, high), place, split: law.split(at) }
            }));
        }
        let (name, shape, numbers) = (law.describe(), law.law.shape.clone(), law.numbers.clone());
        let is_mask = law.law.family == Family::Bernoulli;
        self.groups.push(Group { name, is_mask, slack, shape, numbers, is_judged });
    }

    fn of(&self, group: &Group) -> impl Iterator<Item = (usize, &Draw)> {
        let draws = self.draws[group.numbers.clone()].iter().enumerate();
        draws.filter_map(|(at, draw)| Some((at, draw.as_ref()?)))
    }

    /// For each law, how many draws there are, and how many it takes to reject all of them being low
    /// or all being high.
    pub fn sizes(&self) -> impl Iterator<Item = (usize, usize)> {
        self.groups.iter().map(|group| {
            let (count, sum) = self
                .of(group)
                .fold((0, 0.0), |(count, sum), (_, draw)| (count + 1, sum + draw.split));
            let low = if count > 0 { sum / count as f64 } else { 0.5 };
            let likelier = (low.max(1.0 - low) + group.slack).min(1.0 - 1e-9);
            (count, (ENOUGH / -likelier.ln()).ceil() as usize)
        })
    }

    /// What is wrong, if that is beyond chance. A wrong law upsets the later tests, so it goes first.
    pub fn finding(&self) -> Option<String> {
        let [mut laws, mut slices, mut pairs] = <[Worst; 3]>::default();
        for group in self.groups.iter().filter(|group| group.is_judged) {
            self.test_law(group, &mut laws);
            self.test_slices(group, &mut slices);
        }
        self.test_pairs(&mut pairs);
        let tests = laws.tests + slices.tests + pairs.tests;
        let [law, slice, pair] = [laws, slices, pairs]
            .map(|worst| worst.is_beyond_chance(tests).then_some(worst.message));
        law.or_else(|| self.repeat()).or(slice).or(pair)
    }

    /// The distribution function, at every sixteenth and far into both tails.
    fn test_law(&self, group: &Group, worst: &mut Worst) {
        let subject = || format!("draws of {}", group.name);
        let mut split = Tally::default();
        self.of(group).for_each(|(_, draw)| split.add(&[(draw, draw.split)]));
        worst.add(split, subject, group.low_event());
        // For a mask, that count says it more plainly than any that follows.
        if group.is_mask && worst.is_beyond_chance(1 << 20) {
            return;
        }
        let tails = (5..=split.trials.max(1).ilog2() as i32 + 2).map(|power| 0.5f64.powi(power));
        let shares =
            (1..16).map(|at| f64::from(at) / 16.0).chain(tails.flat_map(|tail| [tail, 1.0 - tail]));
        for share in shares {
            let mut tally = Tally::default();
            self.of(group).for_each(|(_, draw)| tally.add(&[(draw, share)]));
            worst.add(tally, subject, &format!("are in its lowest {}%", (share * 100.0) as f32));
        }
    }

    /// Each row, column or other slice on its own.
    fn test_slices(&self, group: &Group, worst: &mut Worst) {
        for (axis, (length, stride)) in group.axes().enumerate().filter(|_| group.shape.len() > 1) {
            let mut tallies = vec![Tally::default(); length];
            self.of(group)
                .for_each(|(at, draw)| tallies[at / stride % length].add(&[(draw, draw.split)]));
            for (at, tally) in tallies.into_iter().enumerate() {
                let subject = || format!("draws of {} at index {at} of axis {axis}", group.name);
                worst.add(tally, subject, group.low_event());
            }
        }
    }

    /// Disjoint pairs, at the distances of neighbours, vector lanes, axes and whole calls.
    fn test_pairs(&self, worst: &mut Worst) {
        let powers =
            (0..usize::BITS).map(|power| 1 << power).take_while(|lag| *lag < self.draws.len());
        let own = self.groups.iter().flat_map(|group| {
            group.axes().flat_map(|(length, stride)| [stride, length * stride, length * stride / 2])
        });
        let lags: std::collections::BTreeSet<usize> =
            powers.chain([3]).chain(own).filter(|lag| *lag > 0).collect();
        for lag in lags {
            let mut tally = Tally::default();
            for block in self.draws.chunks(2 * lag).filter(|block| block.len() > lag) {
                for (a, b) in
                    block.iter().zip(&block[lag..]).filter_map(|(a, b)| a.as_ref().zip(b.as_ref()))
                {
                    tally.add(&[(a, a.split), (b, b.split)]);
                }
            }
            worst.add(tally, || format!("pairs of draws that lie {lag} apart"), "are both low");
        }
    }

    /// A stretch that comes twice, at any distance. It is long enough that the chance of that is at
    /// most the stated one, for all pairs of places together.
    fn repeat(&self) -> Option<String> {
        let level = |share: f64| (share * LEVELS).clamp(0.0, LEVELS - 1.0) as u8;
        let known =
            self.draws.iter().enumerate().filter_map(|(at, draw)| Some((at, draw.as_ref()?.cell)));
        let (places, symbols): (Vec<_>, Vec<_>) =
            known.map(|(at, cell)| (at, [level(cell.low), level(cell.high)])).unzip();
        let information =
            |[low, high]: [u8; 2]| -((f64::from(high.abs_diff(low)) + 1.0) / LEVELS).ln();
        let needed = ((symbols.len() as f64).powi(2) / FALSE_ALARMS).ln();
        // A polynomial hash, modulo a prime, of the stretch from `start` to `end`.
        const PRIME: u128 = (1 << 61) - 1;
        const BASE: u128 = 0x0123_4567_89AB_CDEF;
        let (mut hashes, mut powers) = (vec![0], vec![1]);
        for (at, symbol) in symbols.iter().enumerate() {
            hashes.push((hashes[at] * BASE + 1 + u128::from(u16::from_le_bytes(*symbol))) % PRIME);
            powers.push(powers[at] * BASE % PRIME);
        }
        let (mut firsts, mut end, mut sum) = (HashMap::new(), 0, 0.0);
        for start in 0..symbols.len() {
            while sum < needed {
                sum += information(*symbols.get(end)?);
                end += 1;
            }
            let hash = (hashes[end] + PRIME - hashes[start] * powers[end - start] % PRIME) % PRIME;
            let first = *firsts.entry(hash as u64).or_insert(start);
            if first != start && symbols[first..].starts_with(&symbols[start..end]) {
                let length = symbols[first..]
                    .iter()
                    .zip(&symbols[start..])
                    .take_while(|(a, b)| a == b)
                    .count();
                let (first, start) = (places[first], places[start]);
                return Some(format!(
                    "the {length} draws from number {first} on come again from number {start} on"
                ));
            }
            sum -= information(symbols[start]);
        }
        None
    }
}

impl Group {
    /// The length and the stride of each.
    fn axes(&self) -> impl Iterator<Item = (usize, usize)> {
        self.shape.iter().copied().zip(twinsor_protocol::contiguous_strides(&self.shape))
    }

    fn low_event(&self) -> &'static str {
        if self.is_mask { "are dropped (0)" } else { "are in its lower half" }
    }
}
