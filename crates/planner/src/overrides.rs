//! Changes a manifest for one cluster.
