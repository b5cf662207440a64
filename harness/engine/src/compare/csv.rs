//! CSV, as lines that are the same however the file was laid out.

use std::borrow::Cow;
use std::ops::Range;

use ::csv::{ReaderBuilder, StringRecord, StringRecordsIntoIter};

use super::number::{Place, Printed, key};
use super::tokens::{Line, Lines, Location, PART, Token, is_piece, numbers, tokens, words};

struct Reader<'a> {
    records: StringRecordsIntoIter<&'a [u8]>,
    separator: u8,
    /// The number of cells in the first row, if that names them.
    header: Option<Option<usize>>,
    /// The row that is being given out, its number, and its cells that are left.
    record: StringRecord,
    number: usize,
    left: Range<usize>,
    /// The rows of empty cells before it. Spreadsheets pad tables with them, so the last do not count.
    blanks: usize,
}

/// One line for each row.
pub fn lines(text: &str) -> Lines<'_> {
    // Excel may name its separator in a first line.
    let (named, text) = match text.split_once('\n') {
        Some((first, rest)) if first.len() == 5 && first.starts_with("sep=") => {
            (first.bytes().last(), rest)
        }
        _ => (None, text),
    };
    let unquoted = || text.trim_start().lines().next().unwrap_or_default().split('"').step_by(2);
    // A comma beside a semicolon is a decimal point, and a tab after a comma is only spacing.
    let has = |mark: &u8| {
        unquoted().flat_map(|part| part.split(",\t")).any(|part| part.contains(*mark as char))
    };
    let separator = named.or_else(|| [b';', b'\t'].into_iter().find(has)).unwrap_or(b',');
    let reader = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(text.trim_end_matches(['\n', ' ']).as_bytes());
    let (records, record) = (reader.into_records(), StringRecord::new());
    Box::new(Reader { records, separator, header: None, record, number: 0, left: 0..0, blanks: 0 })
}

impl Iterator for Reader<'_> {
    type Item = Result<Line, String>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.left.is_empty() {
            self.record = match self.records.next()? {
                Ok(record) => record,
                Err(cause) => return Some(Err(cause.to_string())),
            };
            // Spreadsheets pad rows with empty cells.
            let last = (0..self.record.len()).rfind(|at| !self.record[*at].trim().is_empty());
            self.left = 0..last.map_or(0, |last| last + 1);
            self.blanks += usize::from(last.is_none() && self.record.len() > 1);
            self.number += 1;
        }
        if self.blanks > 0 {
            self.blanks -= 1;
            return Some(Ok(Line::new(
                Location::Row(self.number - self.blanks - 1),
                String::new(),
                vec![],
            )));
        }
        let columns = self.left.start..self.left.end.min(self.left.start + PART / 2);
        self.left.start = columns.end;
        Some(Ok(self.line(columns)))
    }
}

impl Reader<'_> {
    fn line(&mut self, columns: Range<usize>) -> Line {
        let (record, separator, width) = (&self.record, self.separator, self.left.end);
        let cell = |column: usize| {
            let cell = record[column].trim();
            let pointed = (separator == b';').then(|| cell.replacen(',', ".", 1));
            let is_number =
                |own: &String| Printed::scan(own).is_some_and(|number| number.text == *own);
            pointed.filter(is_number).map_or(Cow::Borrowed(cell), Cow::Owned)
        };
        let cells: Vec<_> = columns.clone().map(cell).collect();
        let mut parsed: Vec<_> = cells.iter().map(|cell| tokens(cell)).collect();
        let names: Vec<_> = parsed.iter().flat_map(|cell| words(cell)).collect();
        let (label, is_named) = (key(&names), !names.is_empty());
        let header = *self.header.get_or_insert(is_named.then_some(width));
        // One column with decimal commas looks like two.
        let may_be_split = separator == b',' && header.is_none_or(|named| named < width);
        for (column, cell) in columns.clone().zip(&mut parsed) {
            let field = header.map_or(0, |_| column as u64);
            numbers(cell)
                .for_each(|own| own.place = Place { field, label, row: self.number as u64 });
            if let [Token::Number(own)] = &mut cell[..]
                && may_be_split
                && own.may_be_piece()
            {
                let before = column.checked_sub(1).map(|at| [&record[at], ","].concat());
                let after = (1..3).filter_map(|step| record.get(column + step));
                let after: String = after.flat_map(|cell| [",", cell]).collect();
                own.is_piece = is_piece(&before.unwrap_or_default(), own, &after);
            }
        }
        let end = |cell: Vec<Token>| cell.into_iter().chain([Token::Word(String::new())]);
        let tokens = parsed.into_iter().flat_map(end).collect();
        let quoted = |cell: Cow<'_, str>| {
            if cell.contains([',', '\n']) { format!("{cell:?}") } else { cell.into() }
        };
        let text = Vec::from_iter(cells.into_iter().map(quoted)).join(",");
        Line { is_rest: columns.start > 0, ..Line::new(Location::Row(self.number), text, tokens) }
    }
}
