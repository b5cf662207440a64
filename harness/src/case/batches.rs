//! The `batches` of a `[train]` table: inputs cut into rows for each step.

use std::collections::BTreeMap;

use twinsor_protocol::{Input, Tensor};

use super::train::{listed_inputs, positive};
use super::{InputSpec, Random};
use crate::doc::{Diagnostics, Node, Result};

const KEYS: [&str; 4] = ["inputs", "size", "shuffle", "drop_last"];

#[derive(Clone, Debug)]
pub struct Batches {
    pub inputs: Vec<String>,
    /// The length of the first axis of each.
    rows: usize,
    pub size: usize,
    shuffle: bool,
    drop_last: bool,
}

impl Batches {
    pub fn parse(
        node: &Node,
        inputs: &[InputSpec],
        parameters: &[String],
        to: &mut Diagnostics,
    ) -> Option<Self> {
        const EXAMPLE: &str = "write `batches = { inputs = [\"x\", \"y\"], size = 16 }`";
        let table = to.keep(node.table().map_err(|error| error.help(EXAMPLE)))?;
        to.clean(|to| {
            table.check_keys("`batches`", &KEYS, &[], to);
            Some(())
        })?;
        let required = |key| {
            let missing = || node.span.error(format!("`batches` needs `{key}`")).help(EXAMPLE);
            table.get(key).ok_or_else(missing)
        };
        let mut rows = None;
        let mut check = |input: &InputSpec| match (input.shape.first(), rows) {
            _ if parameters.contains(&input.name) => Err("is a parameter, not data".into()),
            (None | Some(0), _) => Err("has no rows to cut into batches".into()),
            (Some(own), Some(first)) if *own != first => {
                Err(format!("has {own} rows, but the input before it has {first}"))
            }
            (Some(own), _) => {
                rows = Some(*own);
                Ok(())
            }
        };
        let names = to.keep(required("inputs").and_then(|n| listed_inputs(n, inputs, &mut check)));
        let size = to.keep(required("size").and_then(positive));
        let shuffle = to.keep(table.read("shuffle", Node::bool));
        let (rows, size) = (rows?, size?);
        let drop_last = |node: &Node| -> Result<bool> {
            match node.bool()? {
                true if size > rows => {
                    Err(node.span.error(format!("{rows} rows do not fill a batch of {size}")))
                }
                value => Ok(value),
            }
        };
        let drop_last = to.keep(table.read("drop_last", drop_last))?.unwrap_or(false);
        Some(Self { inputs: names?, rows, size, shuffle: shuffle?.unwrap_or(false), drop_last })
    }

    pub fn per_epoch(&self) -> usize {
        if self.drop_last { self.rows / self.size } else { self.rows.div_ceil(self.size) }
    }

    /// The rows of each step, without end. Stored goldens depend on their order.
    fn rows(&self, mut random: Random) -> impl Iterator<Item = Vec<usize>> {
        let epoch = move || {
            let mut order: Vec<_> = (0..self.rows).collect();
            if self.shuffle {
                random.shuffle(&mut order);
            }
            order.chunks(self.size).take(self.per_epoch()).map(Vec::from).collect::<Vec<_>>()
        };
        std::iter::repeat_with(epoch).flatten()
    }

    /// Replaces each of its inputs by one for each step, in the same layout. `inputs` are those of
    /// `specs`. Returns which input each name stands for in each step.
    pub fn cut(
        &self,
        specs: &[InputSpec],
        inputs: &mut Vec<Input>,
        steps: usize,
        random: Random,
    ) -> Vec<BTreeMap<String, String>> {
        let all = specs.iter().zip(inputs.iter());
        let data = all.filter(|(spec, _)| self.inputs.contains(&spec.name));
        let data: Vec<_> = data.map(|(spec, input)| (spec, input.contiguous())).collect();
        inputs.retain(|input| !self.inputs.contains(&input.name));
        let mut batch = |(step, rows): (usize, Vec<usize>)| {
            let cut = |(spec, whole): &(&InputSpec, Tensor)| {
                let shape = [&[rows.len()], &whole.shape[1..]].concat();
                let (stored, width) =
                    (spec.layout.stored_shape(&shape), whole.data.len() / self.rows);
                let data =
                    rows[..stored[0]].iter().flat_map(|row| &whole.data[row * width..][..width]);
                let part =
                    Tensor { dtype: whole.dtype, shape: stored, data: data.copied().collect() };
                let name = format!("{}.{step}", spec.name);
                inputs.push(spec.layout.place(&name, &shape, part));
                (spec.name.clone(), name)
            };
            data.iter().map(cut).collect()
        };
        (1..=steps).zip(self.rows(random)).map(&mut batch).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(shuffle: bool, drop_last: bool) -> Vec<Vec<usize>> {
        let batches = Batches { inputs: Vec::new(), rows: 5, size: 2, shuffle, drop_last };
        batches.rows(Random::new("a", 0, "batches")).take(6).collect()
    }

    #[test]
    fn the_last_batch_of_an_epoch_is_smaller_or_dropped() {
        assert_eq!(rows(false, false)[..4], [&[0, 1][..], &[2, 3], &[4], &[0, 1]]);
        assert_eq!(rows(false, true)[..3], [[0, 1], [2, 3], [0, 1]]);
    }

    #[test]
    fn each_epoch_is_the_next_shuffle_of_all_rows() {
        let (mut random, mut epochs) = (Random::new("a", 0, "batches"), [[0, 1, 2, 3, 4]; 2]);
        epochs.iter_mut().for_each(|order| random.shuffle(order));
        assert_ne!(epochs[0], epochs[1]);
        assert_eq!(rows(true, false).concat(), epochs.concat());
    }
}
