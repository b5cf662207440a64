//! A case file to start from.

use std::path::PathBuf;
use std::sync::LazyLock;

use toml::{Table, Value};
use twinsor_core::aten::{self, Kind, Param, Returned, Schema};
use twinsor_core::case::is_safe_name;
use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Notify, closest};

use crate::project::Project;

static STARTERS: LazyLock<Table> =
    LazyLock::new(|| include_str!("starters.toml").parse().unwrap_or_default());

const MATRIX: [(&str, &str); 3] = [
    ("shape", "[[7, 7], [2, 33, 33]]"),
    ("fill", "[\"@moderate\"]"),
    ("layout", "[\"contiguous\", \"transposed\", \"offset\"]"),
];

pub struct NewCase {
    pub path: PathBuf,
    /// Whether its inputs come from the op's schema alone, so that they may not suit it.
    pub is_guess: bool,
}

struct Starter {
    run: String,
    /// Each with the keys of its table.
    inputs: Vec<(String, String)>,
    /// The line that lists the gradients, if any.
    grad: String,
}

/// `op` may have folders in front.
pub fn new_case(op: &str, notify: Notify) -> Result<NewCase, Diagnostics> {
    let project = Project::open(notify)?;
    let typed = op.strip_prefix("cases/").unwrap_or(op).trim_end_matches(".toml");
    let (folder, name) =
        typed.rsplit_once('/').map_or((None, typed), |(folder, name)| (Some(folder), name));
    if folder.is_some_and(|folder| !folder.split('/').all(is_safe_name)) {
        return Err(Diagnostic::new(format!("`{op}` is not a plain path inside cases/"))
            .help("write it like `nn/tanh`")
            .into());
    }
    let (stem, text, is_guess) = contents(name)?;
    let path = project.cases().join(folder.unwrap_or_default()).join(format!("{stem}.toml"));
    twinsor_core::files::create(&path, text.as_bytes())?;
    Ok(NewCase { path, is_guess })
}

/// The file's name and text, and whether that is a guess.
fn contents(typed: &str) -> Result<(&str, String, bool), Diagnostic> {
    if let Some(op) = aten::custom::name(typed) {
        let error =
            Diagnostic::new(format!("`{op}` is a custom op, so no inputs are known for it"));
        return Err(error.help(format!(
            "copy a case that `twinsor list --op {op}` names, or write a first one with an [ops] table"
        )));
    }
    let short = typed.rsplit('.').next().unwrap_or(typed);
    let function =
        || ["F", "torch"].into_iter().find_map(|module| listed(&format!("{module}.{short}")));
    let is_functional = typed.starts_with("F.") || typed.contains("functional.");
    let schemas = match (aten::resolve(typed), function()) {
        (Ok(_), Some(starter)) if is_functional => return Ok((short, starter.text(""), false)),
        (Err(_), Some(starter)) => return Ok((short, starter.text(""), false)),
        (Ok(schemas), _) => schemas,
        (Err(help), None) => {
            let near = closest(short, starter_names().filter_map(|name| name.strip_prefix("F.")));
            let help = near.map_or(help, |name| format!("did you mean `F.{name}`?"));
            return Err(Diagnostic::new(format!("unknown op `{typed}`")).help(help));
        }
    };
    // The overload that needs the fewest values other than tensors.
    let cost = |schema: &&Schema| {
        let others = required(schema).filter(|param| param.ty.kind != Kind::Tensor);
        (others.count(), required(schema).count())
    };
    let schema = schemas.iter().copied().min_by_key(cost).unwrap_or(schemas[0]);
    let is_other =
        |kind: Kind| matches!(kind, Kind::Other | Kind::Str | Kind::DType | Kind::MemoryFormat);
    let gives_nothing = schema.results.iter().all(|result| is_other(result.ty.kind))
        && !schema.params.iter().any(|param| param.is_written);
    if gives_nothing
        || required(schema).any(|param| param.ty.kind == Kind::Other && !param.ty.is_optional)
    {
        let why =
            if gives_nothing { "gives no tensor or number" } else { "takes what no case can pass" };
        let error = Diagnostic::new(format!("`{}` cannot be compared: it {why}", schema.op));
        return Err(error.help(format!("its schema is {}", schema.text)));
    }
    // An overload that is asked for by name may take other arguments than the starter passes.
    let is_named = aten::resolve(schema.op)
        .is_ok_and(|all| all.len() > schemas.len() || schema.has_out_argument());
    Ok(match listed(schema.op).or_else(|| in_place(schema.op)).filter(|_| !is_named) {
        Some(starter) => (schema.op, starter.text(""), false),
        None => (schema.op, guess(schema, is_named).text(&format!("# {}\n", schema.text)), true),
    })
}

/// The ops of each program of `starters.toml`, the program, and whether it has gradients.
fn programs() -> impl Iterator<Item = (&'static str, &'static str, bool)> {
    [("with_gradients", true), ("without_gradients", false)].into_iter().flat_map(
        |(key, has_grad)| {
            let table = STARTERS.get(key).and_then(Value::as_table).into_iter().flatten();
            table.filter_map(move |(ops, run)| Some((ops.as_str(), run.as_str()?, has_grad)))
        },
    )
}

