//! The reports of one benchmark: a table for each case, and a file for each column.

use std::{cmp::Reverse, path::Path};

use anyhow::Result;

use crate::{cases::Case, report::Report, table};

pub struct Results<'a> {
    folder: Option<&'a Path>,
    /// Whether a label alone cannot tell the reports apart.
    has_many_runs: bool,
    /// The labels that go before the floors, in order.
    subjects: [&'a str; 2],
    tables: Vec<(Case, Vec<Report>)>,
}

impl<'a> Results<'a> {
    pub fn new(runs: &[(Case, u32)], subjects: [&'a str; 2], folder: Option<&'a Path>) -> Self {
        let mut tables: Vec<_> = runs.iter().map(|&(case, _)| (case, Vec::new())).collect();
        tables.dedup_by_key(|(case, _)| *case);
        Self { folder, has_many_runs: runs.len() > 1, subjects, tables }
    }

    /// Saves them at once, since a later case may fail.
    pub fn add(&mut self, case: Case, reports: Vec<Report>) -> Result<()> {
        let mut saved = Ok(());
        for report in &reports {
            let run = format!("{}-{}-", case.name(), report.n);
            let name =
                format!("{}{}.json", if self.has_many_runs { &run } else { "" }, report.label);
            saved = saved.and(self.folder.map_or(Ok(()), |folder| report.save(&folder.join(name))));
        }
        if let Some((_, columns)) = self.tables.iter_mut().find(|(of, _)| *of == case) {
            columns.extend(reports);
            columns.sort_by_cached_key(|Report { label, n, .. }| {
                let subject = self.subjects.iter().position(|subject| subject == label);
                (subject.unwrap_or(usize::MAX), label.clone(), Reverse(*n))
            });
        }
        saved
    }

    /// The table of each case that has a report.
    pub fn tables(&self) -> impl Iterator<Item = String> {
        self.tables.iter().filter_map(|(case, columns)| {
            let n = columns.first()?.n;
            Some(format!("{}, n = {n}\n{}\n", case.name(), table::render(columns)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subjects_go_before_floors_and_no_file_replaces_another() {
        let folder = tempfile::tempdir().unwrap();
        let runs = [(Case::Basic, 1), (Case::Basic, 10), (Case::Wide, 1), (Case::Wide, 10)];
        let mut results = Results::new(&runs, ["us", "them"], Some(folder.path()));
        for (label, n) in [("floor", 10), ("us", 1), ("us", 10), ("them", 10)] {
            let report = Report { label: label.into(), case: "basic".into(), n, phases: vec![] };
            results.add(Case::Basic, vec![report]).unwrap();
        }
        let header = "phase  figure  us 10  us 1  them 10  floor 10  us 10/1  us/them  us/floor";
        assert_eq!(results.tables().collect::<Vec<_>>(), [format!("basic, n = 10\n{header}\n")]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 4);
        assert_eq!(Report::load(&folder.path().join("basic-1-us.json")).unwrap().n, 1);
    }
}
