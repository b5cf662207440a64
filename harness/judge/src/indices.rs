//! Indices into values that are tied, or that rounding may put in another order.
//!
//! Each element of a lane has an interval of ranks, and must come before another exactly if its
//! interval ends before the other's starts. So two are tied pair by pair, and ties never chain.

use std::collections::{HashMap, HashSet, VecDeque};

use twinsor_core::element::{Number, bytes_at, count, unravel};
use twinsor_core::golden::{Arrangement, Golden, IndexOrder, Part};
use twinsor_core::outcome::Difference;
use twinsor_protocol::Tensor;

use super::order::rank;

/// An output that holds indices, and the orders that they may stand for.
pub struct Indices<'a> {
    golden: &'a Tensor,
    order: &'a IndexOrder,
    // The golden's parts of these names.
    slots: &'a Tensor,
    offsets: Option<&'a Tensor>,
    labels: Option<&'a Tensor>,
    low: &'a Tensor,
    high: &'a Tensor,
    /// Of each lane.
    length: usize,
}

/// One element of the answer.
#[derive(Clone, Copy)]
struct Pick {
    position: usize,
    place: usize,
    /// Less its offset.
    value: Number,
    /// The element of the lane that it stands for, if any.
    index: Option<usize>,
}

fn whole(tensor: &Tensor, position: usize) -> Option<i64> {
    as_whole(Number::at(tensor, position))
}

fn as_whole(number: Number) -> Option<i64> {
    match number {
        Number::Int(value) => value.try_into().ok(),
        Number::Complex(..) => None,
        Number::Float(value) => (value.fract() == 0.0).then_some(value as i64),
    }
}

impl<'a> Indices<'a> {
    /// `None` unless `name` holds such indices, and `current` has its form.
    pub fn of(golden: &'a Golden, name: &str, arithmetic: &str, current: &Tensor) -> Option<Self> {
        let (order, own) = (golden.record.index_orders.get(name)?, golden.tensors.get(name)?);
        let low = golden.part_under(name, Part::Low, arithmetic)?;
        let lanes = Self {
            golden: own,
            order,
            slots: golden.part(name, Part::Slots)?,
            offsets: golden.part(name, Part::Offsets),
            labels: golden.part(name, Part::Labels),
            low,
            high: golden.part_under(name, Part::High, arithmetic).unwrap_or(low),
            length: *low.shape.last()?,
        };
        ((own.dtype, &own.shape) == (current.dtype, &current.shape)).then_some(lanes)
    }

    /// `current` with the golden's index for each valid one, so that only faults are left to compare.
    pub fn align(&self, current: &Tensor) -> Tensor {
        let (mut aligned, size) = (current.clone(), current.dtype.size());
        let differs =
            |pick: &Pick| bytes_at(current, pick.position) != bytes_at(self.golden, pick.position);
        for (lane, picks) in self.lanes(current).filter(|(_, picks)| picks.iter().any(differs)) {
            let wrong = self.wrong(lane, &picks);
            let is_wrong = |pick: &&Pick| wrong.contains(&pick.position);
            // An index that equals the golden's is wrong only beside the others, so those must show.
            if wrong.is_empty() || picks.iter().filter(is_wrong).any(differs) {
                for pick in picks.iter().filter(|pick| !is_wrong(pick)) {
                    let right = bytes_at(self.golden, pick.position);
                    aligned.data[pick.position * size..][..size].copy_from_slice(right);
                }
            }
        }
        aligned
    }

