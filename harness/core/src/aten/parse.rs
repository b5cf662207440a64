//! From a schema's text to a [`Schema`]. People type those of custom ops, so blanks are free and each
//! mistake is located.

use std::ops::Range;

use super::literal::{Literal, convert, describe};
use super::schema::{Declared, Kind, List, Param, Returned, Schema, Type};
use crate::diagnostic::suggest;

const TYPES: [(&str, Kind); 14] = [
    ("Tensor", Kind::Tensor),
    ("int", Kind::Int),
    ("SymInt", Kind::Int),
    ("float", Kind::Float),
    ("SymFloat", Kind::Float),
    ("bool", Kind::Bool),
    ("SymBool", Kind::Bool),
    ("Scalar", Kind::Scalar),
    ("str", Kind::Str),
    ("ScalarType", Kind::DType),
    ("MemoryFormat", Kind::MemoryFormat),
    ("Device", Kind::Other),
    ("Layout", Kind::Other),
    ("Generator", Kind::Other),
];

const EXAMPLE: &str =
    "a schema looks like `(Tensor x, Tensor? bias=None, float eps=1e-5) -> Tensor`";

/// A list of a fixed length is filled by repeating one value.
const MAX_LENGTH: usize = 1024;

/// What is wrong in the part `range` of a schema's text.
#[derive(Clone, Debug)]
pub struct Mistake {
    pub range: Range<usize>,
    pub message: String,
    pub help: String,
}

pub type Parsed<T> = Result<T, Mistake>;

/// One of ATen's schemas, as PyTorch prints it, and after a `#` its tags.
pub fn shipped(line: &'static str) -> Parsed<Schema> {
    let (text, tags) = line.split_once("  # ").unwrap_or((line, ""));
    let mut parser = Parser { text, at: 0, is_shipped: true };
    let name = parser.take(|c| c != '(');
    let (op, overload) = name.split_once('.').unwrap_or((name, "default"));
    Ok(Schema { tags, ..parser.schema(op, overload)? })
}

/// The schema of the custom op `op`, which may leave out the name.
pub fn typed(op: &'static str, text: &'static str) -> Parsed<Schema> {
    let mut parser = Parser { text, at: 0, is_shipped: false };
    let own = parser.take(|c| is_word_character(c) || ":.".contains(c));
    let short = op.split_once("::").map_or(op, |(_, short)| short);
    if !["", op, short].contains(&own.trim_end_matches(".default")) {
        let help = "leave the name out; an op has one overload, so give another its own name";
        return Err(parser.mistake(own, format!("this is the schema of `{op}`"), help));
    }
    parser.schema(op, "default")
}

pub fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// A type with its annotation: `Tensor(a!)` is in the alias set `a`, and is written.
struct Annotated {
    ty: Type,
    set: Option<&'static str>,
    is_written: bool,
    range: Range<usize>,
}

struct Parser {
    text: &'static str,
    at: usize,
    /// ATen's own ops may have types that no case can pass or compare.
    is_shipped: bool,
}

impl Parser {
    fn schema(&mut self, op: &'static str, overload: &'static str) -> Parsed<Schema> {
        self.expect("(")?;
        let (mut params, mut sets, mut keyword_only) = (Vec::<Param>::new(), Vec::new(), false);
        self.list(")", |parser| {
            if parser.eat("*") {
                keyword_only = true;
                return Ok(());
            }
            let (param, set) = parser.param(keyword_only, &params)?;
            sets.extend(set.map(|set| (set, param.name)));
            params.push(param);
            Ok(())
        })?;
        self.expect("->")?;
        let mut results = Vec::new();
        let mut result = |parser: &mut Self| parser.result(&sets).map(|one| results.push(one));
        if self.eat("(") { self.list(")", result) } else { result(self) }?;
        if !self.rest().is_empty() {
            let help = "several results go in brackets: `-> (Tensor, Tensor)`".into();
            return Err(Mistake { help, ..self.unexpected("the end of the schema") });
        }
        let returned =
            |one: &Declared| if one.ty.list.is_some() { Returned::List } else { Returned::One };
        let returns = results.iter().map(returned).collect();
        Ok(Schema { text: self.text, op, overload, params, returns, results, tags: "" })
    }

