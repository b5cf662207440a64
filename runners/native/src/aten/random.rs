//! Ops that draw random numbers.

use std::sync::{LazyLock, Mutex, PoisonError};

use twinsor_tensor::{DType, Law, Random, Tensor, resolve_shape};

use super::{Args, Found, Read, one, reject, two};

static RANDOM: LazyLock<Mutex<Random>> = LazyLock::new(|| Mutex::new(Random::new(0)));

pub(super) fn call(op: &str, args: &Args) -> Found {
    let random = &mut *RANDOM.lock().unwrap_or_else(PoisonError::into_inner);
    let number = |key| args.number(key);
    let law = match op.trim_end_matches("_like") {
        "dropout" | "feature_dropout" | "native_dropout" => return dropout(op, args, random),
        "randperm" => {
            let order = random.permutation(args.device(), args.int("n")?)?;
            return one(order.to(args.dtype_or(DType::I64)?));
        }
        "multinomial" => {
            let (count, replaces) = (args.int("num_samples")?, args.flag("replacement")?);
            return one(random.multinomial(args.this()?, count, replaces));
        }
        "bernoulli" => return bernoulli(args, random),
        "normal" if args.op == op => return normal(args, random),
        "rand" => Law::Uniform(0.0, 1.0),
        "uniform" => Law::Uniform(number("from")?, number("to")?),
        "randn" => Law::Normal(0.0, 1.0),
        "normal" => Law::Normal(number("mean")?, number("std")?),
        "log_normal" => Law::LogNormal(number("mean")?, number("std")?),
        "cauchy" => Law::Cauchy(number("median")?, number("sigma")?),
        "exponential" => Law::Exponential(number("lambd")?),
        "geometric" => Law::Geometric(number("p")?),
        "randint" => Law::Integers(
            args.maybe("low", |args, key| args.int(key))?.unwrap_or(0),
            args.int("high")?,
        ),
        "random" => Law::Integers(
            args.maybe("from", |args, key| args.int(key))?.unwrap_or(0),
            args.int("to")?,
        ),
        _ => return Ok(None),
    };
    let (shape, dtype) = form(args, if op == "randint" { DType::I64 } else { DType::F32 })?;
    one(random.draw(args.device(), &shape, dtype, law))
}

/// The shape and the dtype of the result.
fn form(args: &Args, default: DType) -> Read<(Vec<usize>, DType)> {
    Ok(match args.get_optional("self")? {
        Some(like) => (like.shape().to_vec(), args.dtype_or(like.dtype())?),
        None => (resolve_shape("rand", &args.ints("size")?)?, args.dtype_or(default)?),
    })
}

fn bernoulli(args: &Args, random: &mut Random) -> Found {
    let this = args.this()?;
    let chances = args.value(if args.has("p") { "p" } else { "self" })?;
    let chances = this.tensor_from(&chances, DType::F32)?.detach().expand_to(this.shape())?;
    one(random.bernoulli(&chances)?.to(this.dtype()))
}

/// Its mean and its standard deviation may each be a tensor.
fn normal(args: &Args, random: &mut Random) -> Found {
    let given: Vec<_> = ["mean", "std"].into_iter().filter_map(|key| args.get(key).ok()).collect();
    let Some(first) = given.first() else {
        let ((shape, dtype), law) =
            (form(args, DType::F32)?, Law::Normal(args.number("mean")?, args.number("std")?));
        return one(random.draw(args.device(), &shape, dtype, law));
    };
    let [mean, std] = ["mean", "std"]
        .map(|key| Read::Ok(first.tensor_from(&args.value(key)?, first.dtype())?.detach()));
    let (mean, std) = (mean?, std?);
    if std.to_f32()?.iter().any(|std| *std < 0.0 || std.is_nan()) {
        return reject("a standard deviation is negative".into());
    }
    let shape = mean.add(&std)?.shape().to_vec();
    one(random
        .draw(args.device(), &shape, first.dtype(), Law::Normal(0.0, 1.0))?
        .mul(&std)?
        .add(&mean))
}

fn dropout(op: &str, args: &Args, random: &mut Random) -> Found {
    let (x, p) = (args.get_optional("input")?.map_or_else(|| args.this(), Ok)?, args.number("p")?);
    if !(0.0..=1.0).contains(&p) {
        return reject(format!("{p} is no probability"));
    }
    let p = if args.has("train") && !args.flag("train")? { 0.0 } else { p };
    let mut shape = x.shape().to_vec();
    match op {
        "native_dropout" => {}
        _ if p == 0.0 || x.count() == 0 => return one(Ok(x.clone())),
        "feature_dropout" if x.rank() < 2 && p < 1.0 => {
            return reject(format!("{x:?} has no channels"));
        }
        "feature_dropout" => shape.iter_mut().skip(2).for_each(|size| *size = 1),
        _ => {}
    }
    let mask = random.bernoulli(&Tensor::full(args.device(), &shape, 1.0 - p, DType::F32)?)?;
    let y = if p < 1.0 { x.mul(&mask)?.div(1.0 - p)? } else { x.mul(&mask)? };
    if op == "native_dropout" { two(Ok((y, mask))) } else { one(Ok(y)) }
}
