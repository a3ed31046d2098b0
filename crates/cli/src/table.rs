//! Columns in the manner of kubectl.

use comfy_table::{Table, presets::NOTHING};

/// `None` if there are no rows.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Option<String> {
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 3));
    }
    (!table.is_empty()).then(|| table.trim_fmt())
}
