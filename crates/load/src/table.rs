//! Reports side by side.

use comfy_table::{CellAlignment, Table, presets::NOTHING};

use crate::{numbers::short, report::Report};

/// A row for each figure that any report has, a column for each report, and then a ratio for each
/// but the first.
pub fn render(reports: &[Report]) -> String {
    let Some((first, others)) = reports.split_first() else { return String::new() };
    let has_sizes = others.iter().any(|other| other.n != first.n);
    let title = |Report { label, n, .. }: &Report| {
        if has_sizes { format!("{label} {n}") } else { label.clone() }
    };
    // Another size of the same subject shows its growth. Anything else is compared with the first.
    let ratios = others.iter().map(|below| {
        let earliest = reports.iter().find(|one| one.label == below.label);
        match earliest.filter(|earliest| earliest.n != below.n) {
            Some(above) => (format!("{}/{}", title(above), below.n), above, below),
            None => (format!("{}/{}", first.label, below.label), first, below),
        }
    });
    let ratios: Vec<_> = ratios.collect();
    let mut header = vec!["phase".to_owned(), "figure".to_owned()];
    header.extend(reports.iter().map(title));
    header.extend(ratios.iter().map(|(title, ..)| title.clone()));
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(header);

    let phases = || reports.iter().flat_map(|report| &report.phases);
    for phase in distinct(phases().map(|phase| &phase.name)) {
        let figures = phases().filter(|one| one.name == *phase).flat_map(|one| &one.figures);
        for figure in distinct(figures.map(|figure| &figure.name)) {
            let value =
                |report: &Report| report.phases.iter().find(|one| one.name == *phase)?.get(figure);
            let ratio = |&(_, above, below): &(_, &Report, &Report)| {
                Some(value(above)? / value(below)?).filter(|one| one.is_finite())
            };
            let cells = reports.iter().map(value).chain(ratios.iter().map(ratio));
            let cells = cells.map(|cell| cell.map_or_else(|| "-".to_owned(), short));
            table.add_row([phase.clone(), figure.clone()].into_iter().chain(cells));
        }
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if index >= 2 {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Phase;

    fn report(label: &str, phases: &[(&str, &[(&str, f64)])]) -> Report {
        let phases = phases.iter().map(|&(name, figures)| {
            let mut phase = Phase::named(name);
            for &(name, value) in figures {
                phase.set(name, value);
            }
            phase
        });
        Report { label: label.to_owned(), case: "basic".into(), n: 1, phases: phases.collect() }
    }

    #[test]
    fn figures_line_up_by_name_and_a_gap_or_a_zero_has_no_ratio() {
        let ours = report("a", &[("create", &[("seconds", 12.5), ("writes", 9.0)])]);
        let theirs = report(
            "b",
            &[("idle", &[("MiB", 263.0)]), ("create", &[("writes", 0.0), ("seconds", 50.0)])],
        );
        let expected = [
            "phase   figure      a    b    a/b",
            "create  seconds  12.5   50  0.250",
            "create  writes      9    0      -",
            "idle    MiB         -  263      -",
        ];
        assert_eq!(render(&[ours, theirs]), expected.join("\n"));
    }

    #[test]
    fn each_subject_shows_its_growth_and_subjects_are_compared_at_one_size() {
        let reports = [("a", 20, 8.0), ("a", 2, 1.0), ("b", 20, 40.0), ("b", 2, 2.0)]
            .map(|(label, n, value)| Report { n, ..report(label, &[("create", &[("s", value)])]) });
        let expected = [
            "phase   figure  a 20  a 2  b 20  b 2  a 20/2    a/b  b 20/2",
            "create  s          8    1    40    2       8  0.200      20",
        ];
        assert_eq!(render(&reports), expected.join("\n"));
    }
}
