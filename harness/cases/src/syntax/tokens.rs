//! The words, numbers and signs of a line.

use twinsor_core::diagnostic::{Diagnostic, Result, Span};
use twinsor_core::document::Node;

use super::{Form, Number, locate};

pub struct Parser<'a> {
    node: &'a Node,
    text: &'a str,
    /// Where the text starts in the node's span, if it stands there as it is.
    base: Option<usize>,
    pub at: usize,
    /// Brackets that are open. Inside one, a line may go on.
    pub brackets: usize,
    /// Expressions that are open.
    pub nesting: usize,
}

fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || "_$".contains(c)
}

impl<'a> Parser<'a> {
    pub fn new(node: &'a Node) -> Result<Self> {
        let text = node.str()?;
        Ok(Self { node, text, base: node.span.text().find(text), at: 0, brackets: 0, nesting: 0 })
    }

    /// The text from the next character that is not blank or in a comment.
    pub fn rest(&mut self) -> &'a str {
        loop {
            let rest = &self.text[self.at..];
            self.at += match rest.chars().next() {
                Some('#') => rest.find('\n').unwrap_or(rest.len()),
                Some('\\') if rest.starts_with("\\\n") => 2,
                Some(c) if c.is_whitespace() && (c != '\n' || self.brackets > 0) => c.len_utf8(),
                _ => return rest,
            };
        }
    }

    pub fn peek(&mut self) -> Option<char> {
        self.rest().chars().next()
    }

    pub fn is_at_end(&mut self) -> bool {
        matches!(self.peek(), None | Some('\n' | ';'))
    }

    pub fn eat(&mut self, sign: &str) -> bool {
        let found = self.rest().starts_with(sign);
        self.at += if found { sign.len() } else { 0 };
        found
    }

    /// An `=` that is not the start of `==`.
    pub fn eat_assignment(&mut self) -> bool {
        !self.rest().starts_with("==") && self.eat("=")
    }

    /// Each of `words`, or none of them.
    pub fn eat_words(&mut self, words: &str) -> bool {
        let start = self.at;
        let found = words.split(' ').all(|word| self.word() == word);
        if !found {
            self.at = start;
        }
        found
    }

    fn take_while(&mut self, mut test: impl FnMut(char) -> bool) -> &'a str {
        let rest = &self.text[self.at..];
        let taken = &rest[..rest.find(|c| !test(c)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    pub fn word(&mut self) -> &'a str {
        self.peek();
        self.take_while(is_name_character)
    }

    /// With any dots, and with the `::` of an op that is called. Any other is part of a slice.
    pub fn name(&mut self) -> Option<&'a str> {
        self.peek().filter(|&c| c.is_alphabetic() || "_$".contains(c))?;
        let (start, dotted) = (self.at, |c| is_name_character(c) || c == '.');
        self.take_while(dotted);
        if let Some(op) = self.text[self.at..].strip_prefix("::")
            && op.starts_with(|c| is_name_character(c) && !c.is_numeric())
            && op.trim_start_matches(dotted).trim_start().starts_with('(')
        {
            self.at += 2;
            self.take_while(dotted);
        }
        Some(&self.text[start..self.at])
    }

    /// Without the blanks that a look ahead has passed.
    pub fn span(&self, start: usize) -> Span {
        let range = start..start + self.text[start..self.at].trim_end().len();
        match self.base {
            Some(base) => self.node.span.part(base + range.start..base + range.end),
            None => locate(self.node, range),
        }
    }

    pub fn unexpected(&mut self, wanted: &str) -> Diagnostic {
        let (rest, found, start) = (self.rest(), self.peek(), self.at);
        self.at += found.filter(|c| *c != '\n').map_or(0, char::len_utf8);
        let help = match found {
            Some('“' | '”' | '‘' | '’') => "use straight quotes",
            Some('!') => "write `~x` to negate a mask",
            Some('&' | '|') => "write `a & b` or `a | b`",
            _ if rest.starts_with("for ") => "there are no loops; a [matrix] repeats a case",
            None if self.brackets > 0 => "a bracket is still open",
            _ => "a line looks like `y = softmax(x, dim=-1)` or `y = x @ w + 1`",
        };
        let found =
            found.filter(|c| *c != '\n').map_or("the end of the line".into(), |c| format!("`{c}`"));
        self.span(start).error(format!("expected {wanted}, found {found}")).help(help)
    }

    pub fn string(&mut self, quote: char) -> Result<Form> {
        let start = self.at;
        self.at += 1;
        let text = self.take_while(|c| c != quote && c != '\n');
        if !self.text[self.at..].starts_with(quote) {
            return Err(self.span(start).error("this text never ends").help("close its quotes"));
        }
        self.at += 1;
        Ok(Form::Str(text.into()))
    }

    /// The least integer fits only with its sign, so that is read here.
    pub fn number(&mut self) -> Result<Form> {
        let start = self.at;
        let sign = if self.eat("-") { "-" } else { "" };
        let radix = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|(mark, _)| self.eat(mark));
        let mut previous = ' ';
        let digits = self.take_while(|c| {
            let follows_exponent = matches!(std::mem::replace(&mut previous, c), 'e' | 'E');
            let is_exponent_sign = follows_exponent && radix.is_none() && "+-".contains(c);
            c.is_ascii_alphanumeric() || "._".contains(c) || is_exponent_sign
        });
        let text = format!("{sign}{}", digits.replace('_', ""));
        let form = match (radix, text.strip_suffix(['j', 'J'])) {
            (None, Some(size)) => size.parse().map(Form::Imaginary).ok(),
            (None, None) if text.contains(['.', 'e', 'E']) => {
                text.parse().map(Number::Float).map(Form::Number).ok()
            }
            _ => i64::from_str_radix(&text, radix.map_or(10, |(_, radix)| radix))
                .map(Number::Int)
                .map(Form::Number)
                .ok(),
        };
        form.ok_or_else(|| {
            let typed = &self.text[start..self.at];
            (self.span(start).error(format!("`{typed}` is not a number that fits in 64 bits")))
                .help("numbers look like 3, -0.5 or 1e-5")
        })
    }
}
