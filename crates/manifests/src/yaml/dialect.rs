//! Where kubectl's YAML syntax parts from the standard's, which the parser follows.

use std::borrow::Cow;

use serde_saphyr::granit_parser::{
    ErrorKind, Marker, ScalarStyle, ScanError, Scanner, StrInput, TokenType,
};

use crate::{Error, MAX_BYTES, Problem};

/// Prepares the documents of one file, which share an allowance for scanning again.
#[derive(Default)]
pub(super) struct Dialect {
    rescanned_bytes: usize,
}

/// What ends a scan early.
enum Stop {
    /// kubectl reads the text as if it had a space at this offset.
    MissingSpace(usize),
    /// kubectl refuses the text at this offset.
    Refused(usize, Problem),
}

impl Dialect {
    /// Refuses what only the standard allows, and adds the spaces that only the standard needs.
    /// Other faults are left for the parser to report.
    pub(super) fn standardize<'t>(
        &mut self,
        text: &'t str,
        first_line: usize,
    ) -> Result<Cow<'t, str>, Error> {
        let mut text = Cow::Borrowed(text);
        loop {
            match scan(&text) {
                Err(Stop::MissingSpace(offset)) if self.rescanned_bytes < MAX_BYTES => {
                    self.rescanned_bytes += text.len();
                    text.to_mut().insert(offset, ' ');
                }
                Err(Stop::Refused(offset, problem)) => {
                    return Err(problem.at(first_line + text[..offset].matches('\n').count()));
                }
                Ok(()) | Err(Stop::MissingSpace(_)) => return Ok(text),
            }
        }
    }
}

fn scan(text: &str) -> Result<(), Stop> {
    let offset = |marker: Marker| marker.byte_offset().unwrap_or_default();
    let (mut indents, mut flow_depth) = (Vec::new(), 0_usize);
    let (mut previous, mut previous_end) = (TokenType::StreamStart, 0);
    for token in Scanner::new(StrInput::new(text)) {
        let (span, token) = match token {
            Ok(token) => token.into_parts(),
            Err(error) => return missing_space(text, &error).map_or(Ok(()), Err),
        };
        let (start, end) = (offset(span.start), offset(span.end));
        let gap = text.get(previous_end..start).unwrap_or_default();
        let indent = indents.last().copied().unwrap_or_default();
        let tab = match previous {
            TokenType::StreamStart => gap.find('\t'),
            // The next lines may continue it, so tabs are free there past its block's indent.
            TokenType::Scalar(ScalarStyle::Plain, _) => leading_tab(gap, indent),
            _ if flow_depth > 0 => None,
            _ => leading_tab(gap, usize::MAX),
        };
        refuse_tab(previous_end, tab)?;
        match &token {
            TokenType::Anchor(_) | TokenType::Alias(_) => check_name(text, start)?,
            TokenType::Scalar(
                ScalarStyle::Plain | ScalarStyle::Literal | ScalarStyle::Folded,
                _,
            ) => {
                let lines = text.get(start..end).unwrap_or_default();
                refuse_tab(start, leading_tab(lines, indent))?;
                // A `|` or `>` text ends within the indentation of the line after it.
                let after = text.get(end..).unwrap_or_default().trim_start_matches(' ');
                let is_new_line = lines.trim_end_matches(' ').ends_with('\n');
                refuse_tab(end, (is_new_line && after.starts_with('\t')).then_some(0))?;
            }
            // The scanner puts an entry after its dash and the white space that follows.
            TokenType::BlockEntry => {
                let line = gap.rsplit('\n').next().unwrap_or_default();
                let rest = line.trim_start_matches(['-', ' ']);
                refuse_tab(previous_end, rest.starts_with('\t').then_some(gap.len() - rest.len()))?;
            }
            TokenType::BlockMappingStart | TokenType::BlockSequenceStart => {
                indents.push(span.start.col());
            }
            TokenType::BlockEnd => drop(indents.pop()),
            TokenType::FlowMappingStart | TokenType::FlowSequenceStart => flow_depth += 1,
            TokenType::FlowMappingEnd | TokenType::FlowSequenceEnd => {
                flow_depth = flow_depth.saturating_sub(1);
            }
            _ => {}
        }
        (previous, previous_end) = (token, previous_end.max(end));
    }
    Ok(())
}

fn refuse_tab(start: usize, tab: Option<usize>) -> Result<(), Stop> {
    tab.map_or(Ok(()), |tab| Err(Stop::Refused(start + tab, Problem::Tab)))
}

/// Finds a tab that only spaces, at most `max_spaces` of them, part from a line break before it.
fn leading_tab(text: &str, max_spaces: usize) -> Option<usize> {
    text.match_indices('\n').find_map(|(line_break, _)| {
        let line = &text[line_break + 1..];
        let spaces = line.find(|c| c != ' ')?;
        (line[spaces..].starts_with('\t') && spaces <= max_spaces)
            .then_some(line_break + 1 + spaces)
    })
}

/// Checks the anchor or alias at `start`. To kubectl, a `:` is not part of its name.
fn check_name(text: &str, start: usize) -> Result<(), Stop> {
    let name = text.get(start + 1..).unwrap_or_default();
    let rest = name.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "-_".contains(c));
    match rest.chars().next() {
        None | Some(' ' | '\t' | '\r' | '\n' | ',' | ']' | '}') => Ok(()),
        Some(':') if rest.len() < name.len() => Err(Stop::MissingSpace(text.len() - rest.len())),
        Some(_) => Err(Stop::Refused(start, Problem::AnchorName)),
    }
}

fn missing_space(text: &str, error: &ScanError) -> Option<Stop> {
    let offset = error.marker().byte_offset()?;
    match (error.kind(), text.get(offset..)?.chars().next()?) {
        (ErrorKind::CommentNotSeparated, '#') => Some(Stop::MissingSpace(offset)),
        (ErrorKind::SimpleKeyExpected, '*') => check_name(text, offset).err(),
        _ => None,
    }
}
