use flotilla_planner::TemplateKey;
use flotilla_runtime::RequestError;

/// No preview could be made. No message quotes a Secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The API server lacks the federation's kinds.
    #[error("this API server is not a hub; check --kubeconfig, or run `flotilla init` first")]
    NotAHub,
    /// The API server is unreachable, or refuses the user.
    #[error("cannot read {0}")]
    Read(String, #[source] RequestError),
    /// The hub does not have the object that was asked about.
    #[error("the hub has no {0}")]
    NotFound(TemplateKey),
    /// The hub runs plugins that this program lacks.
    #[error("cannot use the hub's scheduler configuration; use the hub's version of flotilla")]
    Settings(#[from] flotilla_scheduler::ConfigError),
}
