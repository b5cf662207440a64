//! Reads and writes by index, mask or slice.

use twinsor_protocol::Step;
use twinsor_tensor::{Bags, Combine, Tensor};

use super::{Args, Found, Read, one, reject};

pub(super) fn call(op: &str, args: &Args) -> Found {
    let (dim, index) = (|| args.int("dim"), || args.get("index"));
    let (indices, source) = (|| args.get("indices"), || args.get("src"));
    let by_frequency = || args.flag("scale_grad_by_freq");
    one(match op {
        "gather" => args.this()?.gather(dim()?, index()?),
        "scatter" | "scatter_add" => {
            let this = args.this()?;
            let source = match args.maybe("value", Args::scalar)? {
                Some(number) => {
                    Tensor::full(args.device(), index()?.shape(), number, this.dtype())?
                }
                None => source()?.clone(),
            };
            match args.maybe("reduce", Args::text)? {
                None if op == "scatter" => this.scatter(dim()?, index()?, source),
                None | Some("add") => this.scatter_add(dim()?, index()?, &source),
                Some("multiply") => {
                    this.scatter_reduce(dim()?, index()?, &source, Combine::Prod, true)
                }
                Some(other) => return reject(format!("there is no reduction `{other}`")),
            }
        }
        "scatter_reduce" => {
            let combine = match args.text("reduce")? {
                "sum" => Combine::Sum,
                "mean" => Combine::Mean,
                "prod" => Combine::Prod,
                "amax" | "max" => Combine::Max,
                "amin" | "min" => Combine::Min,
                other => return reject(format!("there is no reduction `{other}`")),
            };
            let include_self = args.flag("include_self")?;
            args.this()?.scatter_reduce(dim()?, index()?, source()?, combine, include_self)
        }
        "index_select" => args.this()?.index_select(dim()?, index()?),
        "index" => args.this()?.index(&args.optional_tensors("indices")?),
        "index_put" => {
            let (indices, values) = (args.optional_tensors("indices")?, args.get("values")?);
            args.this()?.index_put(&indices, values, args.flag("accumulate")?)
        }
        "masked_scatter" => args.this()?.masked_scatter(args.get("mask")?, args.get("source")?),
        "nonzero" => args.this()?.nonzero(),

        "select_scatter" => {
            let (dim, index) = (dim()?, args.int("index")?);
            args.this()?.replace_part("select_scatter", source()?, move |x| x.select(dim, index))
        }
        "slice_scatter" => {
            let [start, end] = ["start", "end"].map(|key| args.optional(key, Step::int));
            let (dim, start, end, step) = (dim()?, start?, end?, args.int("step")?);
            let part = move |x: &Tensor| x.slice(dim, start, end, step);
            args.this()?.replace_part("slice_scatter", source()?, part)
        }
        "diagonal" | "diagonal_scatter" => {
            let (offset, first, second) =
                (args.int("offset")?, args.int("dim1")?, args.int("dim2")?);
            let part = move |x: &Tensor| x.diagonal(offset, first, second);
            match op {
                "diagonal" => part(args.this()?),
                _ => args.this()?.replace_part("diagonal_scatter", source()?, part),
            }
        }

        "embedding" => args.get("weight")?.embedding(indices()?, padding(args)?, by_frequency()?),
        "embedding_dense_backward" => {
            let (grad, rows) = (args.get("grad_output")?, args.int("num_weights")?);
            grad.embedding_backward(indices()?, rows, padding(args)?, by_frequency()?)
        }
        "embedding_bag" | "_embedding_bag" => {
            let weight = args.get("weight")?;
            let rows = weight.shape().first().map_or(0, |&rows| rows as i64);
            let padding = match args.optional("padding_idx", Step::int)? {
                _ if op == "_embedding_bag" => padding(args)?,
                Some(row) if !(-rows..rows).contains(&row) => {
                    return reject(format!("there is no row {row} for padding"));
                }
                row => row.map(|row| row.rem_euclid(rows)),
            };
            let bags = Bags {
                indices: indices()?,
                offsets: args.get("offsets")?,
                has_end: args.flag("include_last_offset")?,
                combine: match args.int("mode")? {
                    0 => Combine::Sum,
                    1 => Combine::Mean,
                    2 => Combine::Max,
                    mode => return reject(format!("there is no mode {mode}")),
                },
                factors: args.get_optional("per_sample_weights")?,
                padding,
                by_frequency: by_frequency()?,
            };
            return Ok(Some(weight.embedding_bag(bags)?.into()));
        }
        _ => return Ok(None),
    })
}

fn padding(args: &Args) -> Read<Option<i64>> {
    Ok(Some(args.int("padding_idx")?).filter(|&row| row >= 0))
}
