//! Flotilla's resource types, CRDs and well-known names.
