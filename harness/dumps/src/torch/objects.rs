//! From the objects of a pickle to named tensors. Only calls whose result is known are understood.

use std::collections::HashMap;

use twinsor_core::element::Number;
use twinsor_core::text::clipped;
use twinsor_protocol::{DType, Tensor};

use super::pickle::{Call, Id, Node, Pickle};
use super::view::{Storage, StorageId, View};
use crate::dump::joined;
use crate::{Dump, Entry, Source};

const MAX_DEPTH: usize = 64;

/// As in PyTorch.
const MAX_AXES: usize = 64;

/// A small pickle can repeat an object without end. So the names and values that it spells out may
/// take this many bytes, and so many more for each node or byte of text.
const ALWAYS_SPELLED: usize = 32 << 20;
const SPELLED_EACH: usize = 128;

/// About what an entry takes besides its name.
const ENTRY_BYTES: usize = 256;

const DAMAGED: &str = "its description is damaged";

pub struct Objects<'a> {
    source: &'a Source,
    pickle: &'a Pickle,
    storages: HashMap<&'a str, Storage>,
    is_big_endian: bool,
    room: usize,
    dump: Dump,
}

/// What one object comes to.
enum Object<'a> {
    Tensor(Entry),
    /// A tensor whose elements are copied out of the pickle.
    Inline(Entry),
    Value(String),
    List(&'a [Id]),
    Dict(Vec<Id>),
    Same(Id),
}

impl<'a> Objects<'a> {
    pub fn flatten(
        source: &'a Source,
        pickle: &'a Pickle,
        storages: HashMap<&'a str, Storage>,
        is_big_endian: bool,
    ) -> Result<Dump, String> {
        let room = ALWAYS_SPELLED
            + pickle.nodes.iter().map(|node| SPELLED_EACH + 4 * size(node)).sum::<usize>();
        let mut objects =
            Self { source, pickle, storages, is_big_endian, room, dump: Dump::default() };
        objects.visit(pickle.root, "", 0)?;
        Ok(objects.dump)
    }

