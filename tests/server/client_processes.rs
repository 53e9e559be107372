//! `tracedock run` with more than one process.
