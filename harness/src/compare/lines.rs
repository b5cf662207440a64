//! Text as lines of words and numbers. Numbers are compared as numbers, and spacing is not compared.

use std::time::Duration;

use similar::TextDiff;
use twinsor_protocol::DType;

use super::number::Printed;
use super::{Compared, Settings, Side};
use crate::doc::decode_text;
use crate::judge::{Outcome, Verdict, assert_close};
use crate::text::{clipped, counted};
use crate::tolerance::Tolerance;

/// How much of a diff is kept, and how long the search for the shortest one may take.
const DIFF_LINES: usize = 40;
const DIFF_WIDTH: usize = 200;
const DIFF_TIME: Duration = Duration::from_secs(2);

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

    fn matches(&self, current: &Self, tolerance: &Tolerance) -> bool {
        self.tokens.len() == current.tokens.len()
            && self.tokens.iter().zip(&current.tokens).all(|(a, b)| a.matches(b, tolerance))
    }
}

impl Token {
    fn matches(&self, current: &Self, tolerance: &Tolerance) -> bool {
        match (self, current) {
            (Self::Word(a), Self::Word(b)) => a == b,
            (Self::Number(a), Self::Number(b)) => a.matches(b, tolerance),
            _ => false,
        }
    }
}

pub fn numbers(tokens: &mut [Token]) -> impl Iterator<Item = &mut Printed> {
    tokens
        .iter_mut()
        .filter_map(|token| if let Token::Number(number) = token { Some(number) } else { None })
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
        if let Some(number) = may_start.then(|| Printed::scan(rest)).flatten() {
            at += number.text.len();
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

pub fn of_text(text: &str) -> Result<Vec<Line>, String> {
    Ok(text
        .trim_end()
        .lines()
        .map(|line| Line::new(line.trim_end().into(), tokens(line)))
        .collect())
}

pub(super) fn compare(
    golden: &Side,
    current: &Side,
    settings: &Settings,
    parse: fn(&str) -> Result<Vec<Line>, String>,
) -> Compared {
    let read = |side: &Side| {
        decode_text(&side.bytes)
            .ok_or("it is not text".into())
            .and_then(|text| parse(&text))
            .map_err(|cause| side.unreadable(cause))
    };
    let (golden, current) = (read(golden)?, read(current)?);
    // Text does not say its dtype, and most of it comes from f32.
    let tolerance = settings.tolerance(assert_close(DType::F32), None);
    let is_same = |at: usize, other: usize| {
        golden.get(at).zip(current.get(other)).is_some_and(|(a, b)| a.matches(b, &tolerance))
    };
    let bad: Vec<_> = (0..golden.len().max(current.len())).filter(|&at| !is_same(at, at)).collect();
    let Some(&first) = bad.first() else { return Ok(Outcome::default()) };

    // Lines that match are given the golden's text, so that the diff shows only those that do not.
    let from_end = |at: usize| (at + golden.len()).checked_sub(current.len());
    let shown = |at: usize| {
        [Some(at), from_end(at)]
            .into_iter()
            .flatten()
            .find(|&own| is_same(own, at))
            .map_or(&current[at], |own| &golden[own])
    };
    let new: Vec<_> = (0..current.len()).map(|at| shown(at).text.as_str()).collect();
    let old: Vec<_> = golden.iter().map(|line| line.text.as_str()).collect();
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_slices(&old, &new);
    let diff = diff.unified_diff().context_radius(2).header("golden", "current").to_string();
    let mut lines: Vec<_> =
        diff.lines().take(DIFF_LINES).map(|line| clipped(line, DIFF_WIDTH)).collect();
    lines.extend(diff.lines().nth(DIFF_LINES).map(|_| "...".into()));

    let place = golden
        .get(first)
        .or(current.get(first))
        .and_then(|line| line.place.clone())
        .unwrap_or(format!("line {}", first + 1));
    let mut message = match golden.len() == current.len() {
        true => format!(
            "differs in {} of {}, first at {place}",
            bad.len(),
            counted(golden.len(), "line")
        ),
        false => format!(
            "has {} where the golden has {}, and first differs at {place}",
            counted(current.len(), "line"),
            golden.len()
        ),
    };
    let pairs = golden
        .get(first)
        .zip(current.get(first))
        .into_iter()
        .flat_map(|(a, b)| a.tokens.iter().zip(&b.tokens));
    if let Some((Token::Number(a), Token::Number(b))) =
        pairs.into_iter().find(|(a, b)| !a.matches(b, &tolerance))
    {
        message += &format!(
            ": current {}, golden {}\ntolerance: {}, and the digits printed",
            clipped(&b.text, 40),
            clipped(&a.text, 40),
            tolerance.describe(false)
        );
    }
    Ok(Outcome { diff: lines.join("\n"), ..Outcome::new(Verdict::Different, message) })
}
