//! Keeps an [`Interpreter`] current.

use flotilla_interpreter::Interpreter;

/// The source of the current [`Interpreter`]. The default has the built-in rules only.
#[derive(Clone, Default)]
pub struct Interpretation(Interpreter);

impl Interpretation {
    /// The rules as they are now.
    pub fn current(&self) -> Interpreter {
        self.0.clone()
    }
}