    fn param(
        &mut self,
        keyword_only: bool,
        earlier: &[Param],
    ) -> Parsed<(Param, Option<&'static str>)> {
        let Annotated { ty, set, is_written, range } = self.annotated()?;
        let name = self.take(is_word_character);
        if name.is_empty() {
            return Err(self.unexpected("the argument's name"));
        }
        if earlier.iter().any(|param| param.name == name) {
            return Err(self.mistake(
                name,
                format!("there are two arguments `{name}`"),
                "rename one",
            ));
        }
        if ty.kind == Kind::Other && !ty.is_optional && !self.is_shipped {
            let (message, help) = ("this argument travels as null", "add a `?`, or leave it out");
            return Err(Mistake { range, message: message.into(), help: help.into() });
        }
        let mut param = Param { name, ty, default: None, keyword_only, is_written };
        if self.eat("=") {
            let start = self.text.len() - self.rest().len();
            let value = self.default(ty.kind, true)?;
            param.default = Some(convert(&value, &param, ty, &mut 0).ok_or_else(|| Mistake {
                range: start..self.at,
                message: format!("the default of `{name}` must be {}", describe(&param)),
                help: match value {
                    Literal::None => "a type that takes None ends in `?`".into(),
                    _ => EXAMPLE.into(),
                },
            })?);
        }
        Ok((param, set))
    }

