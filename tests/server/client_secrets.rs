//! What `tracedock run` keeps out of a session.
