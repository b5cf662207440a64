//! Picks the overload that a call means, and gives every parameter its value.

use twinsor_core::aten::{self, Kind, Literal, Param, Schema, Type, convert, describe};
use twinsor_core::diagnostic::{Diagnostic, Result, Span, suggest};
use twinsor_protocol::Arg;

use super::spelling;

#[derive(Clone, Debug)]
pub struct Argument {
    pub keyword: Option<String>,
    pub value: Literal,
    pub span: Span,
}

pub struct Call<'a> {
    /// The op as it was typed.
    pub name: &'a str,
    pub span: &'a Span,
    /// Whether the first argument stood before a dot.
    pub is_method: bool,
    pub arguments: &'a [Argument],
}

pub struct Bound {
    pub schema: &'static Schema,
    /// One for each parameter.
    pub args: Vec<Arg>,
}

/// Why an overload does not fit. The one that got furthest explains the mistake best.
struct Misfit {
    progress: usize,
    error: Diagnostic,
}

/// Chooses the overload that needs the fewest conversions, then the one with the fewest parameters.
pub fn bind(call: &Call) -> Result<Bound> {
    let noun = if call.is_method { "method" } else { "op" };
    let unknown = |advice| call.span.error(format!("unknown {noun} `{}`", call.name)).help(advice);
    let schemas = aten::resolve(call.name).map_err(unknown)?;
    let is_out = |argument: &Argument| argument.keyword.as_deref() == Some("out");
    let out = call.arguments.iter().find(|argument| is_out(argument));
    let Some(out) =
        out.filter(|_| schemas.iter().all(|one| spelling::keyword(one, "out").is_none()))
    else {
        return bind_among(call, &schemas);
    };
    if out.value == Literal::None {
        let arguments: Vec<_> = call.arguments.iter().filter(|one| !is_out(one)).cloned().collect();
        return bind_among(&Call { arguments: &arguments, ..*call }, &schemas);
    }
    let all = aten::overloads(schemas[0].op).unwrap_or_default();
    match &all.iter().filter(|schema| schema.has_out_argument()).collect::<Vec<_>>()[..] {
        [] => Err((out.span.error(format!("`{}` has no `out`", call.name)))
            .help("copy its result: `y.copy_(...)`")),
        writers => bind_among(call, writers),
    }
}

pub fn bind_among(call: &Call, schemas: &[&'static Schema]) -> Result<Bound> {
    if let Some(Argument { keyword: Some(keyword), span, .. }) = unknown_keyword(call, schemas) {
        let mut names: Vec<_> =
            schemas.iter().flat_map(|s| &s.params).map(|param| param.name).collect();
        names.sort_unstable();
        names.dedup();
        let message = format!("`{}` has no argument `{keyword}`", call.name);
        return Err(span.error(message).help(suggest(keyword, names)));
    }
    let (mut fits, mut misfits) = (Vec::new(), Vec::new());
    for &schema in schemas {
        match fit(call, schema) {
            Ok((cost, args)) => fits.push((cost, Bound { schema, args })),
            Err(misfit) => misfits.push(misfit),
        }
    }
    if let Some((_, bound)) = fits.into_iter().min_by_key(|(cost, bound)| (*cost, bound.args.len()))
    {
        return Ok(bound);
    }
    let signatures: Vec<_> = schemas.iter().map(|schema| schema.text).collect();
    let nearest = misfits.into_iter().rev().max_by_key(|misfit| misfit.progress);
    let error = nearest.map_or_else(|| call.span.error("no overload fits"), |misfit| misfit.error);
    let start = if schemas.len() == 1 { "call it as" } else { "call it as one of" };
    Err(error.help(format!("{start}:\n{}", signatures.join("\n"))))
}

fn unknown_keyword<'a>(call: &Call<'a>, schemas: &[&Schema]) -> Option<&'a Argument> {
    let is_unknown = |name: &str| schemas.iter().all(|schema| !has_keyword(schema, name));
    call.arguments.iter().find(|argument| argument.keyword.as_deref().is_some_and(is_unknown))
}

fn has_keyword(schema: &Schema, name: &str) -> bool {
    spelling::keyword(schema, name).is_some() || (name == "out" && schema.has_out_argument())
}

