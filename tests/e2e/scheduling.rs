//! Capacity, priorities and extenders, against real members.
