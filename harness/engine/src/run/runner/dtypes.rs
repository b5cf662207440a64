//! The dtypes beyond the basic ones, which a runner may never have heard of.

use std::collections::BTreeSet;

use serde_json::Value;
use twinsor_core::answer::{Cause, Fault, Reply, Tensors};
use twinsor_core::case::Layout;
use twinsor_core::program::Program;
use twinsor_protocol::{DType, Tensor, dtypes_in};

use super::Runner;

impl Runner {
    /// Has `send` ask for `program`, unless that takes a dtype which the runner lacks.
    ///
    /// A runner that announces its dtypes is taken at its word. Any other is asked, and its answer
    /// is judged; but where it gives none, it is taken to decline.
    pub(super) fn if_it_has_dtypes(
        &mut self,
        program: &Program,
        golden: &Tensors,
        send: impl FnOnce(&mut Self) -> Reply,
    ) -> Reply {
        let results =
            || program.outputs.iter().filter_map(|name| Some((name, golden.get(name)?.dtype)));
        let mut needed = dtypes_in(&program.inputs, &program.steps);
        needed.extend(results().map(|(_, dtype)| dtype));
        needed.retain(|dtype| !dtype.is_basic());
        let Some(&first) = needed.first() else { return send(self) };
        if self.process.is_none() {
            self.process = Some(self.ready()?);
        }
        if let Some(announced) = &self.announced {
            return match needed.difference(announced).next() {
                Some(dtype) => Err(Fault::new(Cause::Unsupported, format!("no {dtype}"))),
                None => send(self),
            };
        }
        if let Some(&dtype) = needed.iter().find(|dtype| self.breaks_on(**dtype)) {
            return Err(unannounced(dtype, "cannot send such a tensor back"));
        }
        match self.on_trial(send) {
            Err(fault) if fault.cause != Cause::Unsupported => Err(Fault {
                log: fault.log,
                ..unannounced(first, &format!("failed: {}", fault.message))
            }),
            Ok(answer) => {
                let other =
                    results().filter(|(_, dtype)| !dtype.is_basic()).find_map(|(name, dtype)| {
                        let own = answer.outputs.get(name)?.dtype;
                        own.is_basic()
                            .then(|| unannounced(dtype, &format!("gave `{name}` as {own}")))
                    });
                other.map_or(Ok(answer), Err)
            }
            declined => declined,
        }
    }

    /// Whether one such tensor is enough to break it. That is tried once, since each breakdown
    /// costs a new process.
    fn breaks_on(&mut self, dtype: DType) -> bool {
        if !self.breaking.contains_key(&dtype) {
            let x = Tensor { dtype, shape: vec![1], data: vec![0; dtype.size()] };
            let inputs = vec![Layout::Contiguous.place("x", &[1], x)];
            let echo = Program { inputs, outputs: vec!["x".into()], ..Program::default() };
            let reply = self.on_trial(|runner| runner.ask("ops", "", &echo, Value::Null));
            let is_broken = reply
                .is_err_and(|fault| !matches!(fault.cause, Cause::Unsupported | Cause::Rejected));
            self.breaking.insert(dtype, is_broken);
        }
        self.breaking[&dtype]
    }

    /// What breaks here is not held against the runner later.
    fn on_trial(&mut self, send: impl FnOnce(&mut Self) -> Reply) -> Reply {
        let (deaths, bad_exit) = (std::mem::take(&mut self.deaths), self.bad_exit.clone());
        let reply = send(self);
        if self.process.is_none() {
            (self.deaths, self.bad_exit) = (deaths, bad_exit);
        }
        reply
    }
}

/// Those that a first message lists, unless it lists none.
pub(super) fn announced(names: &[String]) -> Option<BTreeSet<DType>> {
    (!names.is_empty()).then(|| names.iter().filter_map(|name| DType::parse(name)).collect())
}

fn unannounced(dtype: DType, what: &str) -> Fault {
    Fault::new(
        Cause::Unsupported,
        format!("no {dtype}: the runner does not announce it in `dtypes`, and {what}"),
    )
}
