//! A case that can be edited. Its inputs are elements and no fills, so it is the same under any id.

use std::collections::HashSet;
use std::rc::Rc;

use twinsor_core::answer::Tensors;
use twinsor_core::aten::Schema;
use twinsor_core::case::{ALL_ITEMS, Case, CustomOp, InputSpec, LAYOUTS, Layout, Random};
use twinsor_core::element::{Number, count};
use twinsor_core::program::{Program, Role};
use twinsor_core::text::counted;
use twinsor_protocol::{Arg, DType, Input, Step, Tensor};
use twinsor_report::notation::{assigned, variable};

use super::tolerance;

#[derive(Clone)]
pub struct Operand {
    pub name: String,
    pub layout: Layout,
    /// The elements as the program sees them.
    pub tensor: Rc<Tensor>,
}

#[derive(Clone, Default)]
pub struct EditableCase {
    pub inputs: Vec<Operand>,
    /// As a case has them: a returned list is `name.*`.
    pub steps: Vec<Step>,
    /// `None` for every result.
    pub outputs: Option<Vec<String>>,
    pub grad: Vec<String>,
    pub raises: bool,
    pub seed: u64,
    pub custom: Vec<CustomOp>,
    /// The tables of `tolerance`, as TOML.
    pub tolerance: String,
}

impl Operand {
    /// Under the layout `broadcast`, the first row stands for all.
    pub fn new(name: &str, layout: Layout, mut tensor: Tensor) -> Self {
        if let (Layout::Broadcast, Some(&rows @ 2..)) = (layout, tensor.shape.first()) {
            tensor.data = tensor.data[..tensor.data.len() / rows].repeat(rows);
        }
        Self { name: name.into(), layout, tensor: tensor.into() }
    }

    /// In the layout that has its strides, if one has.
    fn of(input: &Input) -> Self {
        let tensor = input.contiguous();
        let fits = |layout: &Layout| {
            let own = Self::new(&input.name, *layout, tensor.clone());
            let placed = own.spec().materialize(Random::new("", 0, ""));
            (placed.strides, placed.offset) == (input.strides.clone(), input.offset)
        };
        let layout = LAYOUTS.map(|(_, layout)| layout).into_iter().find(fits);
        Self::new(&input.name, layout.unwrap_or(Layout::Contiguous), tensor)
    }

    pub fn with(&self, tensor: Tensor) -> Self {
        Self::new(&self.name, self.layout, tensor)
    }

    /// With `change` of each position and element, in `dtype`.
    pub fn mapped(&self, dtype: DType, change: impl Fn(usize, Number) -> Number) -> Self {
        let mut data = Vec::new();
        for at in 0..count(&self.tensor) {
            change(at, Number::at(&self.tensor, at)).encode(dtype, &mut data);
        }
        self.with(Tensor { dtype, shape: self.tensor.shape.clone(), data })
    }

    pub fn spec(&self) -> InputSpec {
        let Tensor { dtype, shape, data } = &*self.tensor;
        let stored = self.layout.stored_shape(shape);
        let data = data[..stored.iter().product::<usize>() * dtype.size()].to_vec();
        let mut spec = InputSpec::given(&self.name, Tensor { dtype: *dtype, shape: stored, data });
        (spec.shape, spec.layout) = (shape.clone(), self.layout);
        spec
    }
}

impl EditableCase {
    /// `case` with the inputs that it has in `program`, where those of `prepare` are like any other.
    pub fn of(case: &Case, program: &Program) -> Self {
        let inputs = program.inputs.iter().filter(|input| !Role::Seed.is(&input.name));
        let operand = |input: &Input| match case.inputs.iter().find(|spec| spec.name == input.name)
        {
            Some(spec) => Operand::new(&input.name, spec.layout, input.contiguous()),
            None => Operand::of(input),
        };
        let mut editable = Self {
            inputs: inputs.map(operand).collect(),
            steps: case.steps.clone(),
            outputs: Some(case.outputs.clone()),
            grad: case.grad.clone(),
            raises: case.raises,
            seed: 0,
            custom: case.custom.clone(),
            tolerance: tolerance::tables(case),
        };
        editable.spell_lists(|item| program.inputs.iter().any(|input| input.name == item));
        let inputs = editable.inputs.iter().map(|input| input.name.as_str());
        let names = inputs.chain(editable.steps.iter().flat_map(assigned));
        let unfit = names.filter(|name| name.starts_with('_') || name.contains('.'));
        for name in unfit.map(String::from).collect::<Vec<_>>() {
            let free = editable.free_name(&name.trim_start_matches('_').replace('.', "_"));
            let is_meant = |own: &str| own == name || variable(own) == name;
            editable.rename(|own| is_meant(own).then(|| own.replacen(&name, &free, 1)));
        }
        editable.tidied()
    }

    /// Names the items of each returned list one by one, if `is_item` knows of any.
    fn spell_lists(&mut self, is_item: impl Fn(&str) -> bool) {
        for arg in self.steps.iter_mut().flat_map(|step| step.args.values_mut()) {
            if let Arg::List(items) = arg
                && let [Arg::Tensor(name)] = &items[..]
                && let Some(list) = name.strip_suffix(ALL_ITEMS)
                && is_item(&format!("{list}.0"))
            {
                let all = (0..).map(|at| format!("{list}.{at}"));
                *items = all.take_while(|item| is_item(item)).map(Arg::Tensor).collect();
            }
        }
    }