    /// Where values and indices may come in any order, they must still come in the same one.
    pub fn mispaired<'b>(
        &self,
        name: &str,
        current: &Tensor,
        others: impl Fn(&str) -> Option<&'b Tensor>,
    ) -> Option<Difference> {
        let beside = self.order.beside.as_ref()?;
        let values = others(&beside.output).filter(|values| values.shape == current.shape)?;
        let stray = self.lanes(current).find_map(|(lane, mut picks)| {
            picks.retain(|pick| pick.index.is_some());
            picks.sort_by_key(|pick| {
                let value = rank(Number::at(values, pick.position));
                (if beside.falls { -value } else { value }, self.ends(lane, pick))
            });
            self.out_of_order(lane, &picks).next()
        })?;
        let (at, values) = (unravel(stray, &current.shape), &beside.output);
        let message =
            format!("is in another order than `{values}`: at {at:?} they do not go together");
        Some(Difference::new(name, message))
    }

    /// Each lane's number, and its picks by place.
    fn lanes(&self, current: &Tensor) -> impl Iterator<Item = (usize, Vec<Pick>)> + use<> {
        let mut lanes = vec![Vec::new(); count(self.low) / self.length.max(1)];
        for position in 0..count(current) {
            let slot = whole(self.slots, position).and_then(|slot| usize::try_from(slot).ok());
            let Some(slot) = slot.filter(|slot| *slot < count(self.low)) else { continue };
            let offset = self.offsets.and_then(|offsets| whole(offsets, position)).unwrap_or(0);
            let value = match Number::at(current, position) {
                Number::Int(value) => Number::Int(value - i128::from(offset)),
                other @ Number::Complex(..) => other,
                Number::Float(value) => Number::Float(value - offset as f64),
            };
            let index = as_whole(value).and_then(|index| usize::try_from(index).ok());
            let (place, index) = (slot % self.length, index.filter(|index| *index < self.length));
            lanes[slot / self.length].push(Pick { position, place, value, index });
        }
        for (lane, picks) in lanes.iter_mut().enumerate() {
            picks.sort_by_key(|pick| pick.place);
            self.labels.inspect(|labels| self.look_up(labels, lane, picks));
        }
        lanes.into_iter().enumerate()
    }

    /// Gives each pick an element that has its label. Of several, it takes the one that is due first.
    fn look_up(&self, labels: &Tensor, lane: usize, picks: &mut [Pick]) {
        let ends = |index| self.ends_of(lane, index);
        let mut indices: Vec<_> = (0..self.length).collect();
        indices.sort_by_key(|index| (ends(*index)[1], ends(*index)[0]));
        let mut waiting = HashMap::<_, VecDeque<_>>::new();
        for index in indices {
            let label = rank(Number::at(labels, lane * self.length + index));
            waiting.entry(label).or_default().push_back(index);
        }
        let everything = self.sorted_ends(lane, |_| true);
        for copies in picks.chunk_by_mut(|a, b| a.place == b.place) {
            let Pick { place, value, .. } = copies[0];
            let is_in_time = |index: &usize| {
                self.order.arrangement == Arrangement::Any
                    || around(&everything, ends(*index))[1] < self.length - place
            };
            let queue = waiting.get_mut(&rank(value));
            let index =
                queue.and_then(|queue| std::iter::from_fn(|| queue.pop_front()).find(is_in_time));
            for copy in copies {
                copy.index = index.filter(|_| rank(copy.value) == rank(value));
            }
        }
    }

    fn ends(&self, lane: usize, pick: &Pick) -> [i64; 2] {
        self.ends_of(lane, pick.index.unwrap_or(0))
    }

    fn ends_of(&self, lane: usize, index: usize) -> [i64; 2] {
        let position = lane * self.length + index;
        [self.low, self.high].map(|ends| whole(ends, position).unwrap_or(0))
    }

    /// The positions of the picks that must come before an earlier one.
    fn out_of_order(&self, lane: usize, picks: &[Pick]) -> impl Iterator<Item = usize> {
        let mut reached = i64::MIN;
        picks.iter().filter_map(move |pick| {
            let [low, high] = self.ends(lane, pick);
            reached = reached.max(low);
            (high < reached).then_some(pick.position)
        })
    }

    /// The positions of the picks that no valid order of the lane has.
    fn wrong(&self, lane: usize, all: &[Pick]) -> HashSet<usize> {
        let (mut wrong, mut picks, mut taken) =
            (HashSet::new(), Vec::<Pick>::new(), HashSet::new());
        for copies in all.chunk_by(|a, b| a.place == b.place) {
            let pick = copies[0];
            let is_new = pick.index.is_some_and(|index| taken.insert(index));
            let is_in_turn = picks.last().is_none_or(|last| match self.order.arrangement {
                Arrangement::Rising => last.index < pick.index,
                Arrangement::Falling => last.index > pick.index,
                Arrangement::ByKey | Arrangement::Any => true,
            });
            let strays =
                copies.iter().filter(|copy| !is_new || !is_in_turn || copy.index != pick.index);
            wrong.extend(strays.map(|copy| copy.position));
            picks.extend(is_new.then_some(pick));
        }
        if self.order.arrangement != Arrangement::ByKey {
            let places: Vec<_> = picks.iter().map(|pick| pick.place).collect();
            picks.sort_by_key(|pick| self.ends(lane, pick));
            picks.iter_mut().zip(places).for_each(|(pick, place)| pick.place = place);
        }
        // Counting all that must come before and after a pick singles it out, where the later
        // tests would also blame its neighbours.
        let everything = self.sorted_ends(lane, |_| true);
        for pick in &picks {
            let [before, after] = around(&everything, self.ends(lane, pick));
            if before > pick.place || after >= self.length - pick.place {
                wrong.insert(pick.position);
            }
        }
        if !wrong.is_empty() {
            return wrong;
        }
        wrong.extend(self.out_of_order(lane, &picks));
        // The elements that were not picked must fit in the places that are left.
        let rest = self.sorted_ends(lane, |index| !taken.contains(&index));
        for (earlier, pick) in picks.iter().enumerate() {
            let ([before, after], free) =
                (around(&rest, self.ends(lane, pick)), pick.place - earlier);
            if before > free || after + free > rest[0].len() {
                wrong.insert(pick.position);
            }
        }
        wrong
    }

    fn sorted_ends(&self, lane: usize, is_wanted: impl Fn(usize) -> bool) -> [Vec<i64>; 2] {
        [self.low, self.high].map(|ends| {
            let wanted = (0..self.length).filter(|index| is_wanted(*index));
            let mut ends: Vec<_> =
                wanted.filter_map(|index| whole(ends, lane * self.length + index)).collect();
            ends.sort_unstable();
            ends
        })
    }
}

