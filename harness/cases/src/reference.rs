//! What a custom op computes: lines like those of `run`, or a function in a Python file.

use serde_json::json;
use twinsor_core::aten::{Declared, Literal, Schema};
use twinsor_core::case::{ALL_ITEMS, CustomOp, python_reference};
use twinsor_core::diagnostic::{Diagnostics, Result};
use twinsor_core::document::{Node, Value};
use twinsor_core::text::counted;
use twinsor_protocol::{Arg, Step};

use super::files::Files;
use super::matrix::Point;
use super::ops::Ops;
use super::steps::{Ending, StepBuilder};
use super::syntax::{self, Form};

/// These write to arguments, though neither their names nor their schemas tell.
const QUIET_WRITERS: [&str; 2] = ["batch_norm", "instance_norm"];

pub struct Body {
    /// As typed, with the matrix's values in place of `$key`.
    pub text: String,
    pub steps: Vec<Step>,
    /// The oracle's fields for it.
    pub definition: serde_json::Value,
}

pub fn parse(
    node: &Node,
    schema: &'static Schema,
    ops: &Ops,
    point: &Point,
    files: &mut Files,
    to: &mut Diagnostics,
) -> Option<Body> {
    if let Some((file, function)) = node.as_str().and_then(python_reference) {
        return to.keep(in_python(node, file, function, files));
    }
    let mut builder = StepBuilder::of_reference(point, ops, schema);
    to.clean(|to| builder.add(node, to).then_some(()))?;
    let results = to.keep(results(node, schema, &builder))?;
    let may_write = |step: &Step| {
        CustomOp::writes(&[], step)
            || step.op.contains("::")
            || QUIET_WRITERS.iter().any(|writer| step.op.contains(writer))
    };
    if let Some(param) = schema.params.iter().find(|param| param.is_written)
        && !builder.steps.iter().any(may_write)
    {
        let message =
            format!("the schema says that `{}` is written, but no line writes", param.name);
        to.push(node.span.error(message).help("call an in-place op, such as `copy_`"));
        return None;
    }
    let lines = node.items().iter().filter_map(Node::as_str);
    let text: Vec<_> = lines.map(|lines| spelled(lines, node, &builder)).collect();
    let definition = json!({ "steps": builder.steps, "results": results });
    Some(Body { text: text.join("\n"), steps: builder.steps, definition })
}

/// That of a shipped op is the function of its name in the oracle's `llm.py`.
pub fn shipped(op: &str, description: &str) -> Body {
    let definition = json!({ "shipped": op.rsplit(':').next() });
    Body { text: description.into(), steps: Vec::new(), definition }
}

fn in_python(node: &Node, file: &str, function: &str, files: &Files) -> Result<Body> {
    let is_word =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_');
    if !function.split('.').all(is_word) {
        let error = node.span.error("this names no function");
        return Err(error.help(format!("write \"{file}:NAME\"")));
    }
    let file = file.replace('\\', "/");
    let bytes = files.bytes(&Node { value: Value::Str(file.clone()), ..node.clone() })?;
    let source = twinsor_table::decode(&bytes)
        .map_err(|cause| node.span.error(format!("cannot read {file}: {cause}")))?;
    Ok(Body {
        text: format!("{file}:{function}"),
        steps: Vec::new(),
        definition: json!({ "source": source, "function": function }),
    })
}

/// Those of `return`, or else those that the schema names, or else those of the last line.
fn results(node: &Node, schema: &Schema, builder: &StepBuilder) -> Result<Vec<Arg>> {
    let declared = &schema.results;
    let Some(Ending { values, span, is_explicit }) = &builder.ending else {
        let help = "write lines like those of `run`, or \"file.py:function\"";
        return Err(node.span.error("this reference is empty").help(help));
    };
    let named = declared.iter().map(|result| builder.variable(result.name?));
    let values = match (named.collect::<Option<Vec<_>>>(), &declared[..], &values[..]) {
        (Some(named), ..) if !is_explicit => named,
        (_, [], [Literal::None]) => Vec::new(),
        (_, [_], [Literal::Tensors(_) | Literal::List(_)]) => values.clone(),
        (_, [only], _) if only.ty.list.is_some() => vec![Literal::List(values.clone())],
        _ => values.clone(),
    };
    if values.len() != declared.len() {
        let (op, wanted) = (schema.op, counted(declared.len(), "result"));
        let message =
            format!("the schema of `{op}` has {wanted}, but its reference gives {}", values.len());
        return Err(span.error(message).help("end the reference with a line like `return a, b`"));
    }
    let one = |(at, (value, declared)): (usize, (&Literal, &Declared))| {
        let wanted = if declared.ty.list.is_some() { "a list" } else { "one tensor" };
        result(value, declared.ty.list.is_some(), declared.ty.is_optional).ok_or_else(|| {
            let error = span.error(format!("result {} must be {wanted}", at + 1));
            error.help(format!("the schema is {}", schema.text))
        })
    };
    values.iter().zip(declared).enumerate().map(one).collect()
}

