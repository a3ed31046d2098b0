//! The cluster proxy, and the commands that read members through it.
