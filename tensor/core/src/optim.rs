//! Optimizers, with the maths and defaults of `torch.optim`.

use crate::backend::AdamStep;
use crate::error::ensure;
use crate::nn::Parameter;
use crate::{Result, Tensor};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sgd {
    pub lr: f64,
    pub momentum: f64,
    pub dampening: f64,
    pub nesterov: bool,
    pub weight_decay: f64,
}

impl Sgd {
    pub fn new(lr: f64) -> Self {
        Self { lr, momentum: 0.0, dampening: 0.0, nesterov: false, weight_decay: 0.0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adam {
    pub lr: f64,
    pub betas: [f64; 2],
    pub eps: f64,
    pub weight_decay: f64,
    /// Shrinks the weights themselves, in place of adding them to the gradient.
    pub decoupled: bool,
}

impl Adam {
    pub fn new(lr: f64) -> Self {
        Self { lr, betas: [0.9, 0.999], eps: 1e-8, weight_decay: 0.0, decoupled: false }
    }

    /// AdamW.
    pub fn w(lr: f64) -> Self {
        Self { weight_decay: 0.01, decoupled: true, ..Self::new(lr) }
    }
}

/// How an optimizer changes a parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Rule {
    Sgd(Sgd),
    Adam(Adam),
}

impl From<Sgd> for Rule {
    fn from(sgd: Sgd) -> Self {
        Self::Sgd(sgd)
    }
}

impl From<Adam> for Rule {
    fn from(adam: Adam) -> Self {
        Self::Adam(adam)
    }
}

impl Rule {
    fn check(&self) -> Result<()> {
        let (op, sizes) = match *self {
            Self::Sgd(Sgd { lr, momentum, dampening, nesterov, weight_decay }) => {
                let possible = !nesterov || (momentum > 0.0 && dampening == 0.0);
                ensure!(possible, "SGD", "nesterov needs a momentum and no dampening");
                ensure!(dampening.is_finite(), "SGD", "dampening is {dampening}");
                ("SGD", [("lr", lr), ("momentum", momentum), ("weight_decay", weight_decay)])
            }
            Self::Adam(Adam { lr, betas, eps, weight_decay, .. }) => {
                let possible = betas.iter().all(|beta| (0.0..1.0).contains(beta));
                ensure!(possible, "Adam", "the betas {betas:?} must be at least 0 and below 1");
                ("Adam", [("lr", lr), ("eps", eps), ("weight_decay", weight_decay)])
            }
        };
        for (name, value) in sizes {
            ensure!(
                value.is_finite() && value >= 0.0,
                op,
                "{name} is {value}, not a number from 0 up"
            );
        }
        Ok(())
    }
}

/// What an optimizer remembers of one parameter.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub steps: u64,
    /// SGD's momentum, or Adam's two moments, once there are any. They are contiguous, and have
    /// the parameter's shape and dtype.
    pub buffers: Vec<Tensor>,
}

#[derive(Debug)]
pub struct Optimizer {
    rule: Rule,
    slots: Vec<(Parameter, State)>,
}

impl Optimizer {
    pub fn new(parameters: Vec<Parameter>, rule: impl Into<Rule>) -> Result<Self> {
        let rule = rule.into();
        rule.check()?;
        ensure!(!parameters.is_empty(), "optimizer", "there are no parameters to change");
        for x in parameters.iter().map(Parameter::get) {
            let can_change = x.is_leaf() || !x.requires_grad();
            ensure!(can_change, "optimizer", "{x:?} is computed from other tensors");
        }
        let slots = Parameter::distinct(parameters).into_iter().map(|x| (x, State::default()));
        Ok(Self { rule, slots: slots.collect() })
    }

    pub fn lr(&self) -> f64 {
        let (Rule::Sgd(Sgd { lr, .. }) | Rule::Adam(Adam { lr, .. })) = self.rule;
        lr
    }

    pub fn set_lr(&mut self, value: f64) -> Result<()> {
        let mut rule = self.rule;
        let (Rule::Sgd(Sgd { lr, .. }) | Rule::Adam(Adam { lr, .. })) = &mut rule;
        *lr = value;
        rule.check().map(|()| self.rule = rule)
    }

