//! Recurrent cells, and layers of them. Gates are in PyTorch's order.

use super::floats;
use crate::error::{ensure, refuse};
use crate::{Result, Tensor};

/// A kind of recurrent cell. Its state is `[h, c]` for an LSTM, and `[h]` for the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    Tanh,
    Relu,
    Gru,
    Lstm,
}

/// The parameters of one cell: for the input, and then for the state.
#[derive(Clone, Copy, Debug)]
pub struct CellWeights<'a> {
    pub weights: [&'a Tensor; 2],
    pub biases: [Option<&'a Tensor>; 2],
    /// What an LSTM's `h` is multiplied by, to make it shorter than `c`.
    pub projection: Option<&'a Tensor>,
}

/// A stack of recurrent layers.
#[derive(Clone, Copy, Debug)]
pub struct Recurrent<'a> {
    pub cell: Cell,
    /// For each layer and direction: two weights, two biases if any, and a projection if any.
    pub parameters: &'a [Tensor],
    pub has_biases: bool,
    pub layers: usize,
    pub bidirectional: bool,
}

/// A step's linear map, in the working dtype.
fn linear(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    x.wide()?.linear(&weight.wide()?, bias.map(Tensor::wide).transpose()?.as_ref())
}

impl Cell {
    fn name(self) -> &'static str {
        match self {
            Self::Tanh => "rnn_tanh",
            Self::Relu => "rnn_relu",
            Self::Gru => "gru",
            Self::Lstm => "lstm",
        }
    }

    /// The number of gates, and of tensors in the state.
    fn counts(self) -> [usize; 2] {
        match self {
            Self::Tanh | Self::Relu => [1, 1],
            Self::Gru => [3, 1],
            Self::Lstm => [4, 2],
        }
    }

    /// Checks one cell, for `batch` rows of `width` features.
    fn check(self, [batch, width]: [usize; 2], state: &[Tensor], own: CellWeights) -> Result<()> {
        let (op, [gates, parts]) = (self.name(), self.counts());
        let is_state = state.len() == parts && state.iter().all(|x| x.rank() == 2);
        let is_state = is_state && state.iter().all(|x| x.shape()[0] == batch);
        ensure!(is_state, op, "the state {state:?} is not {parts} matrices of {batch} rows");
        let (short, hidden) = (state[0].shape()[1], state[parts - 1].shape()[1]);
        let fits = own.weights[0].shape() == [gates * hidden, width]
            && own.weights[1].shape() == [gates * hidden, short]
            && own.biases.iter().flatten().all(|bias| bias.shape() == [gates * hidden])
            && own.projection.map_or(short == hidden, |x| x.shape() == [short, hidden]);
        ensure!(fits, op, "{own:?} does not fit {width} features and the state {state:?}");
        Ok(())
    }

    /// The next state in the working dtype. `given` is the input after its linear map.
    fn advance(self, given: &Tensor, state: &[Tensor], own: CellWeights) -> Result<Vec<Tensor>> {
        let carried = linear(&state[0], own.weights[1], own.biases[1])?;
        let hidden = given.shape()[1] / self.counts()[0];
        let gate = |x: &Tensor, at: usize| x.part(1, at * hidden, hidden);
        let sums = given.add(&carried)?;
        Ok(match self {
            Self::Tanh => vec![sums.tanh()?],
            Self::Relu => vec![sums.relu()?],
            Self::Gru => {
                let opened = sums.sigmoid()?;
                let new = gate(&carried, 2).mul(gate(&opened, 0))?.add(gate(given, 2))?.tanh()?;
                vec![state[0].wide()?.sub(&new)?.mul(gate(&opened, 1))?.add(new)?]
            }
            Self::Lstm => {
                let opened = sums.sigmoid()?;
                let added = gate(&sums, 2).tanh()?.mul(gate(&opened, 0))?;
                let c = gate(&opened, 1).mul(&state[1])?.add(added)?;
                let h = c.tanh()?.mul(gate(&opened, 3))?;
                vec![own.projection.map_or(Ok(h.clone()), |by| linear(&h, by, None))?, c]
            }
        })
    }

    /// The state after one step on `input`, which is `[batch, features]`.
    pub fn step(self, input: &Tensor, state: &[Tensor], own: CellWeights) -> Result<Vec<Tensor>> {
        let optional = own.biases.into_iter().chain([own.projection]).flatten();
        floats(self.name(), [input].into_iter().chain(state).chain(own.weights).chain(optional))?;
        let [batch, width] = *input.shape() else {
            refuse!(self.name(), "the input {input:?} is not a matrix");
        };
        self.check([batch, width], state, own)?;
        let next = self.advance(&linear(input, own.weights[0], own.biases[0])?, state, own)?;
        next.iter().map(|x| x.to(input.dtype())).collect()
    }

    /// One layer in one direction: `h` for each row of `x`, and then the last state.
    fn sweep(
        self,
        x: &Tensor,
        steps: &[i64],
        mut state: Vec<Tensor>,
        own: CellWeights,
        is_reversed: bool,
    ) -> Result<Vec<Tensor>> {
        self.check([steps[0] as usize, x.shape()[1]], &state, own)?;
        let mut rows = linear(x, own.weights[0], own.biases[0])?.split_with_sizes(steps, 0)?;
        for at in (0..rows.len()).map(|at| if is_reversed { steps.len() - 1 - at } else { at }) {
            // The sequences that have ended, or are yet to start, keep their state.
            let (active, idle) = (steps[at] as usize, (steps[0] - steps[at]) as usize);
            let current: Vec<_> = state.iter().map(|x| x.part(0, 0, active)).collect();
            let next = self.advance(&rows[at], &current, own)?;
            rows[at] = next[0].clone();
            for (old, new) in state.iter_mut().zip(next) {
                *old = if idle == 0 {
                    new
                } else {
                    Tensor::cat(&[new, old.part(0, active, idle)], 0)?
                };
            }
        }
        state.insert(0, Tensor::cat(&rows, 0)?);
        Ok(state)
    }
}

