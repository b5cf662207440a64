//! The shape and the dtype of a step's result. A rule need only be right where PyTorch accepts the step.

use twinsor_core::aten::Schema;
use twinsor_core::case::operands;
use twinsor_protocol::{Arg, DType, Step};

use super::StepBuilder;
use super::facts::Facts;

/// Each size, where it is known.
pub type Shape = Vec<Option<i64>>;

/// Pointwise ops that PyTorch does not tag so.
const POINTWISE: &str = "where floor_divide hardswish log_sigmoid negative absolute isclose";

/// The ops whose first result has the shape of their first tensor.
const SAME_SHAPE: &str = "to _to_copy type_as alias detach contiguous softmax log_softmax \
    _softmax _log_softmax layer_norm rms_norm group_norm batch_norm instance_norm dropout \
    feature_dropout cumsum cumprod flip roll tril triu sort argsort scatter scatter_add index_put \
    index_add index_fill prelu zeros_like ones_like full_like rand_like randn_like";

/// These keep any dtype, and the ops with a rule for shapes keep a float's.
const SAME_DTYPE: &str = "clone contiguous flip roll tril triu cat stack index index_select gather \
    repeat sort topk max min amax amin zeros_like ones_like full_like embedding";
const WHOLE: &str = "add sub rsub mul neg abs remainder floor_divide clamp bitwise_and bitwise_or \
    bitwise_xor bitwise_not";
const BOOLS: &str = "eq ne lt le gt ge isnan isinf isfinite isposinf isneginf isclose signbit \
    logical_and logical_or logical_xor logical_not";
const POSITIONS: &str = "argmax argmin argsort nonzero count_nonzero";

fn lists(names: &str, op: &str) -> bool {
    names.split(' ').any(|name| name == op)
}

pub struct Rules<'a> {
    pub builder: &'a StepBuilder<'a>,
    pub step: &'a Step,
    pub schema: &'a Schema,
    /// Of its first tensor.
    pub first: &'a Facts,
}

