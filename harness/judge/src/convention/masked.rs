//! Rows of attention that may see no key. PyTorch gives zeros there, and others NaN or a mean.

use twinsor_core::element::count;
use twinsor_core::program::Role;
use twinsor_protocol::Arg;

use super::Output;
use crate::element::value;
use crate::trial::Trial;

impl Trial<'_> {
    /// The masked rows themselves and their queries' gradients, and the other gradients of their heads.
    pub(super) fn in_masked_rows(&self, output: &Output) -> Vec<usize> {
        let excused = || {
            let is_masked = |arg: Option<&Arg>| matches!(arg, Some(Arg::Tensor(_)));
            // An infinite key or query makes scores of -inf too.
            let is_infinite = |name: &str| {
                self.program.input(name).is_some_and(|own| own.values().any(f64::is_infinite))
            };
            let step = self.program.steps.iter().find(|step| {
                let mut scored =
                    ["query", "key"].into_iter().filter_map(|own| step.tensor(own).ok());
                step.op.contains("scaled_dot_product")
                    && (is_masked(step.args.get("attn_mask")) || scored.any(is_infinite))
            })?;
            let name = step.results.first()?;
            let result = self.golden.tensors.get(name)?;
            let [heads @ .., queries, width] = &result.shape[..] else { return None };
            let is_zero = |row: usize| (0..*width).all(|at| value(result, row * width + at) == 0.0);
            let rows: Vec<_> = (0..count(result).checked_div(*width)?).map(is_zero).collect();
            let (shape, input) = (&output.current.shape, Role::Gradient.base(output.name));
            let is_query = input.is_some() && input == step.tensor("query").ok();
            let is_result = Role::Alone.base(output.name).unwrap_or(output.name) == name;
            let (outer, inner) = shape.split_at(shape.len().saturating_sub(2));
            Some(match () {
                _ if !rows.contains(&true) || !(is_result || input.is_some()) => Vec::new(),
                // An operand that heads share has the gradient of each.
                _ if outer != heads || inner.len() < 2 => output.bad.clone(),
                _ if is_result || is_query => {
                    output.those(|at| rows.get(at / inner[1]) == Some(&true))
                }
                _ => output.those(|at| {
                    let head = at / (inner[0] * inner[1]);
                    rows[head * queries..][..*queries].contains(&true)
                }),
            })
        };
        excused().unwrap_or_default()
    }
}
