//! JSON, as lines that are the same however the file was laid out. No tree is built, since that
//! takes many times the room of the text.

use std::borrow::Cow;
use std::fmt::{Display, Write};

use jsonc_parser::tokens::Token as Json;
use jsonc_parser::{Scanner, ScannerOptions};

use super::number::{Place, Printed, key};
use super::tokens::{Line, Lines, Location, Token};

/// Each object is read through once for its keys, so time grows with the depth.
const MAX_DEPTH: usize = 512;

struct Reader<'a> {
    text: &'a str,
    options: ScannerOptions,
    at: usize,
    path: String,
    open: Vec<Container<'a>>,
    /// The values at the top so far, and whether there are several, as in JSON Lines.
    records: usize,
    has_records: bool,
}

struct Container<'a> {
    /// The length of its path.
    path: usize,
    place: Place,
    items: Items<'a>,
}

enum Items<'a> {
    /// With the number of items so far.
    List(usize),
    /// The keys that are left, the last first, each with where its value starts.
    Object { keys: Vec<(Cow<'a, str>, usize)>, end: usize },
}

/// One line for each value, under its path, with the keys in order. JSON Lines are read as a list.
/// Its numbers are values, of which no digits are cut off.
pub fn lines(text: &str) -> Lines<'_> {
    let options = ScannerOptions { allow_non_finite_numbers: true, ..Default::default() };
    let (path, open) = Default::default();
    let mut reader =
        Some(Reader { text, options, at: 0, path, open, records: 0, has_records: false });
    Box::new(std::iter::from_fn(move || {
        let line = reader.as_mut()?.line().transpose()?;
        reader.take_if(|_| line.is_err());
        Some(line)
    }))
}

impl<'a> Reader<'a> {
    fn damaged(&self, cause: impl Display) -> String {
        let line = 1 + self.text[..self.at].matches('\n').count();
        format!("it is cut short, or not JSON: {cause} on line {line}")
    }

    /// The next token but comments, and where it ends.
    fn peek(&self) -> Result<Option<(Json<'a>, usize)>, String> {
        let mut scanner = Scanner::new(&self.text[self.at..], &self.options);
        loop {
            match scanner.scan().map_err(|cause| self.damaged(cause.kind()))? {
                Some(Json::CommentLine(_) | Json::CommentBlock(_)) => {}
                token => return Ok(token.map(|token| (token, self.at + scanner.token_end()))),
            }
        }
    }

