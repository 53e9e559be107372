//! The one provider of cryptography, for the server's TLS and for every HTTPS client.

use rustls::crypto::CryptoProvider;

/// The algorithms of `ring`.
pub fn provider() -> CryptoProvider {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
    rustls::crypto::ring::default_provider()
}

/// Makes [`provider`] the process's default. No HTTP client can be built before that.
pub fn install_provider() {
    // It fails if the process has chosen its provider already, and that one serves as well.
    provider().install_default().ok();
}
