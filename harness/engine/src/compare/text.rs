//! Plain text as lines. A printed array has a line for each of its rows, however it was wrapped.

use std::ops::Range;

use twinsor_dumps::printed::{before_wrapper, closing, named_dtype};

use super::number::{Place, key};
use super::tokens::{Line, Lines, Location, PART, Token, numbers, scan, tokens, words};

/// What printers say after an array that tells nothing of its values.
const REMARKS: [&str; 6] = ["dtype", "shape", "device", "grad_fn", "requires_grad", "weak_type"];

/// The most bytes of such remarks.
const MAX_REMARKS: usize = 300;

/// A line that was wrapped by its width is at least this long, and this near to the longest.
const WIDE: usize = 40;
const RAGGED: usize = 25;

#[derive(Default)]
struct Reader<'a> {
    text: &'a str,
    at: usize,
    /// The lines of the file before `at`, and the rows that have been given out.
    newlines: usize,
    row: u64,
    is_in_line: bool,
    /// The last words, which go with the numbers that follow, also on a later line.
    label: u64,
    /// Up to here, line breaks and commas are only spacing.
    array_end: usize,
    /// What is passed over after the array.
    remarks: Range<usize>,
    /// No array starts before this.
    searched: usize,
}

pub fn lines(text: &str) -> Lines<'_> {
    Box::new(Reader { text: text.trim_end(), ..Reader::default() }.map(Ok))
}

/// All of the text as one array.
pub fn unwrapped(text: &str) -> Lines<'_> {
    Box::new(Reader { text: text.trim_end(), array_end: text.len(), ..Reader::default() }.map(Ok))
}

/// Whether both are bare numbers on lines that were wrapped, and not alike. Two full tables of
/// different widths are of different shapes.
pub fn is_rewrapped(texts: &[String; 2]) -> bool {
    let counts = |text| str::lines(str::trim_end(text)).map(|line| elements(line).count());
    let is_table = |text| {
        let first = counts(text).next().unwrap_or(0);
        first > 1 && counts(text).nth(1).is_some() && counts(text).all(|count| count == first)
    };
    let is_wrapped = |text| {
        let widths = || str::lines(str::trim_end(text)).map(str::len);
        let (first, widest) = (counts(text).next().unwrap_or(0), widths().max().unwrap_or(0));
        let by_count = counts(text).rev().skip(1).all(|count| count == first)
            && counts(text).next_back() <= Some(first);
        by_count || widths().rev().skip(1).all(|width| width >= WIDE && width + RAGGED >= widest)
    };
    let is_number = |word: &str| word.parse::<f64>().is_ok();
    let [golden, current] = texts.each_ref().map(String::as_str);
    [golden, current].iter().all(|text| elements(text).take(PART).all(is_number))
        && !counts(golden).eq(counts(current))
        && counts(golden).sum::<usize>() == counts(current).sum::<usize>()
        && !(is_table(golden) && is_table(current))
        && [golden, current].iter().all(|text| is_wrapped(text) && elements(text).all(is_number))
}

fn is_spacing(c: char) -> bool {
    c.is_whitespace() || c == ','
}

fn elements(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_spacing).filter(|word| !word.is_empty())
}

/// The length of the array that `text` starts with, or else how far it looked like one.
fn array_length(text: &str) -> Result<usize, usize> {
    let (mut at, mut depth, mut has_elements) = (0, 0, false);
    while let Some(first) = text[at..].chars().next() {
        let length = match first {
            '[' | ']' => 1,
            _ if is_spacing(first) => first.len_utf8(),
            _ => {
                let end = text[at..].find(|c| is_spacing(c) || c == '[' || c == ']');
                let word = &text[at..end.map_or(text.len(), |end| at + end)];
                let is_named = |own: &&str| own.eq_ignore_ascii_case(word.trim_end_matches('j'));
                let is_element = first.is_ascii_digit()
                    || "+-−.…".contains(first)
                    || ["nan", "inf", "infinity", "true", "false", "none"].iter().any(is_named);
                has_elements = is_element.then_some(true).ok_or(at)?;
                word.len()
            }
        };
        (at, depth) = (at + length, depth + i64::from(first == '[') - i64::from(first == ']'));
        if depth == 0 {
            return if has_elements { Ok(at) } else { Err(at) };
        }
    }
    Err(at)
}