    fn visit(&mut self, id: Id, name: &str, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err("it holds itself, or is nested too deeply".into());
        }
        let object = self.object(id).map_err(|cause| match name {
            "" => cause,
            name => format!("in `{}`: {cause}", clipped(name, 200)),
        })?;
        let spelled = match &object {
            Object::Inline(entry) => entry.shape.iter().product::<usize>() * entry.dtype.size(),
            Object::Value(text) => text.len(),
            _ => 0,
        };
        let room = self.room.checked_sub(ENTRY_BYTES + name.len() + spelled);
        self.room = room.ok_or("it repeats its objects too often to be spelled out")?;
        match object {
            Object::Tensor(entry) | Object::Inline(entry) => self.dump.add(name.into(), entry),
            Object::Same(id) => self.visit(id, name, depth + 1),
            Object::Value(text) => match self.dump.values.insert(name.into(), text) {
                Some(_) => Err(format!("it holds `{name}` twice")),
                None => Ok(()),
            },
            Object::List(items) => (items.iter().enumerate())
                .try_for_each(|(at, item)| self.visit(*item, &joined(name, at), depth + 1)),
            Object::Dict(items) => items.chunks_exact(2).try_for_each(|pair| {
                let key =
                    self.key(pair[0]).ok_or("a dict has a key that is no string or number")?;
                self.visit(pair[1], &joined(name, key), depth + 1)
            }),
        }
    }

    fn key(&self, id: Id) -> Option<String> {
        let plain = |id: &Id| match &self.pickle.nodes[*id] {
            Node::Text(text) => Some(text.clone()),
            Node::Int(value) => Some(value.to_string()),
            Node::Float(value) => Some(value.to_string()),
            Node::Bool(value) => Some(value.to_string()),
            _ => None,
        };
        let parts = self.pickle.list(id).filter(|parts| parts.len() <= MAX_AXES);
        plain(&id).or_else(|| Some(parts?.iter().map(plain).collect::<Option<Vec<_>>>()?.join(".")))
    }

    fn object(&self, id: Id) -> Result<Object<'a>, String> {
        if let Some(scalar) = self.numbers(&[id], vec![]) {
            return Ok(scalar);
        }
        Ok(match &self.pickle.nodes[id] {
            Node::List(items) => {
                self.numbers(items, vec![items.len()]).unwrap_or(Object::List(items))
            }
            Node::Dict(items) => Object::Dict(items.clone()),
            Node::Text(text) | Node::Global(text) => Object::Value(text.clone()),
            Node::Bytes(bytes) => Object::Value(bytes.escape_ascii().to_string()),
            Node::Call(_) => {
                let (callee, arguments, call) = self.pickle.call(id).ok_or(DAMAGED)?;
                self.result(callee, arguments, call)?
            }
            Node::Persistent(_) => return Err("it is a bare storage, not a tensor".into()),
            _ => Object::Value("None".into()),
        })
    }

    /// Python's own numbers. Floats that f32 holds are taken to come from `item()` or `tolist()`.
    fn numbers(&self, items: &[Id], shape: Vec<usize>) -> Option<Object<'a>> {
        let typed = |id: &Id| match self.pickle.nodes[*id] {
            Node::Bool(value) => Some((DType::Bool, Number::Int(value.into()))),
            Node::Int(value) => Some((DType::I64, Number::Int(value.into()))),
            Node::Float(value) => {
                let is_f32 = f64::from(value as f32) == value || value.is_nan();
                Some((if is_f32 { DType::F32 } else { DType::F64 }, Number::Float(value)))
            }
            _ => None,
        };
        let numbers = items.iter().map(typed).collect::<Option<Vec<_>>>()?;
        // The table of dtypes lists these from the widest to the narrowest.
        let (dtype, mut data) = (numbers.iter().map(|(dtype, _)| *dtype).min()?, Vec::new());
        numbers.iter().for_each(|(_, number)| number.encode(dtype, &mut data));
        Some(Object::Inline(Entry::of_tensor(self.source, Tensor { dtype, shape, data })))
    }

    fn result(
        &self,
        callee: &str,
        arguments: &'a [Id],
        call: &'a Call,
    ) -> Result<Object<'a>, String> {
        let (module, function) = callee.rsplit_once('.').unwrap_or_default();
        let package = module.split('.').next().unwrap_or_default();
        let advice = match (package, function, arguments) {
            ("torch", "_rebuild_tensor" | "_rebuild_tensor_v2" | "_rebuild_tensor_v3", _) => {
                return self.tensor(function, arguments).map(Object::Tensor);
            }
            // A tensor with attributes, or of a subclass.
            ("torch", "_rebuild_from_type" | "_rebuild_from_type_v2", [inner, _, arguments, _]) => {
                let inner = self.pickle.text(*inner).filter(|inner| !inner.contains("_from_type"));
                let (inner, arguments) = inner.zip(self.pickle.list(*arguments)).ok_or(DAMAGED)?;
                return self.result(inner, arguments, call);
            }
            ("torch", _, [first, ..]) if is_wrapper(function) => return Ok(Object::Same(*first)),
            ("torch", "device", _) => return Ok(Object::Value("a device".into())),
            ("collections", "OrderedDict" | "defaultdict", _) => {
                // Python 2 gives the items as an argument.
                let pairs = arguments.first().and_then(|first| self.pickle.list(*first));
                let pairs = pairs.unwrap_or_default().iter();
                let pairs =
                    pairs.filter_map(|pair| self.pickle.list(*pair).filter(|own| own.len() == 2));
                return Ok(Object::Dict(pairs.flatten().chain(&call.items).copied().collect()));
            }
            // The archive of libtorch's `torch::save`, and so of tch's.
            ("__torch__", "Module", _) if is_bare(module) => {
                return call.state.map(Object::Same).ok_or(DAMAGED.into());
            }
            ("numpy", "_reconstruct" | "scalar" | "_frombuffer", _) => {
                return self.numpy(arguments, call).map(Object::Inline);
            }
            ("_codecs", "encode", [text, _]) => return Ok(Object::Same(*text)),
            ("torch", "_rebuild_sparse_tensor", _) => "it is a sparse tensor; save its to_dense()",
            ("torch", "_rebuild_qtensor", _) => "it is a quantised tensor; save its dequantize()",
            ("torch", "_rebuild_nested_tensor", _) => "it is a nested tensor; save its unbind()",
            ("torch", "_rebuild_meta_tensor_no_storage", _) => "it is a meta tensor, with no data",
            _ => &format!(
                "it is made by `{}`, and no code in a file is run; \
                 save tensors, or dicts and lists of them, such as a state_dict()",
                clipped(callee, 100)
            ),
        };
        Err(advice.into())
    }

    fn sizes(&self, id: Id) -> Result<Vec<usize>, &'static str> {
        let id = match self.pickle.call(id) {
            Some(("torch.Size", [inner], _)) => *inner,
            _ => id,
        };
        let items = self.pickle.list(id).filter(|items| items.len() <= MAX_AXES).ok_or(DAMAGED)?;
        items.iter().map(|item| self.pickle.size(*item).ok_or(DAMAGED)).collect()
    }

    fn tensor(&self, function: &str, arguments: &[Id]) -> Result<Entry, String> {
        let [storage, offset, shape, strides, rest @ ..] = arguments else {
            return Err(DAMAGED.into());
        };
        let StorageId { key, mut dtype } = StorageId::read(self.pickle, *storage)?;
        let storage = self.storages.get(key).ok_or("its storage is missing from the file")?;
        // After `requires_grad` and the hooks.
        let mut rest = rest.iter().skip(2);
        if function.ends_with("v3") {
            let name = rest.next().and_then(|id| self.pickle.text(*id)).ok_or(DAMAGED)?;
            dtype = DType::parse(name).ok_or(format!("{name} is not supported; cast it first"))?;
        }
        let flags = rest.next();
        let has = |flag| {
            flags
                .and_then(|own| self.pickle.get(*own, flag))
                .is_some_and(|id| self.pickle.is_true(id))
        };
        let view = View {
            dtype,
            shape: self.sizes(*shape)?,
            strides: self.sizes(*strides)?,
            offset: self.pickle.size(*offset).ok_or(DAMAGED)?,
            is_big_endian: self.is_big_endian,
            is_conjugated: has("conj"),
            is_negated: has("neg"),
        };
        view.entry(storage.clone())
    }

    /// An array or a scalar of NumPy's, whose elements lie in the pickle.
    fn numpy(&self, arguments: &[Id], call: &Call) -> Result<Entry, String> {
        let pickle = self.pickle;
        let (dtype, data, shape, is_fortran) =
            match (call.state.and_then(|id| pickle.list(id)), arguments) {
                (Some(&[_, shape, dtype, order, data]), _) => {
                    (dtype, data, self.sizes(shape)?, pickle.is_true(order))
                }
                (None, &[data, dtype, shape, order]) => {
                    (dtype, data, self.sizes(shape)?, pickle.text(order) == Some("F"))
                }
                (None, &[dtype, data]) => (dtype, data, vec![], false),
                _ => return Err(DAMAGED.into()),
            };
        let Some((_, [code, ..], made)) = pickle.call(dtype) else { return Err(DAMAGED.into()) };
        let dtype = pickle.text(*code).and_then(DType::from_numpy);
        let dtype = dtype.ok_or("it is a NumPy array, but not of plain numbers")?;
        let order = made.state.and_then(|state| pickle.text(*pickle.list(state)?.get(1)?));
        let bytes = match (&pickle.nodes[data], pickle.call(data)) {
            (Node::Bytes(bytes), _) => bytes.clone(),
            (Node::Text(text), _) => text.clone().into_bytes(),
            // Protocol 2 has no bytes, so they are Latin-1 text.
            (_, Some(("_codecs.encode", [text, _], _))) => {
                pickle.text(*text).ok_or(DAMAGED)?.chars().map(|c| c as u8).collect()
            }
            (_, Some((_, [], _))) => Vec::new(),
            _ => return Err(DAMAGED.into()),
        };
        let mut view = View::contiguous(dtype, shape.clone())?;
        if shape.iter().product::<usize>().checked_mul(dtype.size()) != Some(bytes.len()) {
            return Err(DAMAGED.into());
        }
        if is_fortran {
            view.strides = View::contiguous(dtype, shape.into_iter().rev().collect())?.strides;
            view.strides.reverse();
        }
        View { is_big_endian: order == Some(">"), ..view }
            .entry(Storage::of_bytes(self.source, bytes))
    }
}

/// Whether PyTorch's `function` gives the values of its first argument.
fn is_wrapper(function: &str) -> bool {
    let starts = ["_rebuild_parameter", "build_"];
    starts.iter().any(|start| function.starts_with(start))
        || ["Size", "restore_type_tag"].contains(&function)
}

/// Whether a TorchScript class in `module` is no model's, whose code would go unread.
fn is_bare(module: &str) -> bool {
    module.split('.').skip(1).all(|part| part.starts_with("___torch_mangle"))
}

fn size(node: &Node) -> usize {
    match node {
        Node::Text(text) => text.len(),
        Node::Bytes(bytes) => bytes.len(),
        _ => 0,
    }
}