    /// Each parameter once, with what is remembered of it, to save or to restore.
    pub fn states(&mut self) -> impl Iterator<Item = (&Parameter, &mut State)> {
        self.slots.iter_mut().map(|(parameter, state)| (&*parameter, state))
    }

    pub fn zero_grad(&self) {
        self.slots.iter().for_each(|(parameter, _)| parameter.get().zero_grad());
    }

    /// Changes, in place, each parameter that has a gradient.
    pub fn step(&mut self) -> Result<()> {
        for (parameter, state) in &mut self.slots {
            let leaf = parameter.get();
            let Some(grad) = leaf.grad() else { continue };
            for buffer in state.buffers.iter_mut().filter(|buffer| buffer.device() != leaf.device())
            {
                *buffer = buffer.to_device(leaf.device())?;
            }
            let fits =
                |buffer: &Tensor| (buffer.dtype(), buffer.shape()) == (leaf.dtype(), leaf.shape());
            ensure!(state.buffers.iter().all(fits), "step", "a parameter has become {leaf:?}");
            state.steps += 1;
            match self.rule {
                Rule::Sgd(sgd) => sgd.update(&leaf.detach(), grad, state)?,
                Rule::Adam(adam) => adam.update(&leaf.detach(), grad, state)?,
            }
        }
        Ok(())
    }
}

/// `x + factor * y` in the working dtype. With a factor of zero, `y` is not read.
fn add_scaled(x: &Tensor, factor: f64, y: &Tensor) -> Result<Tensor> {
    match factor {
        0.0 => x.wide(),
        1.0 => x.wide()?.add(y),
        _ => y.wide()?.mul(factor)?.add(x),
    }
}

impl Sgd {
    fn update(self, p: &Tensor, grad: Tensor, state: &mut State) -> Result<()> {
        let mut direction = add_scaled(&grad, self.weight_decay, p)?;
        if self.momentum != 0.0 {
            let velocity = match state.buffers.first() {
                Some(old) => {
                    add_scaled(&old.wide()?.mul(self.momentum)?, 1.0 - self.dampening, &direction)?
                }
                None => direction.duplicate()?,
            };
            state.buffers = vec![velocity.to(p.dtype())?];
            direction = match self.nesterov {
                true => add_scaled(&direction, self.momentum, &velocity)?,
                false => velocity,
            };
        }
        p.copy_from(&direction.mul(-self.lr)?.add(p)?)
    }
}

impl Adam {
    fn update(self, p: &Tensor, grad: Tensor, state: &mut State) -> Result<()> {
        if state.buffers.is_empty() {
            state.buffers = vec![p.full_like(0)?, p.full_like(0)?];
        }
        let (m, v) = (&state.buffers[0], &state.buffers[1]);
        let [first, second] = self.betas.map(|beta| 1.0 - beta.powf(state.steps as f64));
        let step = AdamStep {
            penalty: if self.decoupled { 0.0 } else { self.weight_decay },
            first: 1.0 - self.betas[0],
            second: [self.betas[1], 1.0 - self.betas[1]],
            shrink: if self.decoupled { 1.0 - self.lr * self.weight_decay } else { 1.0 },
            rate: self.lr / first,
            root: second.sqrt(),
            eps: self.eps,
        };
        let is_plain =
            [p, m, v].iter().all(|x| x.layout.is_contiguous()) && !p.shares_storage(&grad);
        let is_plain = is_plain && !p.dtype().is_fp8();
        if is_plain && p.device().backend().adam(step, grad.raw(), [p, m, v].map(Tensor::raw))? {
            p.mark_changed();
            return Ok(());
        }
        let g = add_scaled(&grad, step.penalty, p)?;
        let m = add_scaled(m, step.first, &g.sub(m)?)?;
        let v = g.mul(step.second[1])?.mul(g)?.add(v.wide()?.mul(step.second[0])?)?;
        let change = m.mul(-step.rate)?.div(v.sqrt()?.div(step.root)?.add(step.eps)?)?;
        state.buffers = vec![m.to(p.dtype())?, v.to(p.dtype())?];
        p.copy_from(&add_scaled(&change, step.shrink, p)?)
    }
}