    /// `sets` has the parameter of each alias set.
    fn result(&mut self, sets: &[(&str, &'static str)]) -> Parsed<Declared> {
        let Annotated { ty, set, range, .. } = self.annotated()?;
        let mistake =
            |message, help: &str| Mistake { range: range.clone(), message, help: help.into() };
        let is_number = matches!(ty.kind, Kind::Int | Kind::Float | Kind::Bool | Kind::Scalar);
        let has_holes = ty.list.is_some_and(|list| ty.is_optional || list.has_optional_items);
        let is_comparable = (ty.kind == Kind::Tensor || is_number) && !has_holes;
        if !is_comparable && !self.is_shipped {
            let help = "a result is a `Tensor`, `Tensor?`, `Tensor[]` or a number";
            return Err(mistake("a result of this type cannot be compared".into(), help));
        }
        let alias = set.map(|set| {
            let found = sets.iter().find(|(own, _)| *own == set).map(|(_, name)| *name);
            let help = "mark the argument that it shares its storage with in the same way";
            found.ok_or_else(|| mistake(format!("no argument is marked `({set})`"), help))
        });
        let name = Some(self.take(is_word_character)).filter(|name| !name.is_empty());
        Ok(Declared { name, ty, alias: alias.transpose()? })
    }

    fn annotated(&mut self) -> Parsed<Annotated> {
        let word = self.take(|c| is_word_character(c) || c == '.');
        let start = self.at - word.len();
        let known = TYPES.iter().find(|(name, _)| *name == word).map(|(_, kind)| *kind);
        let Some(kind) = known.or(self.is_shipped.then_some(Kind::Other)) else {
            let help = match word {
                "" => return Err(self.unexpected("a type")),
                "None" | "void" => "an op with no result ends in `-> ()`".into(),
                "List" | "list" | "Optional" | "Tuple" | "tuple" => EXAMPLE.into(),
                _ if self.rest().starts_with([':', ',', ')', '=']) => {
                    format!("the type comes before the name: {EXAMPLE}")
                }
                _ => suggest(word.trim_start_matches("torch."), TYPES.map(|(name, _)| name)),
            };
            return Err(self.mistake(word, format!("unknown type `{word}`"), &help));
        };
        let mut ty = Type { kind, is_optional: false, list: None };
        let (mut set, mut is_written, mut end) = (None, false, self.at);
        loop {
            if (kind == Kind::Tensor || known.is_none()) && self.eat("(") {
                // What follows `Dict(` is no alias set.
                set = Some(self.take(is_word_character)).filter(|_| kind == Kind::Tensor);
                is_written |= self
                    .take(|c| c == ' ' || is_word_character(c) || "!->*|,".contains(c))
                    .contains('!');
                self.expect(")")?;
            } else if kind == Kind::Tensor && self.eat("!") {
                is_written = true;
            } else if self.eat("?") {
                ty.is_optional = true;
            } else if ty.list.is_none() && self.eat("[") {
                let digits = self.take(|c| c.is_ascii_digit());
                let length = digits.parse().ok().filter(|length| *length <= MAX_LENGTH);
                if length.is_none() && !digits.is_empty() {
                    return Err(self.mistake(digits, "this is too long".into(), "write `[]`"));
                }
                self.expect("]")?;
                ty.list = Some(List { length, has_optional_items: ty.is_optional });
                ty.is_optional = false;
            } else {
                return Ok(Annotated { ty, set, is_written, range: start..end });
            }
            end = self.at;
        }
    }

    fn default(&mut self, kind: Kind, may_be_list: bool) -> Parsed<Literal> {
        if may_be_list && self.eat("[") {
            let mut items = Vec::new();
            self.list("]", |parser| parser.default(kind, false).map(|item| items.push(item)))?;
            return Ok(Literal::List(items));
        }
        if let Some(quote) = ["\"", "'"].into_iter().find(|quote| self.eat(quote)) {
            return self.string(quote).map(Literal::Str);
        }
        Ok(match self.take(|c| is_word_character(c) || "+-.".contains(c)) {
            "" => return Err(self.unexpected("a default")),
            "None" => Literal::None,
            "True" | "true" => Literal::Bool(true),
            "False" | "false" => Literal::Bool(false),
            // PyTorch prints these two enums by number; no other value is a default of ATen's.
            "4" if kind == Kind::DType => Literal::Str("int64".into()),
            "0" if kind == Kind::MemoryFormat => Literal::Str("contiguous_format".into()),
            // Such as `Mean`, `float16` and `contiguous_format`.
            word => (word.parse().map(Literal::Int).or_else(|_| word.parse().map(Literal::Float)))
                .unwrap_or_else(|_| {
                    Literal::Str(if kind == Kind::Str { word.into() } else { word.to_lowercase() })
                }),
        })
    }

    /// What comes before the closing `quote`. Only PyTorch's printing escapes characters.
    fn string(&mut self, quote: &str) -> Parsed<String> {
        let (mut text, mut rest) = (String::new(), self.text[self.at..].chars());
        while !rest.as_str().starts_with(quote) {
            match rest.next() {
                Some('\\') if self.is_shipped => text.extend(rest.next()),
                Some(c) => text.push(c),
                None => break,
            }
        }
        self.at = self.text.len() - rest.as_str().len();
        self.expect(quote).map(|()| text)
    }

    /// Items with commas between them, up to `close`.
    fn list(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        while !self.eat(close) {
            item(self)?;
            if !self.eat(",") && !self.rest().starts_with(close) {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
        }
        Ok(())
    }

    /// From the next character that is not blank.
    fn rest(&self) -> &'static str {
        self.text[self.at..].trim_start()
    }

    fn take(&mut self, test: impl Fn(char) -> bool) -> &'static str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|c| !test(c)).unwrap_or(rest.len())];
        self.at = self.text.len() - rest.len() + taken.len();
        taken
    }

    fn eat(&mut self, sign: &str) -> bool {
        let after = self.rest().strip_prefix(sign);
        self.at = after.map_or(self.at, |after| self.text.len() - after.len());
        after.is_some()
    }

    fn expect(&mut self, sign: &str) -> Parsed<()> {
        if self.eat(sign) { Ok(()) } else { Err(self.unexpected(&format!("`{sign}`"))) }
    }

    fn unexpected(&self, wanted: &str) -> Mistake {
        let (start, found) = (self.text.len() - self.rest().len(), self.rest().chars().next());
        let shown = found.map_or("the end of the schema".into(), |c| format!("`{c}`"));
        Mistake {
            range: start..start + found.map_or(0, char::len_utf8),
            message: format!("expected {wanted}, found {shown}"),
            help: EXAMPLE.into(),
        }
    }

    /// About `word`, which was just taken.
    fn mistake(&self, word: &str, message: String, help: &str) -> Mistake {
        Mistake { range: self.at - word.len()..self.at, message, help: help.into() }
    }
}
