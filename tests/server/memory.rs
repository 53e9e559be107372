//! Input and queries that ask for more memory than there is.
