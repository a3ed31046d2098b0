//! Clients, caches, work queues and TLS for Kubernetes controllers.
