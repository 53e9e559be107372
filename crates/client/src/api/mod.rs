//! The answers of the REST API. The server writes these types and the commands read them.