    pub fn schema(&self, step: &Step) -> Option<&'static Schema> {
        CustomOp::schema_of(&self.custom, step)
    }

    /// "3 steps on 120 elements".
    pub fn size(&self) -> String {
        let elements = self.inputs.iter().map(|input| count(&input.tensor)).sum();
        format!("{} on {}", counted(self.steps.len(), "step"), counted(elements, "element"))
    }

    pub fn edited(&self, edit: impl FnOnce(&mut Self)) -> Self {
        let mut editable = self.clone();
        edit(&mut editable);
        editable.tidied()
    }

    /// Without the inputs and custom ops that nothing uses, and the mentions of what is gone.
    pub fn tidied(mut self) -> Self {
        let made: HashSet<_> = self.steps.iter().flat_map(assigned).collect();
        let mut read: HashSet<_> = self.steps.iter().flat_map(operands).collect();
        if let Some(outputs) = &mut self.outputs {
            let is_input = |name: &str| self.inputs.iter().any(|input| input.name == name);
            outputs.retain(|name| made.contains(variable(name)) || is_input(name));
        }
        read.extend(self.outputs.iter().flatten().map(String::as_str));
        self.inputs.retain(|input| read.contains(input.name.as_str()));
        // Each op comes after those that its reference calls.
        let mut called: Vec<_> = self.steps.iter().map(|step| step.op.clone()).collect();
        for op in self.custom.iter().rev() {
            if called.contains(&op.name) {
                called.extend(body(op).into_iter().map(|step| step.op));
            }
        }
        self.custom.retain(|op| called.contains(&op.name));
        let can_vary = |name: &String| {
            self.inputs
                .iter()
                .any(|input| input.name == *name && input.tensor.dtype.format().is_some())
        };
        self.grad.retain(can_vary);
        self
    }

    /// The first `length` steps. The results of the last of them are compared.
    pub fn prefix(&self, length: usize) -> Self {
        self.edited(|editable| {
            editable.steps.truncate(length);
            if let (Some(outputs), Some(last)) = (&mut editable.outputs, editable.steps.last()) {
                outputs.retain(|name| !last.results.contains(name));
                outputs.extend(last.results.clone());
            }
        })
    }

    /// Without the steps that are `dropped`. What the others read of their results becomes an input
    /// of `layout`, with its elements from `values`.
    pub fn without(
        &self,
        dropped: impl Fn(usize) -> bool,
        values: &Tensors,
        layout: Layout,
    ) -> Option<Self> {
        let (mut editable, varying) = (self.clone(), self.varying());
        let steps = || self.steps.iter().enumerate();
        let gone: HashSet<_> =
            steps().filter(|(at, _)| dropped(*at)).flat_map(|(_, step)| assigned(step)).collect();
        editable.steps = steps().filter(|(at, _)| !dropped(*at)).map(|(_, s)| s.clone()).collect();
        editable.outputs.iter_mut().for_each(|names| names.retain(|n| !gone.contains(variable(n))));
        editable.spell_lists(|item| gone.contains(variable(item)) && values.contains_key(item));
        let read =
            editable.steps.iter().flat_map(operands).filter(|name| gone.contains(variable(name)));
        for name in read.map(String::from).collect::<indexmap::IndexSet<_>>() {
            let free = editable.free_name(&name.replace('.', "_"));
            editable.rename(|own| (own == name).then(|| free.clone()));
            editable.inputs.push(Operand::new(&free, layout, values.get(&name)?.clone()));
            editable.grad.extend(varying.contains(variable(&name)).then_some(free));
        }
        Some(editable.tidied())
    }

    /// The names that may depend on an input of `grad`.
    fn varying(&self) -> HashSet<&str> {
        let mut names: HashSet<_> = self.grad.iter().map(String::as_str).collect();
        for step in &self.steps {
            if operands(step).into_iter().any(|name| names.contains(variable(name))) {
                names.extend(assigned(step));
            }
        }
        names
    }

    /// `wanted`, with a number if an input or a result has that name.
    pub fn free_name(&self, wanted: &str) -> String {
        let is_free = |name: &String| {
            self.inputs.iter().all(|input| input.name != *name)
                && self.steps.iter().flat_map(assigned).all(|own| own != name)
        };
        let numbered = (2..).map(|number| format!("{wanted}{number}"));
        [wanted.into()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
    }

    /// Changes the tensors to which `change` gives another name.
    pub fn rename(&mut self, change: impl Fn(&str) -> Option<String>) {
        let one = |name: &mut String| *name = change(name).unwrap_or(std::mem::take(name));
        self.outputs.iter_mut().flatten().chain(&mut self.grad).for_each(one);
        self.inputs.iter_mut().for_each(|input| one(&mut input.name));
        for step in &mut self.steps {
            step.results.iter_mut().for_each(one);
            for leaf in step.args.values_mut().flat_map(leaves_mut) {
                if let Arg::Tensor(name) = leaf {
                    one(name);
                }
            }
        }
    }
}

/// The steps of a reference that is lines.
pub fn body(op: &CustomOp) -> Vec<Step> {
    serde_json::from_value(op.content().1["steps"].clone()).unwrap_or_default()
}

pub fn leaves(arg: &Arg) -> &[Arg] {
    if let Arg::List(items) = arg { items } else { std::slice::from_ref(arg) }
}

pub fn leaves_mut(arg: &mut Arg) -> &mut [Arg] {
    if let Arg::List(items) = arg { items } else { std::slice::from_mut(arg) }
}

/// The names of the tensors in `arg`.
pub fn tensors(arg: &Arg) -> impl Iterator<Item = &str> {
    leaves(arg).iter().filter_map(|leaf| match leaf {
        Arg::Tensor(name) => Some(name.as_str()),
        _ => None,
    })
}

pub fn operands(step: &Step) -> Vec<&str> {
    step.args.values().flat_map(tensors).collect()
}
