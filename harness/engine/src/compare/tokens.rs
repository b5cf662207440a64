//! Text as lines of words and numbers.

use twinsor_core::tolerance::Tolerance;

use super::number::{Place, Printed, key};

/// The tolerance, and whether it is the default.
pub type Test = (Tolerance, bool);

pub enum Token {
    Word(String),
    Number(Printed),
}

pub struct Line {
    /// Where it is, in the words of its format, if that is not by its number.
    pub place: Option<String>,
    pub text: String,
    pub tokens: Vec<Token>,
}

impl Line {
    pub fn new(text: String, mut tokens: Vec<Token>) -> Self {
        Printed::settle(&mut numbers(&mut tokens).collect::<Vec<_>>());
        Self { place: None, text, tokens }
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

    pub fn place(&self, at: usize) -> String {
        self.place.clone().unwrap_or(format!("line {}", at + 1))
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
    let is_digit = |c: char| c.is_ascii_digit();
    let is_joined = |mark| before.strip_suffix(mark).is_some_and(|rest| rest.ends_with(is_digit));
    // Three in a row are a list, in which only leading zeros are suspect.
    let is_last = |rest: &str| rest.strip_prefix(',').and_then(Printed::scan).is_none();
    let is_plain = !number.text.contains(['e', 'E']);
    let is_end = is_joined('.') || (is_joined(',') && (is_plain || is_last(after)));
    let fraction = after.strip_prefix(',').and_then(Printed::scan).filter(Printed::is_bare);
    let is_grouped = number.text.split('.').skip(1).all(|group| group.len() == 3);
    let is_start = fraction.is_some_and(|own| is_last(&after[1 + own.text.len()..]));
    (is_end && number.is_bare()) || (is_start && is_grouped && is_plain && !is_joined(','))
}

/// A digit inside a name, as in `layer1`, is part of that word.
pub fn tokens(text: &str) -> Vec<Token> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut tokens, mut at) = (Vec::new(), 0);
    while let Some(first) = text[at..].chars().next() {
        let (rest, is_glued) = (&text[at..], text[..at].ends_with(is_word));
        // A sign may be all that parts two numbers in fixed columns.
        let follows_number =
            matches!(tokens.last(), Some(Token::Number(last)) if last.text.contains('.'));
        let may_start = !is_glued || (follows_number && first == '-');
        if let Some(mut number) = may_start.then(|| Printed::scan(rest)).flatten() {
            let before = &text[..at];
            at += number.text.len();
            number.is_piece = is_piece(before, &number, &text[at..]);
            tokens.push(Token::Number(number));
            continue;
        }
        let is_part = |c: char| is_word(c) || (c == '.' && first.is_ascii_digit());
        let length = if is_word(first) {
            rest.find(|c| !is_part(c)).unwrap_or(rest.len())
        } else {
            first.len_utf8()
        };
        tokens.extend((!first.is_whitespace()).then(|| Token::Word(rest[..length].into())));
        at += length;
    }
    tokens
}

/// The words that stand with a number.
pub fn words(tokens: &[Token]) -> impl Iterator<Item = &String> {
    tokens.iter().filter_map(|token| match token {
        Token::Word(word) if word.contains(char::is_alphabetic) => Some(word),
        _ => None,
    })
}

/// A number goes with the last words before it, also on an earlier line.
pub fn of_text(text: &str) -> Result<Vec<Line>, String> {
    let mut label = 0;
    let line = |(row, line): (u64, &str)| {
        let mut tokens = tokens(line);
        for run in tokens.split_inclusive_mut(|token| matches!(token, Token::Number(_))) {
            if words(run).next().is_some() {
                label = key(Vec::from_iter(words(run)));
            }
            numbers(run).for_each(|number| number.place = Place { field: 0, label, row });
        }
        Line::new(line.trim_end().into(), tokens)
    };
    Ok((0..).zip(text.trim_end().lines()).map(line).collect())
}
