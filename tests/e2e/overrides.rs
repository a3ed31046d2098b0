//! Override policies on live objects.
