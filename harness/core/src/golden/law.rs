//! The laws by which a program draws random numbers.

use serde::{Deserialize, Serialize};
use twinsor_protocol::DType;

/// The draws of one call. Those of all calls are numbered in turn, each call's in row-major order.
///
/// Law number N has its parameters in the golden's tensors `N.a` and `N.b`, each with one element or
/// one for each draw. A Bernoulli law has the golden's own draws in `N.sample`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Law {
    /// The kernel of PyTorch's that draws.
    pub op: String,
    pub family: Family,
    pub shape: Vec<usize>,
    pub dtype: DType,
    /// How far a sound generator's distribution function may be from the exact one.
    pub slack: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    /// 1 with the probability `a`, and else 0.
    Bernoulli,
    /// From `a`, and below `b`.
    Uniform,
    /// With the mean `a` and the standard deviation `b`.
    Normal,
    LogNormal,
    Cauchy,
    Exponential,
    Geometric,
    Poisson,
    /// From `a` to `b`, both included.
    Integers,
    /// Indices by the weights in each row of `a`, with replacement.
    Choices,
    /// The same without replacement.
    Distinct,
}

impl Law {
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }
}
