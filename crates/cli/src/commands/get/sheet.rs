//! One table from the members' own, whose columns may differ.

use serde_json::Value;

use super::query::Answer;
use crate::table::columns;

const NONE: &str = "<none>";

pub(super) struct Sheet {
    is_wide: bool,
    shows_namespaces: bool,
    /// A name, and how many columns of that name precede it in a member's table.
    header: Vec<(String, usize)>,
    /// A row lacks the columns that were added after it.
    rows: Vec<Vec<String>>,
}

impl Sheet {
    pub(super) fn new(is_wide: bool, shows_namespaces: bool) -> Self {
        Self { is_wide, shows_namespaces, header: Vec::new(), rows: Vec::new() }
    }

    /// The lines for these answers, if any. They begin with the header if that has changed.
    pub(super) fn add(
        &mut self,
        answers: impl IntoIterator<Item = (String, Answer)>,
    ) -> Option<String> {
        let (old_columns, old_rows) = (self.header.len(), self.rows.len());
        for (cluster, answer) in answers {
            self.add_rows(&cluster, &answer);
        }
        let width = self.header.len();
        let filled = self
            .rows
            .iter()
            .map(|row| row.iter().map(String::as_str).chain(std::iter::repeat(NONE)).take(width));
        let table = columns(self.header.iter().map(|(name, _)| name), filled)?;
        let mut lines = table.lines();
        let header = lines.next().filter(|_| width > old_columns);
        let new: Vec<&str> = header.into_iter().chain(lines.skip(old_rows)).collect();
        (!new.is_empty()).then(|| new.join("\n"))
    }

    /// Forgets the rows that have been printed, all but their widths.
    pub(super) fn compact(&mut self) {
        let widest = |column: usize| {
            let cells = self.rows.iter().filter_map(|row| row.get(column));
            cells.max_by_key(|it| it.chars().count()).cloned().unwrap_or_default()
        };
        self.rows = vec![(0..self.header.len()).map(widest).collect()];
    }

    fn add_rows(&mut self, cluster: &str, answer: &Answer) {
        for entry in &answer.entries {
            let mut cells = vec![("CLUSTER".to_owned(), cluster.to_owned())];
            let namespace = entry.object["metadata"]["namespace"].as_str();
            if let Some(namespace) = namespace.filter(|_| self.shows_namespaces) {
                cells.push(("NAMESPACE".to_owned(), namespace.to_owned()));
            }
            let own = answer.columns.iter().zip(&entry.cells);
            let shown = own.filter(|(column, _)| self.is_wide || column.priority == 0);
            cells.extend(shown.map(|(column, cell)| (column.name.to_uppercase(), text(cell))));

            let mut row = Vec::new();
            for (index, (name, cell)) in cells.iter().enumerate() {
                let namesakes = cells.iter().take(index).filter(|(other, _)| other == name).count();
                let position = self.position(name, namesakes);
                row.resize(row.len().max(position + 1), NONE.to_owned());
                row[position].clone_from(cell);
            }
            self.rows.push(row);
        }
    }

    fn position(&mut self, name: &str, namesakes: usize) -> usize {
        let known = self.header.iter().position(|it| (&*it.0, it.1) == (name, namesakes));
        known.unwrap_or_else(|| {
            self.header.push((name.to_owned(), namesakes));
            self.header.len() - 1
        })
    }
}

fn text(cell: &Value) -> String {
    match cell {
        Value::Null => NONE.to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// A column whose name ends in `+` is a wide one.
    pub fn answer(columns: &[&str], rows: &[Value]) -> Answer {
        let column =
            |name: &&str| json!({"name": name, "priority": i32::from(name.ends_with('+'))});
        let entry = |cells| json!({"cells": cells, "object": {"metadata": {"namespace": "shop"}}});
        Answer {
            columns: from_value(columns.iter().map(column).collect()).unwrap(),
            entries: from_value(rows.iter().map(entry).collect()).unwrap(),
            ..Answer::default()
        }
    }

    fn words(text: Option<String>) -> Vec<String> {
        let line = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        text.unwrap_or_default().lines().map(line).collect()
    }

    #[test]
    fn cells_go_under_the_column_of_their_name() {
        let mut sheet = Sheet::new(false, true);
        let first = sheet.add([
            ("a".into(), answer(&["Name", "Size", "Node+"], &[json!(["x", 1, "n"])])),
            ("b".into(), answer(&["Cluster", "Name"], &[json!([true, "y"]), json!([null])])),
        ]);
        assert_eq!(
            words(first),
            [
                "CLUSTER NAMESPACE NAME SIZE CLUSTER",
                "a shop x 1 <none>",
                "b shop y <none> true",
                "b shop <none> <none> <none>",
            ]
        );
        assert_eq!(sheet.add([("c".into(), answer(&["Other"], &[]))]), None);
        assert_eq!(
            words(sheet.add([("d".into(), answer(&["Name", "Age"], &[json!(["z", "5s"])]))])),
            ["CLUSTER NAMESPACE NAME SIZE CLUSTER AGE", "d shop z <none> <none> 5s"]
        );
    }

    #[test]
    fn a_member_can_neither_start_a_line_nor_steer_the_terminal() {
        let hostile = answer(&["\u{9b}2J+"], &[json!(["\u{1b}[2J\nb\r"])]);
        let table = Sheet::new(true, false).add([("a".into(), hostile)]);
        assert_eq!(words(table), ["CLUSTER \u{fffd}2J+", "a \u{fffd}[2J\u{fffd}b\u{fffd}"]);
    }
}
