//! Divides a file's text into documents.

use serde_json::{Deserializer, Value};

use crate::{Error, Ignored, MAX_MIB, Problem, yaml};

/// One document, which is null if it is empty.
pub(crate) struct Document {
    pub value: Value,
    pub line: usize,
}

/// Text that opens with `{` is a JSON stream. If its first or second value turns out not to be
/// JSON, kubectl takes the rest for YAML, and so does this.
pub(crate) fn parse(text: &str, ignored: &mut Vec<Ignored>) -> Result<Vec<Document>, Error> {
    let mut documents = Vec::new();
    let (mut rest, mut line) = (text, 1);
    let mut json_error = None;
    if text.trim_start().starts_with('{') {
        let mut values = Deserializer::from_str(text).into_iter();
        while let Some(value) = values.next() {
            let mut value = match value {
                Ok(value) => value,
                Err(error) if documents.len() < 2 => {
                    json_error = Some(syntax(&error));
                    break;
                }
                Err(error) => return Err(syntax(&error)),
            };
            respell_numbers(&mut value);
            let consumed = &text[text.len() - rest.len()..values.byte_offset()];
            let blank_lines = line_breaks(consumed) - line_breaks(consumed.trim_start());
            documents.push(Document { value, line: line + blank_lines });
            line += line_breaks(consumed);
            rest = &text[values.byte_offset()..];
        }
    }
    let mut reader = yaml::Reader::new(ignored, MAX_MIB);
    for (first_line, section) in sections(rest, line)? {
        // Text that is neither was most likely meant as JSON.
        let json_error = json_error.take().filter(|_| first_line == line);
        documents.extend(reader.document(&section, first_line).map_err(|error| match error {
            Error::Malformed { problem: Problem::Syntax(_), .. } => json_error.unwrap_or(error),
            _ => error,
        })?);
    }
    Ok(documents)
}

/// kubectl cuts YAML at each `---` before it parses it, so anchors do not carry over.
fn sections(text: &str, mut first_line: usize) -> Result<Vec<(usize, String)>, Error> {
    let mut sections = Vec::new();
    let mut section = String::new();
    for (number, line) in (first_line..).zip(text.lines()) {
        if let Some(after) = line.strip_prefix("---").map(str::trim) {
            if !after.is_empty() && !after.starts_with('#') {
                return Err(Problem::TextAfterSeparator.at(number));
            }
            if !section.is_empty() {
                sections.push((first_line, std::mem::take(&mut section)));
            }
            first_line = number + 1;
        } else {
            section.extend([line, "\n"]);
        }
    }
    sections.push((first_line, section));
    Ok(sections)
}

fn syntax(error: &serde_json::Error) -> Error {
    Problem::Syntax(format!("not JSON: {error}")).at(error.line())
}

fn line_breaks(text: &str) -> usize {
    text.matches('\n').count()
}

fn respell_numbers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            *value = number.as_f64().map_or(Value::Null, yaml::number);
        }
        Value::Array(items) => items.iter_mut().for_each(respell_numbers),
        Value::Object(fields) => fields.values_mut().for_each(respell_numbers),
        _ => {}
    }
}
