//! Custom resources: scale subresources, scripts and webhooks.
