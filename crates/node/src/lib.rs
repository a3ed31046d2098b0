//! Flotilla's node agent.