fn fit(call: &Call, schema: &Schema) -> std::result::Result<(usize, Vec<Arg>), Misfit> {
    let positional = spelling::positional(schema, call.is_method);
    let (mut arguments, is_gathered) = gather(call.arguments, schema, &positional);
    spread_out(&mut arguments, schema);
    let mut given: Vec<Option<Arg>> = vec![None; schema.params.len()];
    let mut cost = if is_gathered { 10 } else { 0 };
    for (at, Argument { keyword, value, span }) in arguments.iter().enumerate() {
        let misfit =
            |stage, message| Misfit { progress: 2 * at + stage, error: span.error(message) };
        let position = match keyword {
            Some(keyword) => spelling::keyword(schema, keyword).ok_or_else(|| {
                misfit(0, format!("`{keyword}` does not go with the other arguments"))
            })?,
            None => *positional.get(at).ok_or_else(|| {
                misfit(0, format!("too many arguments without a name for `{}`", call.name))
            })?,
        };
        let param = &schema.params[position];
        // Python has None for a stride that is the kernel's size.
        let empty = param
            .default
            .clone()
            .filter(|default| *value == Literal::None && *default == Arg::List(Vec::new()));
        let converted = convert(value, param, param.ty, &mut cost).or(empty).ok_or_else(|| {
            misfit(1, format!("`{}` of `{}` must be {}", param.name, call.name, describe(param)))
        })?;
        if given[position].replace(converted).is_some() {
            return Err(misfit(1, format!("`{}` is given twice", param.name)));
        }
    }
    let mut complete = |(param, given): (&Param, Option<Arg>)| {
        given
            .or_else(|| param.default.clone())
            .or_else(|| spelling::default(schema, param))
            .or_else(|| {
                cost += 1;
                param.ty.is_optional.then_some(Arg::None)
            })
            .ok_or_else(|| {
                let message = format!("`{}` needs the argument `{}`", call.name, param.name);
                Misfit { progress: 2 * arguments.len(), error: call.span.error(message) }
            })
    };
    let args = schema
        .params
        .iter()
        .zip(given)
        .map(&mut complete)
        .collect::<std::result::Result<_, _>>()?;
    Ok((cost, args))
}

/// As in Python, `view(x, 2, 3)` is `view(x, [2, 3])` where the list is the last positional
/// parameter and nothing but the tensor comes before it, and `einsum("i,i", a, b)` has a list too.
fn gather(arguments: &[Argument], schema: &Schema, positional: &[usize]) -> (Vec<Argument>, bool) {
    let mut arguments = arguments.to_vec();
    let bare = arguments.iter().take_while(|argument| argument.keyword.is_none()).count();
    let [ref before @ .., last] = *positional else { return (arguments, false) };
    let only = |name| before.iter().all(|&at| schema.params[at].name == name);
    let is_loose = match schema.params[last].ty {
        Type { kind: Kind::Int, list: Some(_), .. } => bare > positional.len() && only("self"),
        Type { kind: Kind::Tensor, list: Some(_), .. } => {
            bare >= positional.len()
                && only("equation")
                && matches!(arguments[before.len()].value, Literal::Tensor(_))
        }
        _ => false,
    };
    if is_loose {
        let rest: Vec<_> = arguments.drain(before.len() + 1..bare).map(|item| item.value).collect();
        let first = &mut arguments[before.len()].value;
        *first = Literal::List([vec![first.clone()], rest].concat());
    }
    (arguments, is_loose)
}

/// Python's `out` stands for all the tensors that an overload writes to, whatever it calls them.
fn spread_out(arguments: &mut Vec<Argument>, schema: &Schema) {
    let is_out = |argument: &Argument| argument.keyword.as_deref() == Some("out");
    let Some(at) = arguments.iter().position(is_out) else { return };
    let (params, Argument { value, span, .. }) =
        (Vec::from_iter(schema.outs()), arguments[at].clone());
    let values = match value {
        Literal::List(items) if params.len() > 1 => items,
        value => vec![value],
    };
    if values.len() == params.len() {
        let named = |(param, value): (&Param, _)| Argument {
            keyword: Some(param.name.into()),
            value,
            span: span.clone(),
        };
        arguments.splice(at..=at, params.into_iter().zip(values).map(named));
    }
}
