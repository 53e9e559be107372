//! What a share link may read.
