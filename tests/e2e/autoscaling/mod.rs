//! FederatedHPAs, CronFederatedHPAs and propagated native HPAs.
