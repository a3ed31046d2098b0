//! Turns a template, policies and clusters into a binding and Works.
