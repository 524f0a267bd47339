ARG BASE_IMAGE=python:3.12-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /source
COPY pyproject.toml requirements-dev.txt LICENSE README.md ./
COPY shared shared
COPY workers workers
RUN python3 -m venv /opt/serai && /opt/serai/bin/pip install --no-cache-dir --constraint requirements-dev.txt .

FROM ${BASE_IMAGE}
# For the runner: iptables and mount for bridge networks, and the rest for artifacts. A base without apt brings its own.
ARG PACKAGES="ca-certificates git iptables mount openssh-client"
RUN if command -v apt-get; then \
        apt-get update && apt-get install --yes --no-install-recommends $PACKAGES && rm -rf /var/lib/apt/lists/*; \
    fi
COPY --from=build /opt/serai /opt/serai
RUN useradd --system --create-home --home-dir /var/lib/serai serai \
    && install -d -o serai -g serai -m 700 /var/lib/serai-keys
ENV PATH=/opt/serai/bin:$PATH SERAI_DATA_DIR=/var/lib/serai
USER serai
ENTRYPOINT ["serai"]
CMD ["--help"]
