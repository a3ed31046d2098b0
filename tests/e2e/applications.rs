//! Real applications: a Helm chart, and each built-in kind.