/// The names that have a starter of their own.
pub fn starter_names() -> impl Iterator<Item = &'static str> {
    programs().flat_map(|(ops, ..)| ops.split(' '))
}

fn listed(op: &str) -> Option<Starter> {
    let (_, run, has_grad) = programs().find(|(ops, ..)| ops.split(' ').any(|own| own == op))?;
    let run = run.replace("{op}", op);
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let (mut inputs, pool) = (Vec::<(String, String)>::new(), STARTERS.get("inputs")?);
    // What stands before a bracket or an `=` is an op or a keyword.
    for word in run.split_inclusive(|c| !is_name(c)).filter(|word| !word.ends_with(['(', '='])) {
        let name = word.trim_end_matches(|c| !is_name(c));
        let keys = pool.get(name).and_then(Value::as_str);
        inputs.extend(
            keys.filter(|_| inputs.iter().all(|own| own.0 != name))
                .map(|keys| (name.into(), keys.into())),
        );
    }
    let constants = STARTERS.get("constants")?.as_str()?;
    let varies = |(name, keys): &&(String, String)| {
        !keys.contains("dtype") && !constants.split(' ').any(|own| own == name)
    };
    let floats: Vec<_> = inputs.iter().filter(varies).map(|(name, _)| name).collect();
    let grad = if has_grad { format!("grad = {floats:?}\n") } else { String::new() };
    Some(Starter { run, inputs, grad })
}

/// That of the op's twin that makes a copy, if it has one call.
fn in_place(op: &str) -> Option<Starter> {
    let twin = op.strip_suffix('_')?;
    let starter = listed(twin)?;
    let arguments = starter.run.strip_prefix(&format!("y = {twin}("))?;
    let is_elementwise = aten::overloads(twin)?.iter().any(|schema| schema.has_tag("pointwise"));
    is_elementwise.then(|| Starter {
        run: format!("{op}({arguments}"),
        grad: String::new(),
        inputs: starter.inputs.clone(),
    })
}

fn required(schema: &Schema) -> impl Iterator<Item = &Param> {
    schema.params.iter().filter(|param| param.default.is_none())
}

fn guess(schema: &Schema, is_named: bool) -> Starter {
    let (mut inputs, mut floats, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
    for (at, param) in required(schema).enumerate() {
        let name = if matches!(param.name, "self" | "input") { "x" } else { param.name };
        let value = match param.ty.kind {
            _ if param.ty.is_optional => "None",
            Kind::Tensor => {
                let keys = match name {
                    "mask" | "condition" => "dtype = \"bool\"",
                    "index" | "indices" => "dtype = \"i64\", fill = \"integers\", high = 2",
                    _ => {
                        floats.push(name);
                        "fill = \"$fill\", layout = \"$layout\""
                    }
                };
                inputs.push((name.into(), format!("shape = \"$shape\", {keys}")));
                name
            }
            Kind::Int if name == "dim0" => "0",
            Kind::Int if name.starts_with("dim") => "-1",
            Kind::Int => "1",
            Kind::Float | Kind::Scalar => "0.5",
            Kind::Bool => "False",
            Kind::DType => "f64",
            Kind::Str => "''",
            Kind::MemoryFormat => "contiguous_format",
            Kind::Other => "None",
        };
        let is_list = param.ty.list.is_some() && !param.ty.is_optional;
        let value = if is_list { format!("[{value}]") } else { value.into() };
        let is_positional = param.ty.kind == Kind::Tensor
            && schema.params[at].name == param.name
            && !param.keyword_only
            && !arguments.iter().any(|a: &String| a.contains('='));
        arguments.push(if is_positional { value } else { format!("{}={value}", param.name) });
    }
    let results = match schema.returns[..] {
        [] => "",
        [Returned::One, Returned::One] => "y, z = ",
        _ => "y = ",
    };
    let grad = match floats.as_slice() {
        [_, ..] if !schema.params.iter().any(|param| param.is_written) => {
            format!("# To compare gradients too:\n# grad = {floats:?}\n")
        }
        _ => String::new(),
    };
    let overload = if is_named { format!(".{}", schema.overload) } else { String::new() };
    Starter {
        run: format!("{results}{}{overload}({})", schema.op, arguments.join(", ")),
        inputs,
        grad,
    }
}

impl Starter {
    fn text(&self, heading: &str) -> String {
        let mut text = match self.run.contains('\n') {
            true => format!("{heading}run = \"\"\"\n{}\"\"\"\n{}", self.run, self.grad),
            false => format!("{heading}run = \"{}\"\n{}", self.run, self.grad),
        };
        text.extend((!self.inputs.is_empty()).then_some("\n[inputs]\n"));
        text.extend(self.inputs.iter().map(|(name, keys)| format!("{name} = {{ {keys} }}\n")));
        let used = MATRIX.iter().filter(|(key, _)| text.contains(&format!("${key}")));
        let matrix: String = used.map(|(key, values)| format!("{key} = {values}\n")).collect();
        if !matrix.is_empty() {
            text += "\n# Every combination is a case. \"@tails\", \"@shapes\", \"@layouts\" and \"@values\" are longer lists.\n";
            text += &format!("[matrix]\n{matrix}");
        }
        text
    }
}
