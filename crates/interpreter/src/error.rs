use crate::{Operation, Question};

/// An operation has no answer, so whatever depends on it must stay as it is.
///
/// No message quotes a Secret.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A field has the wrong type.
    #[error("cannot read {path}: {cause}")]
    Field {
        /// The field, as a JSON pointer.
        path: String,
        /// What is wrong with it.
        cause: String,
    },
    /// A field that a member assigns has the wrong type.
    #[error(transparent)]
    Retain(#[from] lifted::retain::Error),
    /// A container's request or limit is not a quantity.
    #[error("cannot add up the pod's resources: {0}")]
    Requests(lifted::quantity::ListError),
    /// A kind's replicas can be read, but not written.
    #[error(
        "its replicas are divided, but nothing can write a cluster's share; define ReviseReplica \
         for its kind, or duplicate it"
    )]
    Indivisible,
    /// A script failed, or gave an unusable result.
    #[error(
        "{} of the customization {customization} failed{}: {cause}",
        operation.function(),
        line.map(|line| format!(" at line {line}")).unwrap_or_default()
    )]
    Script {
        /// The ResourceInterpreterCustomization.
        customization: String,
        /// What the script was asked.
        operation: Operation,
        /// The line of the script, unless the fault lies in its result.
        line: Option<usize>,
        /// What went wrong.
        cause: String,
    },
    /// A webhook could not be reached, refused, or gave an unusable answer.
    #[error("{operation} of the interpreter webhook {webhook} failed: {cause}")]
    Webhook {
        /// Its configuration and its name.
        webhook: String,
        /// What it was asked.
        operation: Operation,
        /// What went wrong.
        cause: String,
    },
    /// A webhook has to be asked first.
    #[error("the interpreter webhook {} has not answered {}", .0.webhook().name(), .0.operation())]
    Question(Question),
}
