//! One step as a backend's op sees it: typed arguments, and a record of which were read.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use crate::{Arg, DType, Failure, Step};

type Read<T> = Result<T, Failure>;

/// The tensors of a program. Two names share one if an in-place op has returned its operand.
pub(crate) struct Scope<T>(HashMap<String, Rc<T>>);

impl<T> Scope<T> {
    pub fn new() -> Self {
        Self(HashMap::new())
    }

    pub fn share(&self) -> Self {
        Self(self.0.clone())
    }

    pub fn get(&self, name: &str) -> Read<&Rc<T>> {
        self.0.get(name).ok_or_else(|| Failure::Error(format!("no tensor is named `{name}`")))
    }

    pub fn set(&mut self, name: &str, tensor: T) {
        self.0.insert(name.into(), Rc::new(tensor));
    }

    pub fn tensors(&self) -> Vec<&T> {
        self.0.values().map(Rc::as_ref).collect()
    }

    /// Runs one step with `op`.
    pub fn step(
        &mut self,
        step: &Step,
        defaults: &[String],
        op: &dyn Fn(&Call<T>) -> Read<Vec<T>>,
    ) -> Read<()> {
        let call =
            Call { step, scope: self, read: RefCell::default(), updates: RefCell::default() };
        let returned = op(&call);
        let (read, updates) = (call.read.into_inner(), call.updates.into_inner());
        let is_ignored = |key: &String| !defaults.contains(key) && !read.contains(&key.as_str());
        // A rejection is no better founded than a result, if it did not see the whole call.
        if let (Ok(_) | Err(Failure::Rejected(_)), Some((key, arg))) =
            (&returned, step.args.iter().find(|(key, _)| is_ignored(key)))
        {
            let when = if returned.is_ok() { "" } else { " before it rejects the call" };
            return Err(Failure::Unsupported(format!(
                "no {}.{} with {key} = {}: its function does not read `{key}`{when}",
                step.op,
                step.overload,
                Value::from(arg.clone())
            )));
        }
        let results = returned?;
        if !step.results.is_empty() && results.len() != step.results.len() {
            let (op, found, named) = (&step.op, results.len(), step.results.len());
            let message = format!("the function for `{op}` returned {found} results, not {named}");
            return Err(Failure::Error(message));
        }
        let target = step.tensor("self").ok().filter(|_| step.op.ends_with('_'));
        let target = target.filter(|name| updates.iter().any(|(updated, _)| updated == name));
        self.update(step, updates)?;
        for (name, tensor) in step.results.iter().zip(results) {
            let tensor = match target {
                Some(target) => self.get(target)?.clone(),
                None => Rc::new(tensor),
            };
            self.0.insert(name.clone(), tensor);
        }
        Ok(())
    }

    fn update(&mut self, step: &Step, updates: Vec<(String, T)>) -> Read<()> {
        // Without updates, the op has written through its handles.
        let mut unwritten: Vec<_> = step.mutates.iter().filter(|_| !updates.is_empty()).collect();
        for (name, tensor) in updates {
            let (old, new) = (self.get(&name)?.clone(), Rc::new(tensor));
            for (alias, held) in self.0.iter_mut().filter(|(_, held)| Rc::ptr_eq(held, &old)) {
                *held = new.clone();
                unwritten.retain(|name| *name != alias);
            }
        }
        unwritten.first().map_or(Ok(()), |name| {
            let op = &step.op;
            Err(Failure::Unsupported(format!(
                "{op} writes to `{name}`, which its function does not update"
            )))
        })
    }
}

/// The arguments of one call, by their names in the op's schema.
///
/// An argument that is absent or has another form declines the case. So does one that the call
/// sets and the op never reads.
pub struct Call<'a, T> {
    step: &'a Step,
    scope: &'a Scope<T>,
    read: RefCell<Vec<&'a str>>,
    updates: RefCell<Vec<(String, T)>>,
}

impl<'a, T> Call<'a, T> {
    /// The overload's name, or `default`.
    pub fn overload(&self) -> &'a str {
        &self.step.overload
    }

    /// The argument in whatever form it has, or `None` if the overload lacks it. This also serves
    /// to accept an argument that cannot change the result.
    pub fn arg(&self, key: &str) -> Option<&'a Arg> {
        self.reading(key).args.get(key)
    }

    pub fn tensor(&self, key: &str) -> Read<&'a T> {
        self.named(self.reading(key).tensor(key)?)
    }

    pub fn tensors(&self, key: &str) -> Read<Vec<&'a T>> {
        let all: Option<_> = self.optional_tensors(key)?.into_iter().collect();
        all.ok_or_else(|| Failure::Unsupported(format!("{}: `{key}` has a null", self.step.op)))
    }

    /// A list in which some may be null, as in `index`'s `indices`.
    pub fn optional_tensors(&self, key: &str) -> Read<Vec<Option<&'a T>>> {
        let names = self.reading(key).optional_tensors(key)?.into_iter();
        names.map(|name| name.map(|name| self.named(name)).transpose()).collect()
    }

    pub fn int(&self, key: &str) -> Read<i64> {
        self.reading(key).int(key)
    }

    pub fn ints(&self, key: &str) -> Read<Vec<i64>> {
        self.reading(key).ints(key)
    }

    /// A `float` or a `Scalar`, whichever kind of number it is.
    pub fn number(&self, key: &str) -> Read<f64> {
        self.reading(key).number(key)
    }

    /// A `Scalar` that may be complex, as its real part and its imaginary one.
    pub fn complex(&self, key: &str) -> Read<(f64, f64)> {
        self.reading(key).complex(key)
    }

    pub fn numbers(&self, key: &str) -> Read<Vec<f64>> {
        self.reading(key).numbers(key)
    }

    pub fn bool(&self, key: &str) -> Read<bool> {
        self.reading(key).bool(key)
    }

    /// A `str`, or the name of a memory format.
    pub fn text(&self, key: &str) -> Read<&'a str> {
        self.reading(key).text(key)
    }

    pub fn dtype(&self, key: &str) -> Read<DType> {
        self.reading(key).dtype(key)
    }

    /// `None` if `key` is null or absent, else what `read` makes of it:
    /// `call.optional("bias", Call::tensor)`.
    pub fn optional<V>(
        &self,
        key: &str,
        read: impl FnOnce(&Self, &str) -> Read<V>,
    ) -> Read<Option<V>> {
        self.arg(key).filter(|arg| **arg != Arg::None).map(|_| read(self, key)).transpose()
    }

    /// Gives the tensor `key` a new value once the op has returned. This is for in-place ops in a
    /// library that cannot write through a shared reference.
    pub fn update(&self, key: &str, tensor: T) -> Read<()> {
        let name = self.reading(key).tensor(key)?;
        self.updates.borrow_mut().push((name.into(), tensor));
        Ok(())
    }

    fn named(&self, name: &str) -> Read<&'a T> {
        self.scope.get(name).map(Rc::as_ref)
    }

    fn reading(&self, key: &str) -> &'a Step {
        let step = self.step;
        self.read.borrow_mut().extend(step.args.get_key_value(key).map(|(key, _)| key.as_str()));
        step
    }
}