/// How many of some elements must come before an interval, and how many after it.
fn around([lows, highs]: &[Vec<i64>; 2], [low, high]: [i64; 2]) -> [usize; 2] {
    [highs.partition_point(|end| *end < low), lows.len() - lows.partition_point(|end| *end <= high)]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use twinsor_protocol::DType;

    use super::*;

    fn integers(values: impl IntoIterator<Item = i64>) -> Tensor {
        let data: Vec<_> = values.into_iter().flat_map(i64::to_le_bytes).collect();
        Tensor { dtype: DType::I64, shape: vec![data.len() / 8], data }
    }

    fn permutations(length: usize) -> Vec<Vec<usize>> {
        let longer = |shorter: Vec<usize>| {
            (0..length).map(move |at| [&shorter[..at], &[length - 1], &shorter[at..]].concat())
        };
        if length == 0 {
            vec![vec![]]
        } else {
            permutations(length - 1).into_iter().flat_map(longer).collect()
        }
    }

    proptest! {
        #![proptest_config(twinsor_core::seeded!())]

        /// By the definition: some order of the whole lane that breaks no pair has these indices.
        #[test]
        fn indices_pass_exactly_if_a_valid_order_has_them(
            intervals in prop::collection::vec((0..6i64, 0..3i64), 2..6),
            (start, taken) in (0..5usize, 1..6usize),
            is_unordered: bool,
        ) {
            let length = intervals.len();
            let places = match start % length {
                middle if taken == 1 => middle..middle + 1,
                _ => 0..taken.min(length),
            };
            let is_before = |a: usize, b: usize| intervals[a].0 + intervals[a].1 < intervals[b].0;
            let is_valid = |order: &Vec<usize>| (0..length).all(|b| (0..b).all(|a| !is_before(order[b], order[a])));
            let picked = |order: &Vec<usize>| order[places.clone()].iter().map(|at| *at as i64).collect::<Vec<_>>();
            let canonical = |mut picks: Vec<i64>| {
                if is_unordered { picks.sort() }
                picks
            };
            let valid: Vec<_> = permutations(length).into_iter().filter(is_valid).map(|order| picked(&order)).collect();
            let arrangement = if is_unordered { Arrangement::Any } else { Arrangement::ByKey };
            let lanes = Indices {
                golden: &integers(valid[0].clone()),
                order: &IndexOrder { arrangement, beside: None },
                slots: &integers(places.clone().map(|place| place as i64)),
                offsets: None,
                labels: None,
                low: &integers(intervals.iter().map(|(low, _)| *low)),
                high: &integers(intervals.iter().map(|(low, width)| low + width)),
                length,
            };
            let valid: HashSet<_> = valid.into_iter().map(canonical).collect();
            for order in permutations(length) {
                let picks = picked(&order);
                let changed = [picks[0], -1, length as i64].map(|last| [&picks[..picks.len() - 1], &[last]].concat());
                for picks in changed.into_iter().chain([picks]) {
                    let passes = lanes.align(&integers(picks.clone())) == *lanes.golden;
                    prop_assert_eq!(passes, valid.contains(&canonical(picks.clone())), "{:?}", picks);
                }
            }
        }
    }
}
