//! Applies Works to one cluster and reports its state.
