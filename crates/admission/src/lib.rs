//! Defaulting and validation of federation objects.
