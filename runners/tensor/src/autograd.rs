//! Reverse-mode differentiation.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Error, Result, Tensor};

/// From a result's gradient and an operand's position to that operand's gradient.
type Rule = Box<dyn Fn(&Tensor, usize) -> Result<Tensor> + Send + Sync>;

/// A tensor's place in the graph.
pub(crate) struct Node {
    /// Grows with time, so every node comes after its operands.
    serial: u64,
    operands: Vec<Option<Arc<Node>>>,
    /// Absent for a leaf. It holds detached tensors only, or the graph would have cycles.
    rule: Option<Rule>,
}

impl Node {
    fn new(operands: Vec<Option<Arc<Node>>>, rule: Option<Rule>) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { serial: NEXT.fetch_add(1, Ordering::Relaxed), operands, rule })
    }
}

impl Drop for Node {
    /// Frees a chain of any length without recursion.
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.operands);
        while let Some(operand) = pending.pop() {
            if let Some(mut last_owner) = operand.and_then(Arc::into_inner) {
                pending.append(&mut last_owner.operands);
            }
        }
    }
}

/// The gradients of the leaves that a backward pass reached.
#[derive(Debug)]
pub struct Gradients(HashMap<u64, Tensor>);

impl Gradients {
    /// Propagates each result's seed, a gradient of the result's shape, back to the leaves.
    pub fn from_seeds(seeds: &[(&Tensor, &Tensor)]) -> Result<Self> {
        let mut pending = BTreeMap::new();
        for (result, seed) in seeds {
            if result.shape() != seed.shape() {
                let message = format!("{seed:?} cannot be the gradient of {result:?}");
                return Err(Error::invalid("backward", message));
            }
            if let Some(node) = &result.node {
                accumulate(&mut pending, node, seed.detach())?;
            }
        }
        let mut leaves = HashMap::new();
        while let Some((serial, (node, grad))) = pending.pop_last() {
            let Some(rule) = &node.rule else {
                leaves.insert(serial, grad);
                continue;
            };
            for (position, operand) in node.operands.iter().enumerate() {
                if let Some(operand) = operand {
                    accumulate(&mut pending, operand, rule(&grad, position)?)?;
                }
            }
        }
        Ok(Self(leaves))
    }

    /// The gradient of `leaf`, or `None` if no result depends on it.
    pub fn get(&self, leaf: &Tensor) -> Option<&Tensor> {
        self.0.get(&leaf.node.as_ref()?.serial)
    }
}

fn accumulate<'a>(
    pending: &mut BTreeMap<u64, (&'a Node, Tensor)>,
    node: &'a Node,
    grad: Tensor,
) -> Result<()> {
    let total = match pending.remove(&node.serial) {
        Some((_, earlier)) => earlier.add(&grad)?,
        None => grad,
    };
    pending.insert(node.serial, (node, total));
    Ok(())
}

impl Tensor {
    /// The same elements as a new leaf of the graph.
    pub fn requiring_grad(&self) -> Self {
        let mut leaf = self.detach();
        leaf.node = Some(Node::new(Vec::new(), None));
        leaf
    }

    /// The gradients of this tensor, which must have one element.
    pub fn backward(&self) -> Result<Gradients> {
        if self.layout.count() != 1 {
            return Err(Error::invalid("backward", format!("{self:?} needs a seed gradient")));
        }
        Gradients::from_seeds(&[(self, &self.scalar(1.0)?.expand(self.shape())?)])
    }

    /// Records that this result came from `operands`.
    pub(crate) fn with_gradient(
        mut self,
        operands: &[&Tensor],
        rule: impl Fn(&Tensor, usize) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Self {
        if operands.iter().any(|operand| operand.node.is_some()) {
            let operands = operands.iter().map(|operand| operand.node.clone()).collect();
            self.node = Some(Node::new(operands, Some(Box::new(rule))));
        }
        self
    }
}
