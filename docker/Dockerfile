# From the repository's root:
#   docker build -f docker/Dockerfile --target vocfleet -t vocfleet:0.1.0 .
# The other targets are surrogate-predictor and gateway.

ARG RUST_IMAGE=rust:1.95-bookworm
ARG CONDA_IMAGE=mambaorg/micromamba:2
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${RUST_IMAGE} AS build
ARG PROFILE=release
WORKDIR /source
COPY . .
# Cargo goes by modification times, which say nothing of a cache that another checkout has filled: hence the touch.
RUN --mount=type=cache,id=vocfleet-registry,target=/usr/local/cargo/registry \
    --mount=type=cache,id=vocfleet-target,target=/source/target,sharing=locked \
    find . -path ./target -prune -o -type f -exec touch {} + \
    && cargo build --locked --profile "$PROFILE" --workspace --bin vocfleet --bin vocfleet-gateway \
    && built="target/$(echo "$PROFILE" | sed 's/^dev$/debug/')" \
    && install -Ds -t /out "$built/vocfleet" "$built/vocfleet-gateway" \
    && mkdir /empty

FROM ${CONDA_IMAGE} AS libtorch
USER root
# The version that the pinned tch is written for; tch does not check.
RUN micromamba create -qy -p /opt/libtorch -c conda-forge 'libtorch=2.13.0=cpu_generic*'

FROM build AS build-torch
ARG PROFILE=release
COPY --from=libtorch /opt/libtorch /opt/libtorch
RUN --mount=type=cache,id=vocfleet-registry,target=/usr/local/cargo/registry \
    --mount=type=cache,id=vocfleet-target,target=/source/target,sharing=locked \
    LIBTORCH=/opt/libtorch cargo build --locked --profile "$PROFILE" --workspace --bin vocfleet --features torch \
    && install -s "target/$(echo "$PROFILE" | sed 's/^dev$/debug/')/vocfleet" /out/
# ldd names a library once, though BLAS and OpenMP are asked for under several names.
RUN mkdir /out/lib \
    && for needed in $(ldd /out/vocfleet | awk '$3 ~ "^/opt/libtorch/" {print $3}'); do \
         find -L /opt/libtorch/lib -maxdepth 1 -samefile "$needed" -exec cp -a {} /out/lib/ \; ; \
       done

FROM ${BASE_IMAGE} AS base
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY LICENSE /usr/share/doc/vocfleet/
LABEL org.opencontainers.image.licenses=Apache-2.0
USER 10001:10001

FROM base AS gateway
COPY --from=build --chown=10001:10001 /empty /var/lib/vocfleet-gateway
COPY --from=build /out/vocfleet-gateway /usr/local/bin/
VOLUME /var/lib/vocfleet-gateway
ENTRYPOINT ["vocfleet-gateway"]
CMD ["run"]

FROM base AS surrogate-predictor
COPY --from=build-torch /out/lib /opt/libtorch/lib
COPY --from=build-torch /out/vocfleet /usr/local/bin/
RUN ["vocfleet", "--version"]
ENTRYPOINT ["vocfleet"]
CMD ["serve", "surrogate-predictor"]

FROM base AS vocfleet
# For `up --data /var/lib/vocfleet`.
COPY --from=build --chown=10001:10001 /empty /var/lib/vocfleet
COPY --from=build /out/vocfleet /usr/local/bin/
ENTRYPOINT ["vocfleet"]
CMD ["--help"]
