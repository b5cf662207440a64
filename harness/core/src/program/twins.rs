//! Each step once more, on the golden's inputs. These twins follow the program's own steps in the
//! same request, so a runner needs nothing new and gets the weights once.

use std::collections::{HashMap, HashSet};

use twinsor_protocol::{Arg, Step};

use super::{Program, ProgramKind, Role, Traced, TracedResult};
use crate::answer::{Cause, Fault, Tensors};
use crate::aten::Schema;
use crate::case::{Case, Layout};

/// The errors of fewer elements say little, however they are come by.
const LEAST_ELEMENTS: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Twins {
    /// A step that reads only inputs is on its own already, and has no twin.
    pub steps: Vec<Step>,
    /// The twins' results that are compared.
    pub outputs: Vec<String>,
    /// The outputs of the whole run that the twins read.
    fed: Vec<String>,
    /// Whether the case has not asked for them, so that a runner need not take them.
    pub are_optional: bool,
}

impl Twins {
    pub fn of(program: &Program) -> Self {
        let compared: HashSet<_> = program.outputs.iter().collect();
        // For each result, what a twin reads in its place.
        let mut stand_ins = HashMap::<String, String>::new();
        let (mut twins, mut fed) = (Self::default(), indexmap::IndexSet::new());
        for step in &program.steps {
            let mut twin = step.clone();
            let mut replace = |name: &mut String| {
                let Some(stand_in) = stand_ins.get(name) else { return };
                // A view of a view may be impossible where its base has other strides.
                let is_fed = Role::Golden.is(stand_in)
                    || (step.op == "view" && stand_in != name && compared.contains(name));
                fed.extend(is_fed.then(|| name.clone()));
                *name = if is_fed { Role::Golden.of(name) } else { stand_in.clone() };
            };
            // This one reads its operand's storage, of which the golden knows nothing.
            if !step.op.starts_with("as_strided") {
                twin.args.values_mut().for_each(|arg| rename(arg, &mut replace));
            }
            let has_twin = twin.args != step.args;
            for (name, own) in step.results.iter().zip(&mut twin.results) {
                if has_twin {
                    *own = Role::Alone.of(name);
                    twins.outputs.extend(compared.contains(name).then(|| own.clone()));
                }
                // Views are taken anew, so that kernels meet the strides that they do in the run.
                let is_fed = compared.contains(name) && !is_view(program, step);
                let stand_in = if is_fed { Role::Golden.of(name) } else { own.clone() };
                stand_ins.insert(name.clone(), stand_in);
            }
            twins.steps.extend(has_twin.then_some(twin));
        }
        Self { fed: fed.into_iter().collect(), ..twins }
    }

    /// Where the rounding of a half that is compared could hide the fault of a later step.
    pub fn for_halves(program: &Program, case: &Case, trace: &[Traced]) -> Option<Self> {
        let is_half = |result: &&TracedResult| {
            let is_large = result.shape.iter().flatten().product::<usize>() >= LEAST_ELEMENTS;
            is_large && result.dtype.is_some_and(|dtype| dtype.is_float() && dtype.size() < 4)
        };
        let earlier = trace.split_last()?.1.iter().flat_map(|step| &step.results);
        let halves: HashSet<_> = earlier.filter(is_half).map(|result| &result.name).collect();
        let writes = |step: &Step| !step.mutates.is_empty() || case.writes(step);
        if halves.is_empty() || program.steps.iter().any(writes) {
            return None;
        }
        let twins = Self { are_optional: true, ..Self::of(program) };
        let is_useful =
            !twins.outputs.is_empty() && twins.fed.iter().any(|name| halves.contains(name));
        is_useful.then_some(twins)
    }

    /// `program` with the twins after its own steps.
    pub fn join(&self, program: &Program, golden: &Tensors) -> Result<Program, Fault> {
        let mut joined = Program { kind: ProgramKind::Ops, ..program.clone() };
        for name in &self.fed {
            let lacking = || Fault::new(Cause::Error, format!("the golden lacks `{name}`"));
            let value = golden.get(name).ok_or_else(lacking)?;
            let name = Role::Golden.of(name);
            joined.inputs.push(Layout::Contiguous.place(&name, &value.shape, value.clone()));
        }
        joined.steps.extend(self.steps.iter().cloned());
        joined.outputs.extend(self.outputs.iter().cloned());
        Ok(joined)
    }

    /// What the oracle runs for the twins' budgets: they, and the steps whose results they read.
    pub fn only(&self, program: &Program, golden: &Tensors) -> Result<Program, Fault> {
        let joined = self.join(program, golden)?;
        let steps = joined.steps_behind(&self.outputs).into_iter().rev().cloned().collect();
        let outputs = self.outputs.clone();
        let Program { inputs, custom, .. } = joined;
        Ok(Program { inputs, steps, outputs, custom, ..Program::default() })
    }
}

fn rename(arg: &mut Arg, change: &mut impl FnMut(&mut String)) {
    match arg {
        Arg::Tensor(name) => change(name),
        Arg::List(items) => items.iter_mut().for_each(|item| rename(item, change)),
        _ => {}
    }
}

/// Whether the schema lets the result share its operand's storage. `to` may round instead.
pub(super) fn is_view(program: &Program, step: &Step) -> bool {
    step.op != "to" && program.schema(step).is_some_and(Schema::returns_view)
}