impl Rules<'_> {
    fn operands(&self) -> impl Iterator<Item = Option<&Facts>> {
        operands(self.step).into_iter().map(|name| self.builder.known(name))
    }

    fn of(&self, key: &str) -> Option<Shape> {
        self.builder.known(self.step.tensor(key).ok()?)?.shape.clone()
    }

    pub fn dtype(&self, has_shape: bool) -> Option<DType> {
        let (step, op) = (self.step, self.step.op.as_str());
        let is_plain = |arg: &Arg| matches!(arg, Arg::None | Arg::Int(_) | Arg::Tensor(_));
        let shared = || {
            self.first.dtype.filter(|own| {
                self.operands().all(|one| one.and_then(|one| one.dtype) == Some(*own))
            })
        };
        match op {
            _ if step.dtype("dtype").is_ok() && !op.starts_with("linalg_") => {
                step.dtype("dtype").ok()
            }
            _ if lists(BOOLS, op) => Some(DType::Bool),
            _ if lists(POSITIONS, op) => Some(DType::I64),
            "arange" if step.args.values().all(is_plain) => Some(DType::I64),
            "to" | "type_as" => {
                self.builder.known(step.tensor("other").or(step.tensor("self")).ok()?)?.dtype
            }
            "cat" | "stack" | "max" | "min" => shared(),
            "real" | "imag" | "view_as_real" | "view_as_complex" | "float_power" => None,
            _ if lists(SAME_DTYPE, op) || self.schema.text.contains("-> Tensor(a)") => {
                self.first.dtype
            }
            _ if lists(WHOLE, op) && step.args.values().all(is_plain) => {
                let has_number =
                    step.args.get("other").is_some_and(|other| matches!(other, Arg::Int(_)));
                let is_kept =
                    |dtype: &DType| *dtype != DType::Bool || (op.starts_with("bit") && !has_number);
                shared().filter(|dtype| is_kept(dtype) && op != "abs" || dtype.is_float())
            }
            "all" | "any" | "_softmax" | "_log_softmax" => None,
            _ => {
                let is_real = step.args.values().all(|arg| {
                    is_plain(arg)
                        || matches!(arg, Arg::Float(_) | Arg::Bool(_) | Arg::Str(_) | Arg::List(_))
                });
                shared().filter(|dtype| {
                    dtype.is_float() && has_shape && is_real && !step.args.contains_key("out_dtype")
                })
            }
        }
    }

    /// Of the first result, or of each item of a list.
    pub fn shape(&self) -> Option<Shape> {
        let (step, op) = (self.step, self.step.op.as_str());
        let sizes = |key| {
            Some(
                step.ints(key)
                    .ok()?
                    .into_iter()
                    .map(|size| (size >= 0).then_some(size))
                    .collect::<Shape>(),
            )
        };
        match op {
            _ if self.schema.has_tag("pointwise")
                || (lists(POINTWISE, op) && step.args.len() > usize::from(op == "where")) =>
            {
                return self
                    .operands()
                    .try_fold(Vec::new(), |all, one| Some(broadcast(&all, one?.shape.as_ref()?)));
            }
            "zeros" | "ones" | "full" | "rand" | "randn" | "new_zeros" | "new_ones"
            | "new_full" => return sizes("size"),
            "arange" => {
                return Some(vec![step.int("end").ok().filter(|_| step.overload == "default")]);
            }
            "view_as" | "reshape_as" | "expand_as" => return self.of("other"),
            "gather" => return self.of("index"),
            "embedding" => {
                return Some([self.of("indices")?, vec![*self.of("weight")?.get(1)?]].concat());
            }
            "view" | "reshape" => {
                let mut shape = sizes("size").or_else(|| sizes("shape"))?;
                let given =
                    product(&shape.iter().copied().filter(Option::is_some).collect::<Shape>());
                let rest = self
                    .first
                    .shape
                    .as_deref()
                    .and_then(product)
                    .zip(given)
                    .and_then(|(all, given)| all.checked_div(given));
                shape.iter_mut().filter(|size| size.is_none()).for_each(|size| *size = rest);
                return Some(shape);
            }
            _ => {}
        }
        let mut shape = self.first.shape.clone()?;
        let rank = shape.len();
        let axis_of = |key, rank| place(step.int(key).ok()?, rank);
        let axis = |key| axis_of(key, rank);
        match op {
            _ if lists(SAME_SHAPE, op) => {}
            _ if self.schema.has_tag("reduction") => {
                let dims = match step.args.get("dim") {
                    None | Some(Arg::None) => (0..rank as i64).collect(),
                    Some(Arg::Int(dim)) => vec![*dim],
                    _ => step.ints("dim").ok().filter(|dims| !dims.is_empty())?,
                };
                let axes: Vec<_> =
                    dims.into_iter().map(|dim| place(dim, rank)).collect::<Option<_>>()?;
                let kept = step.bool("keepdim").unwrap_or(false).then_some(Some(1));
                let left = |(at, size)| if axes.contains(&at) { kept } else { Some(size) };
                shape = shape.into_iter().enumerate().filter_map(left).collect();
            }
            "transpose" => shape.swap(axis("dim0")?, axis("dim1")?),
            "t" | "numpy_T" => shape.reverse(),
            "permute" => {
                let size = |dim| Some(shape[place(dim, rank)?]);
                return step.ints("dims").ok()?.into_iter().map(size).collect();
            }
            "unsqueeze" => shape.insert(axis_of("dim", rank + 1)?, Some(1)),
            "squeeze" if shape[axis("dim")?]? != 1 => {}
            "squeeze" | "select" | "unbind" => drop(shape.remove(axis("dim")?)),
            "slice" => {
                let (at, by) = (axis("dim")?, step.int("step").ok().filter(|by| *by > 0)?);
                let [start, end] = ["start", "end"].map(|key| step.optional(key, Step::int).ok());
                let (start, end) = (start?, end?);
                shape[at] = shape[at].map(|size| {
                    let place = |at: i64| (if at < 0 { at + size } else { at }).clamp(0, size);
                    let length = end.map_or(size, place) - start.map_or(0, place);
                    if length > 0 { (length - 1) / by + 1 } else { 0 }
                });
            }
            "flatten" => {
                let (start, end) = (axis("start_dim")?, axis("end_dim")?);
                let size = product(shape.get(start..=end).filter(|sizes| !sizes.is_empty())?);
                shape.splice(start..=end, [size]);
            }
            "expand" => {
                let given = sizes("size")?;
                let new = given.len().checked_sub(rank)?;
                let size = |(at, size): (usize, Option<i64>)| {
                    size.or_else(|| shape[at.checked_sub(new)?])
                };
                return Some(given.into_iter().enumerate().map(size).collect());
            }
            "split" | "split_with_sizes" | "chunk" | "narrow" | "topk" | "index_select" => {
                shape[axis("dim")?] = None
            }
            // It skips a tensor of shape [0], whatever the others have.
            "cat" if rank > 1 || shape.first()?.is_some_and(|size| size > 0) => {
                shape[axis("dim")?] = None
            }
            "stack" => shape.insert(axis_of("dim", rank + 1)?, None),
            "pad" | "constant_pad_nd" => shape
                .iter_mut()
                .rev()
                .take(step.ints("pad").ok()?.len() / 2)
                .for_each(|size| *size = None),
            "linear" => {
                *shape.last_mut()? =
                    *self.of("weight").filter(|weight| weight.len() == 2)?.first()?
            }
            "matmul" | "mm" | "bmm" => {
                let other = self.of("other").or_else(|| self.of("mat2"))?;
                let batches = broadcast(
                    &shape[..rank.saturating_sub(2)],
                    &other[..other.len().saturating_sub(2)],
                );
                let rows = rank.checked_sub(2).map(|at| shape[at]);
                let columns = other.last().copied().filter(|_| other.len() > 1);
                return Some(batches.into_iter().chain(rows).chain(columns).collect());
            }
            "scaled_dot_product_attention"
                if self.operands().take(4).all(|one| {
                    one.and_then(|one| one.shape.as_ref()).is_some_and(|own| own.len() <= rank)
                }) =>
            {
                let others = shape.iter_mut().rev().skip(2).filter(|size| **size == Some(1));
                others.for_each(|size| *size = None);
                *shape.last_mut()? = *self.of("value")?.last()?;
            }
            _ if op.starts_with("conv") && self.step.args.contains_key("groups") => {
                let weight = self.of("weight")?;
                let (channels, kernel) = (*weight.first()?, weight.get(2..)?);
                let is_plain =
                    !op.contains("transpose") && !step.bool("transposed").unwrap_or(false);
                *shape.get_mut(rank.checked_sub(kernel.len() + 1)?)? =
                    channels.filter(|_| is_plain);
                self.slide(
                    &mut shape,
                    &Vec::from_iter(kernel.iter().map(|size| size.filter(|_| is_plain))),
                )?;
            }
            _ if (op.contains("_pool") || op.starts_with("upsample_"))
                && !op.contains("backward") =>
            {
                let spatial = ["1d", "2d", "3d"].iter().position(|mark| op.contains(mark))? + 1;
                let given = |key| sizes(key).filter(|sizes| sizes.len() == spatial);
                let is_plain = step.bool("ceil_mode").is_ok_and(|rounds_up| !rounds_up);
                let kernel = given("kernel_size").filter(|_| is_plain);
                self.slide(&mut shape, &kernel.unwrap_or(vec![None; spatial]))?;
                if let Some(sizes) = given("output_size") {
                    shape.splice(rank - spatial.., sizes);
                }
            }
            _ => return None,
        }
        Some(shape)
    }

    /// Replaces the last sizes by the number of places that a window of `kernel` has along each.
    fn slide(&self, shape: &mut Shape, kernel: &[Option<i64>]) -> Option<()> {
        let first = shape.len().checked_sub(kernel.len())?;
        for (at, (size, width)) in shape[first..].iter_mut().zip(kernel).enumerate() {
            let option = |key, default: Option<i64>| match self.step.args.get(key) {
                None => default,
                Some(_) => self
                    .step
                    .ints(key)
                    .ok()
                    .and_then(|all| all.get(at).or(all.first()).copied().or(default)),
            };
            *size = size.zip(*width).and_then(|(size, width)| {
                let reach = i128::from(option("dilation", Some(1))?) * (i128::from(width) - 1) + 1;
                let room = i128::from(size) + 2 * i128::from(option("padding", None)?) - reach;
                let steps = room.checked_div(option("stride", Some(width))?.into())?;
                i64::try_from(steps + 1).ok().filter(|_| room >= 0)
            });
        }
        Some(())
    }
}

/// The axis that `dim` means.
fn place(dim: i64, rank: usize) -> Option<usize> {
    usize::try_from(if dim < 0 { dim + rank as i64 } else { dim }).ok().filter(|axis| *axis < rank)
}

fn product(sizes: &[Option<i64>]) -> Option<i64> {
    sizes.iter().try_fold(1i64, |all, size| all.checked_mul((*size)?))
}

fn broadcast(a: &[Option<i64>], b: &[Option<i64>]) -> Shape {
    let rank = a.len().max(b.len());
    let size = |shape: &[Option<i64>], at: usize| {
        (at + shape.len()).checked_sub(rank).map_or(Some(1), |at| shape[at])
    };
    let joined = |at| match (size(a, at), size(b, at)) {
        (Some(1), size) | (size, Some(1)) => size,
        (a, b) => a.or(b),
    };
    (0..rank).map(joined).collect()
}
