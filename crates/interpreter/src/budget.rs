//! Limits on what a script or a webhook may build.

use serde_json::Value;

/// Leaves room for a Work around the object, within the 128 levels that serde_json reads.
const MAX_DEPTH: usize = 100;
/// Far more than an API server stores.
const MAX_MIB: usize = 16;
/// Roughly what any value takes in memory, beside its text.
const VALUE_BYTES: usize = 64;

/// The size of a result so far.
#[derive(Default)]
pub(crate) struct Budget {
    spent: usize,
}

impl Budget {
    /// Counts one value or key, with this much text.
    pub(crate) fn spend(&mut self, text_bytes: usize, depth: usize) -> Result<(), String> {
        self.spent = self.spent.saturating_add(VALUE_BYTES + text_bytes);
        if depth > MAX_DEPTH {
            Err(format!("its result contains itself, or is more than {MAX_DEPTH} levels deep"))
        } else if self.spent > MAX_MIB << 20 {
            Err(format!("its result is larger than {MAX_MIB} MiB"))
        } else {
            Ok(())
        }
    }

    /// Counts a value and all that it holds.
    pub(crate) fn spend_on(&mut self, value: &Value, depth: usize) -> Result<(), String> {
        self.spend(value.as_str().map_or(0, str::len), depth)?;
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.spend_on(item, depth + 1)),
            Value::Object(fields) => fields.iter().try_for_each(|(name, value)| {
                self.spend(name.len(), depth)?;
                self.spend_on(value, depth + 1)
            }),
            _ => Ok(()),
        }
    }
}
