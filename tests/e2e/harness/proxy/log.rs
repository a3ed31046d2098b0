//! The writes that have reached a server.

use std::collections::HashMap;

#[derive(Default)]
pub(super) struct Log {
    /// `METHOD path`, and all the text of the request and its answer.
    writes: Vec<(String, String)>,
    /// For each search: how many writes it has read, and what it found. Tests poll, and the log
    /// grows to many megabytes.
    searches: HashMap<String, (usize, Vec<String>)>,
}

impl Log {
    pub(super) fn record(&mut self, line: String, text: String) {
        // Heartbeats never stop.
        let is_heartbeat = ["flotilla-system", "karmada-cluster"].iter().any(|namespace| {
            line.contains(&format!("/coordination.k8s.io/v1/namespaces/{namespace}/leases"))
        });
        if !is_heartbeat {
            self.writes.push((line, text));
        }
    }

    pub(super) fn search(&mut self, text: &str) -> Vec<String> {
        let (read, found) = self.searches.entry(text.to_owned()).or_default();
        let matches = self.writes[*read..].iter().filter(|(_, whole)| whole.contains(text));
        found.extend(matches.map(|(line, _)| line.clone()));
        *read = self.writes.len();
        found.clone()
    }
}
