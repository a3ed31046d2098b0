//! Reaches member clusters through the hub's API server, as the caller.
