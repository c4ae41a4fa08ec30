# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu  -t lymphlens:cpu  .
#   docker build -f docker/Dockerfile --target cuda -t lymphlens:cuda .
# Any Debian or Ubuntu base with Python 3.11 or later in its packages will do. The CUDA
# libraries come as wheels, and the driver from the host, so both targets share the base.
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BASE_IMAGE} AS base
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates python3 tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --home-dir /tmp --shell /usr/sbin/nologin lymphlens \
 && install --directory --owner lymphlens --group lymphlens /data

FROM base AS build-cpu
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
COPY pyproject.toml constraints.txt README.md /src/
COPY appliance /src/appliance
COPY models /src/models
# Behind a proxy that inspects TLS, add: --secret id=authorities,src=YOUR-BUNDLE.pem
ENV PIP_CONSTRAINT=/src/constraints.txt PIP_NO_CACHE_DIR=1 PIP_CERT=/etc/ssl/certs/ca-certificates.crt
RUN --mount=type=secret,id=authorities,target=/etc/ssl/certs/ca-certificates.crt \
    python3 -m venv /opt/lymphlens && /opt/lymphlens/bin/pip install /src

FROM build-cpu AS build-cuda
RUN --mount=type=secret,id=authorities,target=/etc/ssl/certs/ca-certificates.crt \
    /opt/lymphlens/bin/pip install '/src[cuda]'

# It writes only to /data and /tmp, so the root can be read-only.
FROM base AS runtime
ENV PATH=/opt/lymphlens/bin:/usr/bin:/bin \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/numba \
    PYTHONUNBUFFERED=1 \
    LYMPHLENS_DATA=/data \
    LYMPHLENS_MODELS=/data/models
USER 10001:10001
WORKDIR /tmp
VOLUME /data
EXPOSE 8501 11112 9464
HEALTHCHECK --interval=30s --timeout=10s --start-period=120s CMD ["lymphlens", "health"]
ENTRYPOINT ["tini", "--", "lymphlens"]
CMD ["serve"]

FROM runtime AS cuda
COPY --from=build-cuda /opt/lymphlens /opt/lymphlens
ENV LYMPHLENS_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM runtime AS cpu
COPY --from=build-cpu /opt/lymphlens /opt/lymphlens