    fn token(&mut self) -> Result<Json<'a>, String> {
        let (token, end) = self.peek()?.ok_or_else(|| self.damaged("it ends inside a value"))?;
        self.at = end;
        Ok(token)
    }

    fn takes(&mut self, wanted: &Json) -> Result<bool, String> {
        let found = self.peek()?.filter(|(token, _)| token == wanted);
        Ok(found.inspect(|(_, end)| self.at = *end).is_some())
    }

    /// After an item, whether its list or object ends with `close`.
    fn ends(&mut self, close: &Json) -> Result<bool, String> {
        match self.token()? {
            Json::Comma => self.takes(close),
            token if token == *close => Ok(true),
            _ => Err(self.damaged(format!("expected a comma or `{}`", close.as_str()))),
        }
    }

    /// Passes over a value, and gives its first token. It is checked when its turn comes.
    fn skip(&mut self) -> Result<Json<'a>, String> {
        let step = |token: &Json| match token {
            Json::OpenBrace | Json::OpenBracket => 1,
            Json::CloseBrace | Json::CloseBracket => -1,
            _ => 0i64,
        };
        let first = self.token()?;
        let mut depth = step(&first);
        while depth > 0 {
            depth += step(&self.token()?);
        }
        Ok(first)
    }

    fn line(&mut self) -> Result<Option<Line>, String> {
        while let Some(place) = self.advance()? {
            let Some(text) = self.value(place)? else { continue };
            let number = Printed::scan(&text).filter(|number| number.text == text);
            let token = number.map_or_else(
                || Token::Word(text.to_string()),
                |mut number| {
                    number.place = place;
                    Token::Number(number)
                },
            );
            let tokens = vec![Token::Word(self.path.clone()), token];
            let text = [&self.path, ": ", &text].concat();
            return Ok(Some(Line { location: Location::Path, text, tokens, is_rest: false }));
        }
        Ok(None)
    }

    /// Goes to the next value, and gives its place. The items of lists have the place of their list,
    /// so that a key's values are one series.
    fn advance(&mut self) -> Result<Option<Place>, String> {
        while let Some(mut container) = self.open.pop() {
            self.path.truncate(container.path);
            let mut place = container.place;
            match &mut container.items {
                Items::List(count) if *count > 0 && self.ends(&Json::CloseBracket)? => continue,
                Items::List(count) => {
                    let _ = write!(self.path, "[{count}]");
                    *count += 1;
                }
                Items::Object { keys, end } => {
                    let Some((name, start)) = keys.pop() else {
                        self.at = *end;
                        continue;
                    };
                    let is_plain =
                        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
                    let _ = if is_plain {
                        write!(self.path, ".{name}")
                    } else {
                        write!(self.path, "[{name:?}]")
                    };
                    (place.field, place.row) = (key((place.field, name)), key(&self.path));
                    self.at = start;
                }
            }
            self.open.push(container);
            return Ok(Some(place));
        }
        if self.peek()?.is_none() {
            return if self.records == 0 { Err("it is empty".into()) } else { Ok(None) };
        }
        if self.records == 0 {
            self.skip()?;
            (self.has_records, self.at) = (self.peek()?.is_some(), 0);
        }
        self.records += 1;
        self.path =
            if self.has_records { format!("record {}: $", self.records) } else { "$".into() };
        Ok(Some(Place { row: self.records as u64, ..Place::default() }))
    }

    /// The text of the value here, unless it has items, which then come next.
    fn value(&mut self, mut place: Place) -> Result<Option<Cow<'a, str>>, String> {
        let items = match self.token()? {
            _ if self.open.len() > MAX_DEPTH => return Err(self.damaged("it is nested too deeply")),
            Json::OpenBracket if self.takes(&Json::CloseBracket)? => return Ok(Some("[]".into())),
            Json::OpenBrace if self.takes(&Json::CloseBrace)? => return Ok(Some("{}".into())),
            Json::OpenBracket => {
                place.row = key(&self.path);
                Items::List(0)
            }
            Json::OpenBrace => self.object(&mut place)?,
            Json::Null => return Ok(Some("null".into())),
            Json::Boolean(value) => return Ok(Some(value.to_string().into())),
            Json::Number(text) => return Ok(Some(text.into())),
            Json::String(text) => return Ok(Some(format!("{text:?}").into())),
            _ => return Err(self.damaged("expected a value")),
        };
        self.open.push(Container { path: self.path.len(), place, items });
        Ok(None)
    }

    /// Its strings say what its numbers are, so they go into the label of `place`.
    fn object(&mut self, place: &mut Place) -> Result<Items<'a>, String> {
        let (mut keys, mut strings) = (Vec::new(), 0u64);
        while keys.is_empty() || !self.ends(&Json::CloseBrace)? {
            let name = match (self.token()?, self.token()?) {
                (Json::String(name), Json::Colon) => name,
                (Json::Word(name) | Json::Number(name), Json::Colon) => name.into(),
                _ => return Err(self.damaged("expected a key and a colon")),
            };
            keys.push((name, self.at));
            if let Json::String(text) = self.skip()? {
                // A sum, since the order of the keys does not count.
                strings = strings.wrapping_add(key(text));
            }
        }
        place.label = key((place.label, strings));
        keys.sort_unstable_by(|a, b| b.cmp(a));
        Ok(Items::Object { keys, end: self.at })
    }
}