fn result(value: &Literal, is_list: bool, is_optional: bool) -> Option<Arg> {
    match (value, is_list) {
        (Literal::None, _) if is_optional => Some(Arg::None),
        (Literal::Tensor(name), false) => Some(Arg::Tensor(name.clone())),
        (Literal::Tensors(name), true) => {
            Some(Arg::List(vec![Arg::Tensor(format!("{name}{ALL_ITEMS}"))]))
        }
        (Literal::List(items), true) => items
            .iter()
            .map(|item| result(item, false, false))
            .collect::<Option<_>>()
            .map(Arg::List),
        _ => None,
    }
}

/// `text` with each `$key` written out, so that it means the same without a matrix.
fn spelled(text: &str, node: &Node, builder: &StepBuilder) -> String {
    let (mut whole, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        let is_path = |c: char| c.is_alphanumeric() || "_.".contains(c);
        let path = &after[..after.find(|c| !is_path(c)).unwrap_or(after.len())];
        whole += before;
        let is_comment = whole.rsplit('\n').next().is_some_and(|line| line.contains('#'));
        let found = (!is_comment).then(|| builder.matrix_node(path, &node.span).ok()).flatten();
        let Some((value, attributes)) = found else {
            whole += &format!("${path}");
            rest = &after[path.len()..];
            continue;
        };
        rest = &after[path.len() - attributes.len() - usize::from(!attributes.is_empty())..];
        if let Some(quote) =
            ['"', '\''].into_iter().find(|q| whole.ends_with(*q) && rest.starts_with(*q))
        {
            whole.pop();
            rest = &rest[quote.len_utf8()..];
        }
        let is_line = whole.trim_end_matches(' ').ends_with(['=', '\n']) || whole.is_empty();
        let is_alone = is_line && (rest.is_empty() || rest.starts_with('\n'));
        whole += &match (value.as_str(), literal(value, builder)) {
            (Some(op), _) if rest.trim_start().starts_with('(') => op.into(),
            (Some(code), _) if is_alone => spelled(code, value, builder),
            (_, text) if text.starts_with('-') && rest.trim_start().starts_with("**") => {
                format!("({text})")
            }
            (_, text) => text,
        };
    }
    whole + rest
}

fn literal(node: &Node, builder: &StepBuilder) -> String {
    match &node.value {
        Value::Null | Value::Table(_) => "None".into(),
        Value::Bool(value) => if *value { "True" } else { "False" }.into(),
        Value::Int(value) => value.to_string(),
        Value::Float(value) => format!("{value:?}").to_lowercase(),
        Value::List(items) => {
            let items: Vec<_> = items.iter().map(|item| literal(item, builder)).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Str(text) => match syntax::expression(node).ok().filter(|_| builder.is_code(node)) {
            Some(expr)
                if matches!(expr.form, Form::Unary(..) | Form::Binary(..) | Form::Choice(_)) =>
            {
                format!("({})", spelled(text, node, builder))
            }
            Some(_) => spelled(text, node, builder),
            None if text.contains('"') => format!("'{text}'"),
            None => format!("\"{text}\""),
        },
    }
}

#[cfg(test)]
mod tests {
    use twinsor_core::case::Case;
    use twinsor_core::diagnostic::Diagnostics;

    use crate as cases;
    use crate::Sweeps;

    fn case(reference: &str, matrix: &str) -> Case {
        let text = format!(
            "run = 'y = my::f(x)'\ninputs.x.shape = [2]\nmatrix = {{ {matrix} }}\n\
             ops.'my::f' = {{ schema = '(Tensor x) -> Tensor', reference = {reference:?} }}"
        );
        let mut errors = Diagnostics::default();
        let sweeps = Sweeps::new(None, &mut errors);
        let mut cases = cases::parse("a.toml", text, &sweeps, &mut errors);
        assert!(!errors.has_errors(), "{errors}");
        cases.remove(0)
    }

    #[test]
    fn a_reference_is_kept_in_a_form_that_needs_no_matrix() {
        let typed =
            "a = $op($operand, approximate='$way') # $5\nsum(mul(a, $by), $dims, dtype=$to)";
        let matrix = "op = ['gelu'], operand = ['neg($name)'], name = ['x'], way = ['tanh'], \
                      by = [1e-7], dims = [[0]], to = ['f64']";
        let typed = case(typed, matrix).custom.remove(0);
        let spelled =
            "a = gelu(neg(x), approximate=\"tanh\") # $5\nsum(mul(a, 1e-7), [0], dtype=\"f64\")";
        assert_eq!(typed.reference, spelled);
        assert_eq!(case(spelled, "").custom[0].content(), typed.content());
    }
}
