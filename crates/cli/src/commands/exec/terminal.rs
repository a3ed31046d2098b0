//! The terminal on standard input.

use std::io::{self, stdin};

use kube::api::TerminalSize;
use rustix::termios::{self, OptionalActions, Termios};

/// Every key goes to the remote command, Ctrl-C included, until this is dropped.
pub(super) struct RawMode(Termios);

impl RawMode {
    pub(super) fn enter() -> io::Result<Self> {
        let usual = termios::tcgetattr(stdin())?;
        let mut raw = usual.clone();
        raw.make_raw();
        termios::tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(usual))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}

pub(super) fn size() -> Option<TerminalSize> {
    let size = termios::tcgetwinsize(stdin()).ok()?;
    Some(TerminalSize { width: size.ws_col, height: size.ws_row })
}
