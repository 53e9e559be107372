# From the repository's root: docker build --file deploy/Dockerfile --tag tracedock .

FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin tracedock \
    && cp target/release/tracedock /usr/local/bin/ \
    && mkdir /data

# The C library and CA certificates, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /usr/local/bin/tracedock /usr/local/bin/tracedock
COPY --from=build --chown=65532:65532 /data /var/lib/tracedock
# A number, since Kubernetes cannot tell that a name is not root.
USER 65532:65532
ENV TRACEDOCK_LISTEN=0.0.0.0:8470
ENV TRACEDOCK_DATABASE=sqlite:///var/lib/tracedock/tracedock.db
VOLUME /var/lib/tracedock
EXPOSE 8470
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["tracedock", "health"]
ENTRYPOINT ["tracedock"]
CMD ["serve"]