impl Recurrent<'_> {
    /// The last layer's `h` at each step of `input`, which is `[steps, batch, features]`, and then
    /// the last state. Each tensor of a state is `[layers * directions, batch, size]`.
    pub fn run(&self, input: &Tensor, state: &[Tensor]) -> Result<Vec<Tensor>> {
        let [steps, batch, _] = *input.shape() else {
            refuse!(self.cell.name(), "the input {input:?} does not have three axes");
        };
        let mut results =
            self.run_packed(&input.flatten(0, 1)?, &vec![batch as i64; steps], state)?;
        results[0] = results[0].reshape_to(&[steps, batch, results[0].shape()[1]])?;
        Ok(results)
    }

    /// [`Self::run`] for sequences from the longest to the shortest. `data` has the rows of one step
    /// after those of another, and `steps` says how many each has.
    pub fn run_packed(
        &self,
        data: &Tensor,
        steps: &[i64],
        state: &[Tensor],
    ) -> Result<Vec<Tensor>> {
        let (op, directions) = (self.cell.name(), 1 + usize::from(self.bidirectional));
        floats(op, [data].into_iter().chain(state).chain(self.parameters))?;
        let fits = data.rank() == 2 && !steps.is_empty() && steps.is_sorted_by(|a, b| a >= b);
        ensure!(fits, op, "{data:?} is not one or more steps whose batches never grow: {steps:?}");
        let cells = self.layers.saturating_mul(directions);
        let fits = cells > 0 && state.iter().all(|x| x.rank() == 3 && x.shape()[0] == cells);
        ensure!(fits, op, "the state {state:?} is not that of {cells} cells");
        let projects = state.iter().any(|x| x.shape()[2] != state[0].shape()[2]);
        let each = 2 + 2 * usize::from(self.has_biases) + usize::from(projects);
        let count = self.parameters.len();
        ensure!(
            count == cells * each,
            op,
            "{count} parameters are not {each} for each of {cells} cells"
        );

        let (mut x, mut swept) = (data.clone(), Vec::new());
        for (at, own) in self.parameters.chunks(each).enumerate() {
            let own = CellWeights {
                weights: [&own[0], &own[1]],
                biases: [2, 3].map(|at| own.get(at).filter(|_| self.has_biases)),
                projection: own.last().filter(|_| projects),
            };
            let first = state.iter().map(|x| x.select(0, at as i64)).collect::<Result<_>>()?;
            swept.push(self.cell.sweep(&x, steps, first, own, at % directions == 1)?);
            if swept.len() % directions == 0 {
                let layer = swept[at + 1 - directions..].iter().map(|results| results[0].clone());
                x = Tensor::cat(&layer.collect::<Vec<_>>(), 1)?;
            }
        }
        let last = (1..=state.len()).map(|part| {
            Tensor::stack(&swept.iter().map(|results| results[part].clone()).collect::<Vec<_>>(), 0)
        });
        [Ok(x)].into_iter().chain(last).map(|x| x?.to(data.dtype())).collect()
    }
}
