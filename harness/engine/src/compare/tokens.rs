//! Text as lines of words and numbers.

use twinsor_core::tolerance::Tolerance;

use super::number::Printed;

/// The tolerance, and whether it is the default.
pub type Test = (Tolerance, bool);

pub enum Token {
    Word(String),
    Number(Printed),
}

/// A longer line comes in parts of about this many tokens, so that none takes much memory.
pub const PART: usize = 4096;

/// A file's lines, which are made as they are read. The error is the last of them.
pub type Lines<'a> = Box<dyn Iterator<Item = Result<Line, String>> + 'a>;

/// Where a line is, in the terms of its format.
#[derive(Clone, Copy, PartialEq)]
pub enum Location {
    Line(usize),
    Row(usize),
    /// The path that is its first token.
    Path,
}

pub struct Line {
    pub location: Location,
    pub text: String,
    pub tokens: Vec<Token>,
    /// Whether it is a later part of a long line.
    pub is_rest: bool,
}

impl Line {
    pub fn new(location: Location, text: String, mut tokens: Vec<Token>) -> Self {
        Printed::settle(&mut numbers(&mut tokens).collect::<Vec<_>>());
        Self { location, text, tokens, is_rest: false }
    }

    pub fn matches(&self, current: &Self, test: &Test) -> bool {
        self.tokens.len() == current.tokens.len()
            && self.tokens.iter().zip(&current.tokens).all(|(a, b)| a.matches(b, test))
    }

    /// Where in the text the first `count` tokens end.
    pub fn end_of_tokens(&self, count: usize) -> usize {
        self.tokens.iter().take(count).fold(0, |end, token| {
            let own = match token {
                Token::Word(word) => word,
                Token::Number(number) => &number.text,
            };
            self.text[end..].find(own.as_str()).map_or(end, |at| end + at + own.len())
        })
    }

    pub fn place(&self) -> String {
        match (self.location, self.tokens.first()) {
            (Location::Line(number), _) => format!("line {number}"),
            (Location::Row(number), _) => format!("row {number}"),
            (Location::Path, Some(Token::Word(path))) => path.clone(),
            (Location::Path, _) => String::new(),
        }
    }
}

impl Token {
    pub fn matches(&self, current: &Self, (tolerance, is_scaled): &Test) -> bool {
        match (self, current) {
            (Self::Word(a), Self::Word(b)) => a == b,
            (Self::Number(a), Self::Number(b)) => a.matches(b, tolerance, *is_scaled),
            _ => false,
        }
    }
}

pub fn numbers(tokens: &mut [Token]) -> impl Iterator<Item = &mut Printed> {
    tokens
        .iter_mut()
        .filter_map(|token| if let Token::Number(number) = token { Some(number) } else { None })
}

/// `0,5` may be one number or two, and is neither `0,05` nor `-0,5`. So its pieces go by their digits.
pub fn is_piece(before: &str, number: &Printed, after: &str) -> bool {
    if !number.may_be_piece() {
        return false;
    }
    let is_digit = |c: char| c.is_ascii_digit();
    let is_joined = |mark| before.strip_suffix(mark).is_some_and(|rest| rest.ends_with(is_digit));
    // Three in a row are a list, in which only leading zeros are suspect.
    let is_last = |rest: &str| rest.strip_prefix(',').and_then(Printed::scan).is_none();
    let is_plain = !number.text.contains(['e', 'E']);
    let is_end = is_joined('.') || (is_joined(',') && (is_plain || is_last(after)));
    let fraction = || after.strip_prefix(',').and_then(Printed::scan).filter(Printed::is_bare);

    let is_start = || fraction().is_some_and(|own| is_last(&after[1 + own.text.len()..]));
    (is_end && number.is_bare()) || (is_plain && !is_joined(',') && is_start())
}

pub fn tokens(text: &str) -> Vec<Token> {
    let (mut tokens, mut at) = (Vec::new(), 0);
    while at < text.len() {
        at = scan(text, at, &mut tokens);
    }
    tokens
}

/// Adds the token at `at`, unless that is spacing, and gives its end. A digit inside a name, as in
/// `layer1`, is part of that word.
pub fn scan(text: &str, at: usize, to: &mut Vec<Token>) -> usize {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (before, rest) = text.split_at(at);
    let first = rest.chars().next().unwrap_or(' ');
    if first.is_whitespace() {
        return at + first.len_utf8();
    }
    // A sign may be all that parts two numbers in fixed columns.
    let follows_number =
        || matches!(to.last(), Some(Token::Number(last)) if last.text.contains('.'));
    let may_start = !before.ends_with(is_word) || (first == '-' && follows_number());
    if let Some(mut number) = may_start.then(|| Printed::scan(rest)).flatten() {
        let end = at + number.text.len();
        number.is_piece = is_piece(before, &number, &text[end..]);
        to.push(Token::Number(number));
        return end;
    }
    let is_part = |c: char| is_word(c) || (c == '.' && first.is_ascii_digit());
    let length = if is_word(first) {
        rest.find(|c| !is_part(c)).unwrap_or(rest.len())
    } else {
        first.len_utf8()
    };
    to.push(Token::Word(rest[..length].into()));
    at + length
}

/// The words that stand with a number.
pub fn words(tokens: &[Token]) -> impl Iterator<Item = &String> {
    tokens.iter().filter_map(|token| match token {
        Token::Word(word) if word.contains(char::is_alphabetic) => Some(word),
        _ => None,
    })
}
