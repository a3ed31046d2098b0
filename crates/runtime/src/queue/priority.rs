//! How urgent a pass is, for its queue and for the writes that it makes.

tokio::task_local! {
    static CURRENT: Priority;
}

/// Which keys are served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Somebody changed something and is waiting for it.
    Edit,
    /// Likewise, but it may be one of thousands: a new or deleted object, or one of many that a
    /// single change concerns.
    Bulk,
    /// Status, retries and timers.
    Routine,
    /// Found at start-up, and most likely settled.
    Backlog,
}

impl Priority {
    /// This priority, or `Backlog` for a change that comes from a first list.
    #[must_use]
    pub fn unless_initial(self, initial: bool) -> Self {
        if initial { Self::Backlog } else { self }
    }

    /// That of the pass which is calling. Outside any pass, the highest.
    pub fn current() -> Self {
        CURRENT.try_with(|priority| *priority).unwrap_or(Self::Edit)
    }

    /// Whether nobody is waiting for such a pass.
    pub(super) fn can_wait(self) -> bool {
        self >= Self::Routine
    }

    /// Runs `work` with this as the [current](Self::current) priority.
    pub(crate) fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }
}
