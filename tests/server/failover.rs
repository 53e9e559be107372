//! A Postgres standby takes over from its primary.
