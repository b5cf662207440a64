//! Distances between the rows of matrices.

use crate::error::{ensure, named, refuse};
use crate::{Result, Tensor};

/// The `p`-norm of the differences along the last axis.
fn distances(op: &'static str, a: &Tensor, b: &Tensor, p: f64) -> Result<Tensor> {
    super::floats(op, [a, b])?;
    ensure!(p >= 0.0, op, "the order {p} is negative");
    let gaps = named(op, || a.wide()?.sub(b.wide()?))?;
    let y = match (gaps.count(), p) {
        (0, _) => gaps.sum(&[-1], false)?,
        // Unlike in a norm, each of several largest differences gets the whole gradient.
        (_, f64::INFINITY) => {
            gaps.detach().vector_norm(p, &[-1], false)?.derived_from(&gaps, |grad, x, y| {
                x.abs()?.eq(y.unsqueeze(-1)?)?.choose(x.sign()?.mul(grad.unsqueeze(-1)?)?, 0)
            })
        }
        _ => gaps.vector_norm(p, &[-1], false)?,
    };
    y.to(a.dtype())
}

impl Tensor {
    /// The distance of each row from each row of `other`. Leading axes broadcast.
    pub fn cdist(&self, other: &Tensor, p: f64) -> Result<Tensor> {
        let fits = matches!((self.shape(), other.shape()), ([.., _, a], [.., _, b]) if a == b);
        ensure!(fits, "cdist", "{self:?} and {other:?} are not matrices with rows of one length");
        distances("cdist", &self.unsqueeze(-2)?, &other.unsqueeze(-3)?, p)
    }

    /// The distance of each row from each later one.
    pub fn pdist(&self, p: f64) -> Result<Tensor> {
        const OP: &str = "pdist";
        let [rows, _] = *self.shape() else { refuse!(OP, "{self:?} is not a matrix") };
        super::floats(OP, [self])?;
        let pairs: Vec<_> = (0..rows).flat_map(|i| (i + 1..rows).map(move |j| [i, j])).collect();
        let [a, b] = [0, 1]
            .map(|side| self.rearranged(OP, 0, pairs.len(), 0.into(), |at| pairs[at][side] as i64));
        distances(OP, &a?, &b?, p)
    }
}