impl Reader<'_> {
    /// Notes the array that starts here, if one does, and takes the `tensor(` before it back.
    fn enter_array(&mut self, line_start: usize, found: &mut Vec<Token>) {
        let end = match array_length(&self.text[self.at..]) {
            Ok(length) => self.at + length,
            Err(length) => return self.searched = self.at + length,
        };
        self.array_end = end;
        let lead = &self.text[line_start..self.at];
        let after = self.text[end..].char_indices().nth(MAX_REMARKS);
        let after = &self.text[end..after.map_or(self.text.len(), |(length, _)| end + length)];
        let Some((bare, length)) =
            before_wrapper(lead).and_then(|bare| Some((bare, closing(after)?)))
        else {
            return;
        };
        self.array_end = end + length;
        let is_remark = |word: &str| match word.split_once('=') {
            Some((key, _)) => REMARKS.contains(&key),
            // The rest of a shape.
            None => {
                after.contains("shape=")
                    && word.trim_end_matches(')').bytes().all(|c| c.is_ascii_digit())
            }
        };
        if elements(&after[..length]).all(is_remark) {
            found.truncate(found.len().saturating_sub(tokens(&lead[bare.len()..]).len()));
            self.remarks = end..end + length + 1;
        }
    }

    /// Reads up to the end of a line or of a part of one, and gives where its text ends.
    fn read(&mut self, found: &mut Vec<Token>) -> usize {
        let start = self.at;
        let ends_in =
            |found: &[Token], mark| matches!(found.last(), Some(Token::Word(own)) if own == mark);
        self.is_in_line = false;
        while let Some(first) = self.text[self.at..].chars().next() {
            let is_in_array = self.at < self.array_end;
            match first {
                _ if self.remarks.contains(&self.at) => {
                    // Floats of any dtype are compared by their values.
                    let dtype = named_dtype(&self.text[self.remarks.clone()]);
                    let dtype = dtype.filter(|dtype| dtype.format().is_none());
                    found.extend(dtype.map(|dtype| Token::Word(dtype.name().into())));
                    self.at = self.remarks.end;
                }
                '\n' if !is_in_array => {
                    self.at += 1;
                    return self.at - 1;
                }
                _ if first.is_whitespace() || (is_in_array && first == ',') => {
                    self.at += first.len_utf8()
                }
                '[' if is_in_array && ends_in(found, "]") => break,
                // A part does not end between `tensor(` and its array.
                _ if found.len() >= PART + usize::from(ends_in(found, "(")) => {
                    self.is_in_line = true;
                    break;
                }
                _ => {
                    if first == '[' && !is_in_array && self.at >= self.searched {
                        self.enter_array(start, found);
                    }
                    self.at = scan(self.text, self.at, found);
                }
            }
        }
        self.at
    }
}

impl Iterator for Reader<'_> {
    type Item = Line;

    fn next(&mut self) -> Option<Line> {
        let (start, is_rest, mut found) = (self.at, self.is_in_line, Vec::new());
        (start < self.text.len()).then_some(())?;
        let end = self.read(&mut found);
        let location = Location::Line(self.newlines + 1);
        self.newlines += self.text[start..self.at].matches('\n').count();
        self.row += u64::from(!is_rest);
        for run in found.split_inclusive_mut(|token| matches!(token, Token::Number(_))) {
            if words(run).next().is_some() {
                self.label = key(Vec::from_iter(words(run)));
            }
            let place = Place { field: 0, label: self.label, row: self.row };
            numbers(run).for_each(|number| number.place = place);
        }
        let mut pieces = self.text[start..end].trim_end().lines();
        let first = pieces.next().unwrap_or_default().to_string();
        let text = pieces.fold(first, |text, piece| text + " " + piece.trim());
        Some(Line { is_rest, ..Line::new(location, text, found) })
    }
}
