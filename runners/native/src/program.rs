//! Runs a request's steps and its backward pass.

use twinsor_protocol::{self as protocol, Answer, Arg, Failure, Request, Step};
use twinsor_tensor::{Tensor, can_cast, propagate};

use crate::args::{Args, Read};
use crate::aten;
use crate::scope::Scope;

/// Gives the results of an op.
type Call = fn(&str, &Args) -> Read<Vec<Tensor>>;

impl Scope {
    pub fn forward(&mut self, steps: &[Step], call: Call) -> Result<(), Failure> {
        for step in steps {
            let results = self.step(step, call).map_err(|failure| match failure {
                Failure::Rejected(reason) => {
                    Failure::Rejected(Args::new(step, self).explain(&reason))
                }
                other => other,
            })?;
            self.tensors.extend(step.results.iter().cloned().zip(results));
        }
        Ok(())
    }

    pub fn run(mut self, request: &Request) -> Result<Self, Failure> {
        for (step, outs) in request.steps.iter().zip(&request.outs) {
            match outs[..] {
                [] => self.forward(std::slice::from_ref(step), aten::call)?,
                _ => self.write_out(step, outs)?,
            }
        }
        let Some(backward) = &request.backward else { return Ok(self) };
        let seeds = (backward.seeds.iter())
            .map(|(result, seed)| Ok((self.get(result)?, self.get(seed)?)))
            .collect::<Result<Vec<_>, Failure>>()?;
        propagate(&seeds)?;
        for name in &backward.wrt {
            let leaf = self.get(name)?;
            let grad = leaf.grad().map_or_else(|| leaf.full_like(0), Ok)?;
            leaf.zero_grad();
            self.tensors.insert(format!("{name}.grad"), grad);
        }
        Ok(self)
    }

    /// An in-place op is its pure twin, with the result written back.
    fn step(&mut self, step: &Step, call: Call) -> Result<Vec<Tensor>, Failure> {
        let args = Args::new(step, self);
        let Some(twin) = step.op.strip_suffix('_').filter(|twin| !twin.ends_with('_')) else {
            return call(&step.op, &args);
        };
        let (target, value) = (args.this()?.clone(), call(twin, &args)?.swap_remove(0));
        if twin == "resize" {
            // The target itself gets another layout, and its views keep theirs.
            self.set(step.tensor("self")?, value.clone());
            return Ok(vec![value]);
        }
        let fits = value.shape() == target.shape() && can_cast(value.dtype(), target.dtype());
        if !fits || target.is_leaf() {
            let why = if fits { ", a leaf of the graph" } else { "" };
            return Err(Failure::Rejected(format!("cannot write {value:?} to {target:?}{why}")));
        }
        if !target.requires_grad() && !value.requires_grad() {
            target.copy_from(&value)?;
            return Ok(vec![target]);
        }
        // The graph keeps the old elements, so the names of the target move to the new ones.
        target.check_writable("copy_")?;
        let value = value.to(target.dtype())?;
        for alias in self.tensors.values_mut().filter(|other| other.shares_storage(&target)) {
            if alias.layout() != target.layout() {
                let message = format!("no gradient through {} on a tensor with views", step.op);
                return Err(Failure::Unsupported(message));
            }
            *alias = value.clone();
        }
        Ok(vec![value])
    }

    /// An overload with `out` is its pure twin, with the results copied there.
    fn write_out(&mut self, step: &Step, outs: &[String]) -> Result<(), Failure> {
        let target = |key: &String| self.get(step.tensor(key)?).cloned();
        let targets = outs.iter().map(target).collect::<Result<Vec<_>, _>>()?;
        let mut twin = step.clone();
        twin.args.retain(|key, _| !outs.contains(key));
        // A sum is taken, and a new tensor made, in the dtype of `out`.
        let is_factory = twin.args.keys().all(|key| Args::new(&twin, self).get(key).is_err());
        if twin.args.get("dtype").map_or(is_factory, |dtype| *dtype == Arg::None) {
            twin.args.insert("dtype".into(), Arg::DType(targets[0].dtype()));
        }
        self.forward(std::slice::from_ref(&twin), aten::call)?;
        for (name, target) in step.results.iter().zip(targets) {
            let value = self.get(name)?;
            if value.shape() != target.shape() || !can_cast(value.dtype(), target.dtype()) {
                return Err(Failure::Rejected(format!("cannot write {value:?} to {target:?}")));
            }
            target.copy_from(value)?;
            self.set(name, target);
        }
        Ok(())
    }

    pub fn read(&self, request: &Request) -> Result<Answer, Failure> {
        let storages: Vec<_> =
            request.storages.iter().map(|name| format!("{name}.storage")).collect();
        let names = request.outputs.iter().chain(&storages);
        let tensors = names.clone().map(|name| self.get(name)).collect::<Result<Vec<_>, _>>()?;
        let contents = Tensor::read_all(&self.device, &tensors)?;
        let outputs = tensors.iter().zip(contents).map(|(tensor, data)| protocol::Tensor {
            dtype: tensor.dtype(),
            shape: tensor.shape().to_vec(),
            data,
        });
        Ok(Answer::new(names.cloned().zip(outputs).collect()))
    }
}
