//! Flotilla's control plane.
